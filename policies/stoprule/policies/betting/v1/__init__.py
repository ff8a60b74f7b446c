"""The evidence of `auto` and `fixed`: valid under any allocation. docs/guarantee.md has the proofs.

Each null hypothesis has a wealth that starts at 1, is bet epoch by epoch, and cannot be expected to grow while the
null holds. Throughout this package rewards are oriented: with `minimize` they are negated, so more is always better.
"""
