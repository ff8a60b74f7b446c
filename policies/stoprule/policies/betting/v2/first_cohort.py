"""A large epoch with no past to bet by, such as the one cohort of a test that ran elsewhere (section 6)."""

import numpy as np

from stoprule.policies.betting.v1.normal_bets import LONGEST_WARM_UP, SHORTEST_WARM_UP, ContinuousRule
from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v1.past import Past
from stoprule.policies.betting.v2.residual_means import ResidualMeanRule
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.design.design import Design

THIN_PAST = 100
"""Fewer rewards than this say little of the centres. It is below the size of a first cohort, so there is only one."""
MOST_UNEVEN = 1.25
"""The ratio of two shares up to which their rewards' skew cancels well enough. More admits more false answers."""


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


class CohortRule(ResidualMeanRule):
    """Version 1's `Continuous` bets, but two arms at nearly even shares may use a first cohort's own variance."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self._design = design

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        if len(arms) == 1 or not is_first_cohort(self.seen, epoch):
            return super().gains(nulls, arms, epoch)
        return np.asarray(self._own(epoch).gains(nulls, arms, epoch) * _are_even(arms, epoch))

    def slopes(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> tuple[Floats, Floats, Floats]:
        if len(arms) == 1 or not is_first_cohort(self.seen, epoch):
            return super().slopes(nulls, arms, epoch)
        slope, bend, reach = self._own(epoch).slopes(nulls, arms, epoch)
        return slope * _are_even(arms, epoch), bend, reach

    def _own(self, epoch: Epoch) -> ContinuousRule:
        rule, tally = ContinuousRule(self._design), epoch.tally
        rule.learn(Past.empty(len(tally.count)).plus(tally))
        # An arm whose large rewards came up short also seems to vary less, so none is taken to vary less than all do.
        own, pooled = tally.squares / np.maximum(tally.count - 1, 1), tally.squares.sum() / tally.count.sum()
        rule.variance = np.where(tally.squares > 0, np.maximum(own, pooled), np.maximum(rule.variance, pooled))
        rule.ready = tally.count >= rewards_for_own_variance(tally)
        return rule


def _are_even(arms: Ints, epoch: Epoch) -> Floats:
    shares = epoch.shares[arms]
    return np.asarray(1.0 * (shares.max(axis=0) <= MOST_UNEVEN * shares.min(axis=0)))[..., None]
