"""The expectation of each wealth factor that uses a covariate, summed over every way that an epoch can go."""

import itertools
import math
from datetime import timedelta

import numpy as np
import pytest
from scipy.stats import binom

from stoprule.policies import BeatsControl, Binary, Bounded, Continuous
from stoprule.policies.betting.bets.covariate.balance import FALSE_ALARMS, Balance
from stoprule.policies.core.details import SLOTS, Detail, Observed
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.tracks import MAIN
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from stoprule.policies.summaries import with_observed
from tests.policies.betting.factors import NONE_MISSING, PAIR, tight_nulls

SHARES, WEEK = np.array([0.7, 0.3]), timedelta(days=7)
SEGMENTS = {-3.0: (0.3, 0.05, 0.2), 5.0: (0.5, 0.9, 0.6), math.nan: (0.2, 0.1, 0.7)}
"""By covariate: its chance, and each arm's chance of the high reward. The effect has both signs."""
CHANCES, *RATES = np.transpose(list(SEGMENTS.values()))


def taught(reward, *, minimize=False, period=None, cohort=False):
    """A policy that has learned a strong covariate, from a past that is unlike the epochs to come."""
    goal, rng = BeatsControl("b", minimize=minimize), np.random.default_rng(0)
    policy = create_policy(Design(arms=("a", "b"), goal=goal, reward=reward, period=period))
    for count in (100, 200, 400, 800, 1_000, 1_000, 1_000, 1_000):
        arms, covariates = rng.integers(2, size=count), rng.choice(list(SEGMENTS), count)
        highs = rng.random(count) < np.where(np.isnan(covariates), 0.3, 0.4 + 0.1 * covariates)
        rewards = np.where(highs, reward.high, reward.low) if reward.is_bounded else 1.0 * highs
        policy.fold((as_cohort if cohort else as_pulls)(policy, Observed(arms, rewards, covariates)))
    assert policy.evidence.main.covariate_use().variance_removed > 0.25
    return policy


def as_pulls(policy, observed):
    return with_observed(Epoch.empty(SHARES), MAIN, observed, policy.evidence.detail(MAIN, observed))


def as_cohort(_, observed):
    arms, rewards, covariates, _ = observed
    cohort = Pairs.of(arms, np.nan_to_num(covariates), rewards)
    return Epoch(SHARES, Tally.of(2, arms, rewards), NONE_MISSING, detail=Detail(cohort=cohort))


def expected_factor(policy, nulls, pulls, summed=as_pulls, lost=0):
    """A high reward of arm "a" goes missing with the chance `lost`."""
    low, high, ways = policy.design.reward.low, policy.design.reward.high, []
    for arm, (covariate, (chance, *rates)) in itertools.product((0, 1), SEGMENTS.items()):
        gone = lost * (arm == 0)
        outcomes = {low: 1 - rates[arm], high: rates[arm] * (1 - gone), math.nan: rates[arm] * gone}
        ways += [(arm, x, covariate, SHARES[arm] * chance * p) for x, p in outcomes.items() if p]
    total = 0
    for outcome in itertools.combinations_with_replacement(ways, pulls):
        arms, rewards, covariates, chances = map(np.array, zip(*outcome, strict=True))
        orders = math.factorial(pulls) / math.prod(math.factorial(outcome.count(way)) for way in set(outcome))
        epoch = policy.evidence.main.oriented(summed(policy, Observed(arms, rewards, covariates)))
        total += orders * chances.prod() * np.exp(policy.evidence.main.bets.gains(nulls, PAIR, epoch))
    return total


def true_nulls(policy):
    """Two that the means over all segments only just keep. One is relative."""
    reward = policy.design.reward
    means = policy.design.goal.sign * (reward.low + (reward.high - reward.low) * np.array(RATES) @ CHANCES)
    return tight_nulls(2, means, np.random.default_rng(1))


@pytest.mark.parametrize("period", [None, WEEK])
@pytest.mark.parametrize(("reward", "minimize"), [(Binary(), False), (Bounded(-1, 3), True)])
def test_one_pull_is_an_exactly_fair_bet_at_every_stake(reward, minimize, period):
    policy = taught(reward, minimize=minimize, period=period)
    factor = expected_factor(policy, true_nulls(policy), 1)
    assert factor[factor > 0] == pytest.approx(1, abs=1e-12)
    assert (factor[..., :12] > 0).all(), "a period gives up only its largest stakes"


@pytest.mark.parametrize("cohort", [False, True])
def test_the_bound_from_an_epochs_sums_is_at_most_fair_and_close_to_it(cohort):
    policy = taught(Bounded(-1, 3), cohort=cohort)
    factor = expected_factor(policy, true_nulls(policy), 3, as_cohort if cohort else as_pulls)
    assert factor.max() <= 1 + 1e-12
    assert factor[..., :8] == pytest.approx(1, abs=1e-3)


def test_missing_rewards_only_lower_the_factor():
    policy = taught(Binary())
    factor = expected_factor(policy, true_nulls(policy), 2, lost=0.3)
    assert factor.max() <= 1 + 1e-12
    assert factor[0].max() < 1


@pytest.mark.parametrize("period", [None, WEEK])
def test_continuous_bets_are_about_fair_when_the_covariates_mean_has_moved(period):
    policy, count = taught(Continuous(), period=period), np.array([40, 20])
    bets, means, moved = policy.evidence.main.bets, np.array([0.45, 0.4]), 0.3
    nulls, (nodes, weights) = tight_nulls(2, means, np.random.default_rng(1)), np.polynomial.hermite_e.hermegauss(5)
    left, explained = bets.known.variance, bets.known.plain_variance - bets.known.variance
    assert (explained > 0.2 * left).all()
    average = policy.evidence.main.tests.average
    factor, keys, far = 0, SLOTS * np.arange(2), np.full(2, 9.0)
    for places in itertools.product(range(len(nodes)), repeat=4):
        noise, shift = nodes[list(places)].reshape(2, 2) * np.sqrt(np.array([left, explained]) / count)
        residuals = Pairs(keys, count, means - moved + noise, count * left, -far, far, moved + shift, 0 * far, 0 * far)
        tally = Tally(count, means + noise + shift, count * bets.known.plain_variance)
        epoch = Epoch(SHARES, tally, NONE_MISSING, detail=Detail(residuals))
        gains = (
            average.worth(nulls, PAIR, average.account(nulls, PAIR, epoch))[0]
            if period
            else bets.gains(nulls, PAIR, epoch)
        )
        factor += weights[list(places)].prod() / (2 * np.pi) ** 2 * np.exp(gains)
    assert factor.max() <= 1.001
    assert factor[..., :8] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("share", [0.5, 0.03])
def test_the_balance_tests_wealth_is_fair(share):
    """Of 60 pulls, 6 have a shift."""
    shares, wealth, alarms = np.array([share, 1 - share]), 0, 0
    for plain, shifted in itertools.product(range(55), range(7)):
        times = np.array([plain, shifted, 54 - plain, 6 - shifted])
        keys, shifts = (SLOTS * np.array([0, 0, 1, 1]))[times > 0], np.array([0.0, 1, 0, 1])[times > 0]
        chance = binom.pmf(plain, 54, share) * binom.pmf(shifted, 6, share)
        if chance > 1e-12:
            balance = Balance.start(2).plus(shares, Pairs.of(keys, shifts, shifts, times[times > 0]))
            wealth, alarms = wealth + chance * np.exp(balance.nats), alarms + chance * balance.uneven.any()
    assert 0.5 < wealth.min() <= wealth.max() <= 1 + 1e-9
    assert alarms <= FALSE_ALARMS
