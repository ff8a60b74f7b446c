"""Bet sizes. The best one depends on an unknown effect, so each null's wealth is split over a grid (section 1)."""

import math

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest

EFFECTS = np.geomspace(0.001, 1, 16)
"""The effects that are bet on, in standard deviations. A finer grid fits each better, and gives each less wealth."""
LARGE = 0.25
"""Larger effects get little of the wealth: they are found in a few pulls anyway. A higher one slows the rest."""
MULTIPLES = np.array([1, 1.65, 2.7] + [1] * (len(EFFECTS) - 3))
"""A tolerance shows the scale of the effects that are expected, so the first stakes move up to multiples of it."""
AGAINST_A_BAR, FOR_THE_BEST = (0.8, 2 / 3), (1.6, 1 / 3)
"""The least gap that is bet on, in tolerances, and the part of the wealth that those three stakes share.

An arm may lie between the bar and the tolerance. A leader's gap is its lead plus the whole tolerance. A larger part
ends ties sooner, and finds large effects later.
"""


class Grid:
    """Its weights follow from the design alone. Its stakes may also use earlier epochs."""

    def __init__(self, design: Design) -> None:
        goal = design.goal
        # The more arms there are, the less anyone can afford to look for a small effect.
        small = min(0.02 * (len(design.arms) / 2) ** 0.4, 0.08)
        taper = np.minimum(1, np.minimum((EFFECTS / small) ** 0.8, (LARGE / EFFECTS) ** 3))
        self.weights: Floats = taper / taper.sum()
        least, part = _by_tolerance(goal.contest)
        if goal.tolerance:
            self.weights *= 1 - part
            self.weights[:3] += part / 3
        self._least_gap = goal.tolerance * least
        self._relative = goal.relative
        self._least_effect = 2 / math.sqrt(design.max_pulls) if design.max_pulls else 0.0

    def stakes(self, variance: Floats, largest: Floats, base: Floats, seen: int) -> Floats:
        """The stakes, on a new last axis, for rewards of this variance, measured against the mean `base`.

        No stake is wasted on an effect that the tolerance makes needless or the budget puts out of reach.
        """
        effects = EFFECTS.copy()
        effects[0] = min(effects[0], 1 / math.sqrt((seen + 2) * math.log(seen + 2)))  # In time it finds any effect.
        stakes: Floats = largest[..., None] * effects
        if not self._least_gap and not self._least_effect:
            return stakes
        least_gap = self._least_gap * np.abs(base) if self._relative else self._least_gap
        least = (least_gap / variance)[..., None] * MULTIPLES
        if self._least_effect:
            least = np.maximum(least, (self._least_effect / np.sqrt(variance))[..., None])
        return np.asarray(np.maximum(stakes, np.minimum(least, largest[..., None] / 2)))

    def mix(self, wealth: Floats) -> Floats:
        """The logarithm of the whole wealth, from the logarithms of its parts."""
        return log_average(wealth, self.weights)


def _by_tolerance(contest: Contest) -> tuple[float, float]:
    match contest:
        case Contest.BAR:
            return AGAINST_A_BAR
        case Contest.FIELD:
            return FOR_THE_BEST


def log_average(logs: Floats, weights: Floats) -> Floats:
    """The logarithm of a weighted sum, along the last axis, of numbers that are given as logarithms."""
    top = logs.max(axis=-1)
    average: Floats = top + np.log(np.exp(logs - top[..., None]) @ weights)
    return average
