"""A large epoch with no past to bet by, such as the one cohort of a test that ran elsewhere."""

from dataclasses import replace

import numpy as np

from stoprule.policies.betting.bets.base import Estimates
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.betting.bets.variances import LONGEST_WARM_UP, SHORTEST_WARM_UP, estimate
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch, Tally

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


def are_even(arms: Ints, epoch: Epoch) -> Bools:
    """Only pairs at nearly even shares may rely on a first cohort's own variance. The last axis is for the stakes."""
    shares = epoch.shares[arms]
    return np.asarray(shares.max(axis=0) <= MOST_UNEVEN * shares.min(axis=0))[..., None]


def rewards_for_own_variance(tally: Tally) -> Floats:
    """How many rewards each arm needs before their own variance is trusted, and their mean taken to be normal."""
    # Rewards such as revenue are at least as skewed as their deviation is large beside their mean.
    with np.errstate(divide="ignore", invalid="ignore"):
        skew = np.where(tally.squares > 0, tally.squares / (tally.count * tally.mean**2), np.inf)
    return np.asarray(np.clip(SHORTEST_WARM_UP * skew, SHORTEST_WARM_UP, LONGEST_WARM_UP))


def own_estimates(tally: Tally) -> Estimates:
    """What a first cohort of `Continuous` rewards shows of itself."""
    known = estimate(Past.empty(len(tally.count)).plus(tally))
    # An arm whose large rewards came up short also seems to vary less, so none is taken to vary less than all do.
    own, pooled = tally.squares / np.maximum(tally.count - 1, 1), tally.squares.sum() / tally.count.sum()
    variance = np.maximum(np.where(tally.squares > 0, own, known.variance), pooled)
    return replace(known, variance=variance, plain_variance=variance, ready=_is_trusted(tally))


def excused_surprise(tally: Tally) -> Floats:
    """The part of the cohort's surprise that is only due to its having had nothing to be compared with."""
    kurtosis = 3 * rewards_for_own_variance(tally) / SHORTEST_WARM_UP
    doubt = np.minimum(np.sqrt(kurtosis / np.maximum(tally.count, 1)), DOUBT_IF_ALIKE if _are_alike(tally) else 1)
    return np.asarray(tally.squares * np.sqrt(1 - doubt**2) * _is_trusted(tally))


def surer_estimates(known: Estimates, excused: Floats) -> Estimates:
    """With less doubt of the variances that the first cohort showed."""
    surprise = known.past.surprise
    part = np.minimum(excused / np.where(surprise > 0, surprise, np.inf), 1)
    return estimate(replace(known.past, surprise=surprise * np.sqrt(1 - part**2)), known.adjustment)


def _are_alike(tally: Tally) -> bool:
    count = tally.count[tally.count > 0]
    variances = tally.squares[tally.count > 0] / count
    return bool(len(count) > 1 and count.min() >= FEWEST_ALIKE and variances.max() < ALIKE * variances.min())


def _is_trusted(tally: Tally) -> Bools:
    """The arms whose variance a first cohort shows well enough."""
    enough = rewards_for_own_variance(tally)
    return np.asarray(tally.count >= (np.minimum(enough, FEWEST_ALIKE) if _are_alike(tally) else enough))
