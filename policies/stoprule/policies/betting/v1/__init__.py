"""Version 1 of the evidence of `auto` and `fixed`, and of every policy's wording. It is released, and so frozen.

Running experiments go on under it and exports are verified against it, so no number or sentence here may change;
tests/release holds it to that. A later version builds on it in a folder of its own.

Each null has a wealth that starts at 1, is bet epoch by epoch, and cannot be expected to grow while the null holds.
Rewards are oriented: with `minimize` they are negated, so more is always better. The terms and the numbered sections
are those of docs/guarantee.md.
"""
