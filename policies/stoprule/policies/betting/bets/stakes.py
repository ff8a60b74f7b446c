"""Bet sizes. The best one depends on an unknown effect, so each null's wealth is split over a grid of stakes."""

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
BY_TOLERANCE = {Contest.BAR: (0.8, 2 / 3), Contest.FIELD: (1.6, 1 / 3)}
"""The least gap that is bet on, in tolerances, and the part of the wealth that those three stakes share.

An arm may lie between the bar and the tolerance. A leader's gap is its lead plus the whole tolerance. A larger part
ends ties sooner, and finds large effects later.
"""
SEARCH_SMALL, SEARCH_SMALL_POWER = 0.09, 2.0
"""In a search, smaller effects than this lose weight by this power. It can seldom afford to look for them."""
SEARCH_LARGE_POWER = 1.8
"""Large ones lose weight by this power. A lower one proves a large effect sooner, and all others later."""
FEW_ARMS, MANY_ARMS, MOST_FOR_SEARCH = 2, 10, 0.95
"""From the first number of arms to the second, a search's weights take over up to this part from the usual ones."""
SEVERAL = {20: (0.04, 1.6, 0.11, 0.6), 1_000: (0.6, 0.8, 1.0, 0.35)}
"""For several arms above a threshold, by the number of arms: the effect below which the weights fall, by which power,
the effect above which they fall, and the tolerance's part. They follow where the pulls go. Of few arms, those nearest
to the bar take nearly all. Of thousands, those that are plainly bad take most."""
SEVERAL_LEAST_GAP = 0.55
"""In tolerances. Several arms against a bar may have to settle one in the middle of the tolerance too."""


class Grid:
    """Its weights follow from the design alone. Its stakes may also use earlier epochs."""

    def __init__(self, design: Design, weights: Floats) -> None:
        goal = design.goal
        self.weights = weights
        self._least_gap = goal.tolerance * (SEVERAL_LEAST_GAP if design.announces else BY_TOLERANCE[goal.contest][0])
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


def usual_weights(design: Design) -> Floats:
    # The more arms there are, the less anyone can afford to look for a small effect.
    small = min(0.02 * (len(design.arms) / 2) ** 0.4, 0.08)
    weights = tapered(EFFECTS, (small, 0.8), (LARGE, 3))
    return _with_tolerance(design, weights, BY_TOLERANCE[design.goal.contest][1])


def several_weights(design: Design) -> Floats:
    """For several arms above a threshold."""
    arms, constants = np.log(list(SEVERAL)), np.log(list(SEVERAL.values())).T
    small, power, large, part = (math.exp(np.interp(math.log(len(design.arms)), arms, ends)) for ends in constants)
    return _with_tolerance(design, tapered(EFFECTS, (small, power), (large, 2)), part)


def _with_tolerance(design: Design, weights: Floats, part: float) -> Floats:
    if design.goal.tolerance:
        weights *= 1 - part
        weights[:3] += part / 3
    return weights


def search_weights(design: Design) -> Floats:
    """For many arms against a threshold. Conversions keep the usual weights, since small effects are usual there."""
    weights = usual_weights(design)
    if design.goal.threshold is None or design.reward.is_binary:
        return weights
    free = slice(3 if design.goal.tolerance else 0, None)  # The stakes that a tolerance sets keep what they have.
    search = tapered(EFFECTS[free], (SEARCH_SMALL, SEARCH_SMALL_POWER), (LARGE, SEARCH_LARGE_POWER))
    part = MOST_FOR_SEARCH * float(np.interp(len(design.arms), (FEW_ARMS, MANY_ARMS), (0, 1)))
    weights[free] += part * (search * weights[free].sum() - weights[free])
    return weights


def tapered(stakes: Floats, low: tuple[float, float], high: tuple[float, float]) -> Floats:
    """Weights that are even between two stakes, and fall off outside them. Each end is a stake and a power."""
    taper = np.minimum(1, np.minimum((stakes / low[0]) ** low[1], (high[0] / stakes) ** high[1]))
    return np.asarray(taper / taper.sum())


def log_average(logs: Floats, weights: Floats) -> Floats:
    """The logarithm of a weighted sum, along the last axis, of numbers that are given as logarithms."""
    top = logs.max(axis=-1)
    average: Floats = top + np.log(np.exp(logs - top[..., None]) @ weights)
    return average
