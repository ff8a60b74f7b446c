"""A large epoch with no past to bet by, such as the one cohort of a test that ran elsewhere (section 6)."""

from copy import copy
from dataclasses import replace

import numpy as np

from stoprule.policies.betting.v1.normal_bets import LONGEST_WARM_UP, SHORTEST_WARM_UP, ContinuousRule
from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v1.past import Past
from stoprule.policies.betting.v2.residual_means import ResidualMeanRule
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.design.design import Design

THIN_PAST = 100
"""Fewer rewards than this say little of the centres. It is below the size of a first cohort, so there is only one."""
MOST_UNEVEN = 1.25
"""The ratio of two shares up to which their rewards' skew cancels well enough. More admits more false answers."""
ALIKE, FEWEST_ALIKE, DOUBT_IF_ALIKE = 1.2, 1_000, 0.1
"""Arms with this many rewards each, whose variances are within this ratio, bear each other out: a variance that a few
huge rewards made would seldom match another. Its relative error is then taken to be at most the last number."""


def is_first_cohort(seen: int, epoch: Epoch) -> bool:
    """It depends on no reward of the epoch, so it may choose how to bet on them."""
    if seen >= THIN_PAST or not epoch.whole:
        return False
    return bool(epoch.tally.count.sum() >= SHORTEST_WARM_UP * np.count_nonzero(epoch.shares))


def rewards_for_own_variance(tally: Tally) -> Floats:
    """How many rewards each arm needs before their own variance is trusted, and their mean taken to be normal."""
    # Rewards such as revenue are at least as skewed as their deviation is large beside their mean.
    with np.errstate(divide="ignore", invalid="ignore"):
        skew = np.where(tally.squares > 0, tally.squares / (tally.count * tally.mean**2), np.inf)
    return np.asarray(np.clip(SHORTEST_WARM_UP * skew, SHORTEST_WARM_UP, LONGEST_WARM_UP))


def _are_alike(tally: Tally) -> bool:
    count = tally.count[tally.count > 0]
    variances = tally.squares[tally.count > 0] / count
    return bool(len(count) > 1 and count.min() >= FEWEST_ALIKE and variances.max() < ALIKE * variances.min())


def _is_trusted(tally: Tally) -> Bools:
    """The arms whose variance a first cohort shows well enough."""
    return np.asarray(tally.count >= (FEWEST_ALIKE if _are_alike(tally) else np.inf)) | (
        tally.count >= rewards_for_own_variance(tally)
    )


class CohortRule(ResidualMeanRule):
    """Version 1's `Continuous` bets, but two arms at nearly even shares may use a first cohort's own variance."""

    excused: Floats | None = None
    """The part of each arm's surprise that is only due to a first cohort's having had nothing to be compared with."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self._design = design

    def excuse(self, epoch: Epoch) -> None:
        """Note the epoch that is about to fold, if it is the very first and a cohort."""
        if self.seen or not is_first_cohort(self.seen, epoch):
            return
        tally = epoch.tally
        kurtosis = 3 * rewards_for_own_variance(tally) / SHORTEST_WARM_UP
        doubt = np.minimum(np.sqrt(kurtosis / np.maximum(tally.count, 1)), DOUBT_IF_ALIKE if _are_alike(tally) else 1)
        self.excused = tally.squares * np.sqrt(1 - doubt**2) * _is_trusted(tally)

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        if len(arms) > 1 and is_first_cohort(self.seen, epoch):
            return np.asarray(self._own(epoch).gains(nulls, arms, epoch) * _are_even(arms, epoch))
        gains = super().gains(nulls, arms, epoch)
        if len(arms) > 1 and (surer := self._surer()):
            return np.where(_are_even(arms, epoch), surer.gains(nulls, arms, epoch), gains)
        return gains

    def slopes(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> tuple[Floats, Floats, Floats]:
        if len(arms) > 1 and is_first_cohort(self.seen, epoch):
            slope, bend, reach = self._own(epoch).slopes(nulls, arms, epoch)
            return slope * _are_even(arms, epoch), bend, reach
        slope, bend, reach = super().slopes(nulls, arms, epoch)
        if len(arms) > 1 and (surer := self._surer()):
            slope = np.where(_are_even(arms, epoch), surer.slopes(nulls, arms, epoch)[0], slope)
        return slope, bend, reach

    def _surer(self) -> "CohortRule | None":
        """The same rule, with less doubt of the variances that the first cohort showed."""
        if self.excused is None:
            return None
        rule, surprise = copy(self), self.past.surprise
        rule.excused, rule._of_residuals = None, copy(self._of_residuals)
        part = np.minimum(self.excused / np.where(surprise > 0, surprise, np.inf), 1)
        rule.learn(replace(self.past, surprise=surprise * np.sqrt(1 - part**2)))
        return rule

    def _own(self, epoch: Epoch) -> ContinuousRule:
        rule, tally = ContinuousRule(self._design), epoch.tally
        rule.learn(Past.empty(len(tally.count)).plus(tally))
        # An arm whose large rewards came up short also seems to vary less, so none is taken to vary less than all do.
        own, pooled = tally.squares / np.maximum(tally.count - 1, 1), tally.squares.sum() / tally.count.sum()
        rule.variance = np.where(tally.squares > 0, np.maximum(own, pooled), np.maximum(rule.variance, pooled))
        rule.ready = _is_trusted(tally)
        return rule


def _are_even(arms: Ints, epoch: Epoch) -> Floats:
    shares = epoch.shares[arms]
    return np.asarray(1.0 * (shares.max(axis=0) <= MOST_UNEVEN * shares.min(axis=0)))[..., None]
