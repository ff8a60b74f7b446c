"""A check that the arms' counts fit their shares within every segment. They do not if the arm changes the segment.

A pull adds 1 - p to its arm's surplus and takes p from each other's. By Bennett's bound, exp(k surplus - (e^k - 1 - k)
variance) is then at most a fair wealth, and so is its mirror image. All the segments and arms share LEVEL.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.checks.sample_ratio import LEVEL
from stoprule.policies.core.arrays import Bools, Floats, Ints

_STAKES = np.geomspace(0.01, 2, 8)


@dataclass
class SegmentRatio:
    """It is stored."""

    surplus: Floats
    variance: Floats
    """Both are by segment and arm."""
    failed: Bools
    """The segments whose alarm is on. It stays on."""

    @classmethod
    def start(cls, segments: int, arms: int) -> Self:
        return cls(np.zeros((segments, arms)), np.zeros((segments, arms)), np.zeros(segments, dtype=bool))

    def fold(self, shares: Floats, count: Ints) -> None:
        shares = shares / shares.sum()  # A withdrawn arm's may be missing.
        expected = count.sum(axis=1, keepdims=True) * shares
        self.surplus, self.variance = self.surplus + count - expected, self.variance + expected * (1 - shares)
        logs = np.abs(self.surplus)[..., None] * _STAKES - self.variance[..., None] * (np.expm1(_STAKES) - _STAKES)
        self.failed = self.failed | (logs.max(axis=(1, 2)) >= math.log(2 * logs.size / LEVEL))
