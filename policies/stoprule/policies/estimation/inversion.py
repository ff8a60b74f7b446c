"""Intervals that invert the very tests that decide against a bar, so that the picture agrees with the decision.

With its stakes held, a test's wealth rises as its null is moved away from the data. Beside each wealth we keep a
parabola that bounds it from below, and an interval ends where that reaches the test's threshold.
"""

import numpy as np

from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.readings import Curves


def start(tests: BarTests) -> Curves:
    shape = (2, len(tests.design.arms), len(tests.bets.grid.weights))
    return Curves(np.zeros(shape), np.zeros(shape), np.full(shape, np.inf))


def trace(curves: Curves, tests: BarTests, epoch: Epoch) -> None:
    """Take in an oriented epoch, before the tests do."""
    if len(arms := tests.tested(epoch)):
        added = tests.bets.curves(tests.nulls, tests.legs(arms), epoch)
        curves.slope[:, arms] += added.slope
        curves.bend[:, arms] += added.bend
        curves.reach[:, arms] = np.minimum(curves.reach[:, arms], added.reach)


def slack(curves: Curves, tests: BarTests) -> Floats:
    """By kind of test and arm: how far its null must give way to be rejected. It is negative once it is."""
    parts, grid, threshold = tests.wealths.parts, tests.bets.grid, tests.thresholds
    rejected = tests.wealths.now >= threshold
    with np.errstate(all="ignore"):
        # The whole wealth is there no later than one part is alone, and no sooner than every part would be.
        gap = threshold[..., None] - np.log(grid.weights) - parts
        alone = 2 * gap / (curves.slope + np.sqrt(curves.slope**2 - 2 * curves.bend * gap))
        high = np.where(rejected, 0, np.fmin.reduce(alone, axis=-1, initial=np.inf))
        sooner = np.fmin.reduce((threshold[..., None] - parts) / curves.slope, axis=-1, initial=0)
        low, bounded = np.where(rejected & np.isfinite(sooner), sooner, 0), np.isfinite(high)
        high = np.where(bounded, high, 0)
        for _ in range(24):
            middle = (low + high) / 2
            reached = grid.mix(parts + _rise(curves, middle[..., None])) >= threshold
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    slack = np.where(bounded, high, np.inf)
    return np.where(tests.wealths.peak >= threshold, np.minimum(slack, 0), slack)


def _rise(curves: Curves, shift: Floats) -> Floats:
    up = np.fmin(shift, curves.slope / curves.bend)  # Past its top the parabola falls, and the wealth does not.
    down = np.where(-shift <= curves.reach, shift * (curves.slope - curves.bend * shift), -np.inf)
    return np.where(shift >= 0, up * (curves.slope - curves.bend * up / 2), down)
