"""What a sample of unbounded rewards can say of the values that it has not shown.

An epoch's sum and its sum of squares have the covariance n times the third moment. So the skew needs only those sums,
and cohorts have it too. The constants for it come from the audit's part `tails`, and not from a proof.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.betting.bets.variances import LEAST_VARIANCE, doubt_of
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design

CLEAR, FOR_SKEW = 2.0, 20.0
"""An excess must be so many standard errors, and so many more for each unit of skew on the side that flatters it.
More errs less on skewed rewards, and costs pulls there."""
USUAL = 3.0
"""About the standard errors at which a wealth rejects."""


def fewest_rewards(design: Design, one_in: int) -> int:
    """How many rewards an arm needs before one that comes once in so many pulls has most likely shown up.

    With this many in each of K - 1 arms, the chance that any of them hides such a reward is at most delta / 2.
    """
    return math.ceil(one_in * math.log(2 * max(len(design.arms) - 1, 1) / design.delta))


def rarity(count: int, fewest: int, delta: float) -> float:
    """A reward above all of an arm's first `count` comes less than once in this many pulls.

    The bound is taken afresh at `fewest` times 2^j, at the level delta / ((j + 1) (j + 2)). Those levels add up to
    delta, so it holds whenever the experiment stops.
    """
    doublings = max(count // fewest, 1).bit_length() - 1
    return float(min(count, fewest << doublings) / math.log((doublings + 1) * (doublings + 2) / delta))


def errors_needed(past: Past, nulls: Nulls, arms: Ints, by_leg: Floats) -> Floats:
    """By kind and test: how many standard errors the excess must be. `by_leg` is each leg's part of its variance.

    An estimate with a long tail downwards is usually too high, and looks steadiest when it is. The skews of two like
    arms cancel.
    """
    assert past.cubes is not None
    doubt, squares = doubt_of(past), np.where(past.totals.squares > 0, past.totals.squares, np.inf)
    # By the Cauchy-Schwarz inequality, a mean's skew is at most about the doubt of its variance.
    skews = np.clip(past.cubes / squares / np.sqrt(squares), -doubt, doubt)
    parts = by_leg / np.maximum(by_leg.sum(axis=0), LEAST_VARIANCE**1.5)
    skew = (np.sign(nulls.weights) * skews[arms] * parts**1.5).sum(axis=0)
    return np.asarray(CLEAR + FOR_SKEW * np.maximum(-skew, 0))


@dataclass(frozen=True)
class Extremes:
    """Each arm's least and greatest reward. They are infinite once some have come only as sums. It is stored."""

    least: Floats
    greatest: Floats

    @classmethod
    def empty(cls, arms: int) -> Self:
        return cls(np.full(arms, np.inf), np.full(arms, -np.inf))

    def plus(self, epoch: Epoch) -> "Extremes":
        greatest = np.where(epoch.tally.count > 0, np.inf, -np.inf)
        least = -greatest
        if shown := epoch.detail.extremes:
            least[shown.key], greatest[shown.key] = shown.least, shown.greatest
        return Extremes(np.minimum(self.least, least), np.maximum(self.greatest, greatest))
