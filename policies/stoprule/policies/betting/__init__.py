"""The policies `auto` and `fixed`: testing by betting. docs/proof.md has the terms and the proof.

Each null has a wealth that starts at 1, is bet epoch by epoch, and cannot be expected to grow while the null holds.
Rewards are oriented: with `minimize` they are negated, so more is always better.
"""
