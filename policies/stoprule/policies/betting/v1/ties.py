"""Ordering numbers in the same way on every processor, so that a record verifies on any of them."""

import numpy as np

from stoprule.policies.core.arrays import Floats


def coarse(values: Floats) -> Floats:
    """Numbers of about unit size, with the last digits gone. Binary rewards often tie, and rounding must not decide."""
    return np.round(values, 9)
