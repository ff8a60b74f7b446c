"""What an epoch tells of one metric beyond its tally.

A pull's *shift* is what its covariate predicts, by earlier epochs, and its *residual* is its reward less that.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.pairs import Pairs

BINS = 4
"""The bins of one arm's residuals. More bound the wealth more tightly, and make an epoch larger."""
MISSING_SLOT, SLOTS = BINS, BINS + 1


class Observed(NamedTuple):
    """An epoch's pulls that count for one metric, as columns."""

    arms: Ints
    rewards: Floats
    """NaN counts as the worst value."""
    covariates: Floats
    """NaN is absent."""
    times: Ints | None = None
    """How many pulls each entry stands for, if not one. No reward is then NaN."""


@dataclass(frozen=True)
class Detail:
    """It is stored and exported. It holds sums, so its size does not grow with the pulls."""

    residuals: Pairs | None = None
    """Residuals and shifts. A key is the arm times SLOTS, plus a bin or MISSING_SLOT, whose rewards go in as 0."""
    profile: Pairs | None = None
    """Covariates and rewards of all arms together, for later epochs to predict by. The policy chooses the keys."""
    cohort: Pairs | None = None
    """In place of both, if only sums are known: covariates and rewards, by arm."""
    terms: Pairs | None = None
    """Of a ratio: denominators and numerators, by arm. Its rewards are the scores that follow from them."""
    extremes: Pairs | None = None
    """Of unbounded rewards that came one by one: the rewards and 0, by arm. A claim names the least and greatest."""

    def __bool__(self) -> bool:
        return bool(self.residuals or self.profile or self.cohort or self.terms or self.extremes)

    def of_arms(self, kept: Bools) -> "Detail":
        def rest(pairs: Pairs | None, slots: int = 1) -> Pairs | None:
            return pairs and (pairs.rows(kept[pairs.key // slots]) or None)

        return Detail(
            rest(self.residuals, SLOTS), self.profile, rest(self.cohort), rest(self.terms), rest(self.extremes)
        )


NO_DETAIL = Detail()


def extremes_of(observed: Observed) -> Pairs | None:
    """`Detail.extremes` of these pulls. Unbounded rewards have no worst value, so none is NaN."""
    return Pairs.of(observed.arms, observed.rewards, np.zeros(len(observed.arms)), observed.times) or None


def binned(observed: Observed, shifts: Floats) -> Pairs:
    """`Detail.residuals` of these pulls. The bins split the span of the residuals evenly."""
    missing = np.isnan(observed.rewards)
    residuals = np.where(missing, 0, observed.rewards) - shifts
    known = np.where(missing, residuals[np.argmin(missing)], residuals)
    place = (known - known.min()) / (np.ptp(known) or 1)
    slots = np.where(missing, MISSING_SLOT, np.minimum(place * BINS, BINS - 1).astype(np.int64))
    return Pairs.of(observed.arms * SLOTS + slots, residuals, shifts, observed.times)
