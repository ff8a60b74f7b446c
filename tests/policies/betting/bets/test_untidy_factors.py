"""The expectation of each wealth factor for jumps, first cohorts and periods, over every way an epoch can go."""

import itertools
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from stoprule.policies import BeatsControl, Binary, Bounded, Continuous, SubGaussian
from stoprule.policies.betting.bets.nulls import nulls_of
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.mean_bounds import mean_bounds
from tests.policies.betting.factors import (
    NONE_MISSING,
    ONE,
    PAIR,
    bets_after,
    expected_factor,
    seeded,
    seeds,
    tight_nulls,
    warmed_tests,
)

GOAL, NO_PAST, WEEK = BeatsControl("b"), np.zeros(0), timedelta(days=7)
EQUAL = nulls_of(GOAL, at_most=[0], at_least=[0])


def binary(count, hits):
    mean = hits / np.maximum(count, 1)
    return Tally(count, mean, hits * (1 - mean))


def every_epoch(pulls, share, rates, most_hits):
    """One epoch with a pair of arms for each likely way that so many binary pulls can go; the pairs; their chances."""
    first, *hits = np.mgrid[: pulls + 1, : most_hits + 1, : most_hits + 1].reshape(3, -1)
    count, hits = np.array([first, pulls - first]), np.array(hits)
    chances = binom.pmf(first, pulls, share) * binom.pmf(hits, count, np.array(rates)[:, None]).prod(axis=0)
    likely = chances > 1e-11
    ways, tally = int(likely.sum()), binary(count[:, likely].ravel(), hits[:, likely].ravel())
    assert chances[likely].sum() == pytest.approx(1)
    epoch = Epoch(np.repeat([share, 1 - share], ways), tally, np.zeros(2 * ways, dtype=np.int64))
    return epoch, np.arange(2 * ways).reshape(2, 1, ways), chances[likely][:, None]


@pytest.mark.parametrize("share", [0.5, 0.8])
def test_bets_after_a_jump_in_the_level_are_fair_and_gain_less_than_the_past_centres_would(share):
    bets, rng = bets_after(NO_PAST, Binary(), GOAL, np.random.default_rng(0), 2), np.random.default_rng(0)
    epoch, pairs, chances = every_epoch(80, share, (0.03, 0.05), 20)
    count = np.full(pairs.size, 1_000)
    trusting = bets_after(NO_PAST, Binary(), GOAL, np.random.default_rng(0), 1)
    for each in bets, trusting:
        each.learn(Past.empty(pairs.size).plus(binary(count, count * 0.6)))
    nulls = tight_nulls(2, np.array([0.03, 0.05]), rng)
    blind, plain = (np.exp(each.gains(nulls, pairs, epoch)) for each in (bets, trusting))
    assert (plain * chances).sum(axis=1)[:, :10] == pytest.approx(1, abs=1e-4)
    assert (blind <= plain).all()
    assert (blind * chances).sum(axis=1).min() < 0.9


@pytest.mark.parametrize("period", [None, WEEK])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_bets_on_a_first_cohort_are_fair(share, period):
    bets = bets_after(NO_PAST, Binary(), GOAL, np.random.default_rng(0), 2, period=period)
    epoch, pairs, chances = every_epoch(400, share, (0.004, 0.006), 16)
    bets.learn(Past.empty(pairs.size))
    nulls = tight_nulls(2, np.array([0.004, 0.006]), np.random.default_rng(1))
    factor = (np.exp(bets.gains(nulls, pairs, epoch)) * chances).sum(axis=1)
    assert factor.max() <= 1
    assert factor[:, 0] == pytest.approx(0.99, abs=0.002), "the smallest stake pays little but the toll"


@pytest.mark.parametrize(("pulls", "rate"), [(200, 0.5), (400, 0.02), (5_000, 0.001)])
def test_the_interval_for_a_first_cohorts_centre_misses_no_more_often_than_its_level(pulls, rate):
    hits, count = np.arange(pulls + 1), np.full(pulls + 1, pulls)
    low, high = mean_bounds(binary(count, hits), 0 * count, 0, 1, 0.01)
    assert all(binom.pmf(hits, pulls, rate) @ missed <= 0.01 for missed in (low > rate, high < rate))
    assert high[round(pulls * rate)] - low[round(pulls * rate)] < 12 * np.sqrt(rate / pulls)


def test_a_first_cohorts_own_variance_gives_about_fair_bets_on_skewed_rewards():
    bets, count, factor = bets_after(NO_PAST, Continuous(), GOAL, np.random.default_rng(0), 2), np.full(2, 20_000), 0
    for hits in itertools.product(range(280, 530, 10), repeat=2):  # The chances are smooth, so a tenth of them will do.
        epoch = Epoch(np.full(2, 0.5), binary(count, np.array(hits)), NONE_MISSING)
        factor += 100 * binom.pmf(hits, count, 0.02).prod() * np.exp(bets.gains(EQUAL, PAIR, epoch))
    assert factor.max() <= 1.001
    assert factor.min() < 0.5, "it did bet"


@pytest.mark.parametrize(("arms", "shares"), [(PAIR, [0.6, 0.4]), (ONE, [0.5, 0.5])])
def test_a_cohorts_own_variance_serves_neither_uneven_arms_nor_a_threshold(arms, shares):
    bets, nulls = bets_after(NO_PAST, Continuous(), GOAL, np.random.default_rng(0), 2), EQUAL
    nulls = type(nulls)(nulls.weights[: len(arms)], nulls.bounds)
    epoch = Epoch(np.array(shares), binary(np.full(2, 10**6), np.array([10**5, 10**4])), NONE_MISSING)
    assert not bets.gains(nulls, arms, epoch).any()


@seeded
@given(seeds, st.sampled_from([1, 2]))
def test_with_a_period_a_pull_earns_on_the_excess_at_one_rate_whatever_the_shares_and_the_past(seed, legs):
    rng = np.random.default_rng(seed)
    nulls, rates = tight_nulls(legs, rng.uniform(-1, 3, 2), rng), []
    for _ in range(3):
        bets = bets_after(rng.uniform(-1, 3, rng.integers(50)), Bounded(-1, 3), GOAL, rng, 2, period=WEEK)
        highs, shares = rng.random(2), rng.dirichlet([1, 1, 1])[:2] * 0.98 + 0.01
        pull = [(arm, x, shares[arm] * (highs[arm] if x > 0 else 1 - highs[arm])) for arm in (0, 1) for x in (-1, 3)]
        factor = expected_factor(bets, nulls, PAIR[:legs], shares, [pull])
        kept, factor = factor > 0, factor + 1 - shares.sum()  # The other pulls go to a third arm.
        rates.append(np.where(kept, (factor - 1) / nulls.excess(4 * highs[:legs, None, None] - 1)[..., None], np.nan))
    assert (np.array(rates)[..., 0] > 0).all(), "the smallest stake is never lost"
    for other in rates[1:]:
        both = ~np.isnan(other + rates[0])
        assert other[both] == pytest.approx(rates[0][both], rel=1e-5)


@seeded
@given(seeds, st.sampled_from([1, 2]))
def test_with_a_period_sub_gaussian_bets_are_fair_when_the_excess_averages_nothing(seed, legs):
    rng = np.random.default_rng(seed)
    sigma, means, swing = rng.uniform(0.1, 10), rng.normal(0, 5, 2), rng.normal(0, 1, 2)
    average = warmed_tests(rng.normal(size=20), SubGaussian(sigma), GOAL, rng, 2, period=WEEK).average
    nulls, (nodes, weights), factor = tight_nulls(legs, means, rng), np.polynomial.hermite_e.hermegauss(7), 1
    for side in (1, -1):  # Epochs of other lengths and splits, whose means swing so as to cancel over their pulls.
        count, expected = rng.integers(1, 4, 2), 0
        for i, j in itertools.product(range(len(nodes)), repeat=2):
            mean = means + side * sigma * swing / count.sum() + sigma * nodes[[i, j]] / np.sqrt(count)
            account = average.account(
                nulls, PAIR[:legs], Epoch(np.full(2, 0.5), Tally(count, mean, 0 * mean), 0 * count)
            )
            expected += weights[i] * weights[j] / (2 * np.pi) * np.exp(average.worth(nulls, PAIR[:legs], account)[0])
        factor *= expected
    assert factor == pytest.approx(1, abs=5e-3)
