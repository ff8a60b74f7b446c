"""Null hypotheses, as linear constraints on one or two oriented means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.design.goals import Goal


@dataclass(frozen=True)
class Nulls:
    """A few kinds of null, each saying that the weighted sum of its arms' means is at most its bound.

    A rule tests every kind on many arms, or pairs of arms, at once. Its arrays have the axes (leg, kind, test), where
    the first leg is the arm in question and the second, if there is one, is the arm that it is measured against.
    """

    weights: Floats
    """Axes (leg, kind, 1)."""
    bounds: Floats
    """Axes (kind, 1)."""

    def excess(self, means: Floats) -> Floats:
        """By how much these means break each null."""
        excess: Floats = (self.weights * means).sum(axis=0) - self.bounds
        return excess


def nulls_of(goal: Goal, *, at_most: Sequence[float] = (), at_least: Sequence[float] = ()) -> Nulls:
    """That an arm is better than the threshold, or than another arm, by at most or at least each of the margins."""
    margins = np.array([*at_most, *at_least], dtype=float)
    sides = np.array([1.0] * len(at_most) + [-1.0] * len(at_least))
    sign, ones = goal.sign, np.ones(len(margins))
    if goal.threshold is not None:
        weights, bounds = [ones], sign * goal.threshold + margins
    elif goal.relative:  # Better by a tenth is 1.1 times as much, but with `minimize` it is 0.9 times.
        weights, bounds = [ones, -(1 + sign * margins)], 0 * margins
    else:
        weights, bounds = [ones, -ones], margins
    return Nulls((sides * np.array(weights))[..., None], (sides * bounds)[:, None])
