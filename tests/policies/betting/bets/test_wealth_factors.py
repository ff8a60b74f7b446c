"""Under its null, one epoch's wealth factor has expectation at most 1, whatever came before.

These tests are exact, so they guard the error rate against faults too small for any count of wrong answers to show.
"""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoprule.policies import AboveThreshold, BeatsControl, Binary, Bounded, Continuous, SubGaussian
from stoprule.policies.betting.bets.nulls import nulls_of
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.core.epochs import Epoch, Tally
from tests.policies.betting.factors import (
    NONE_MISSING,
    ONE,
    PAIR,
    bets_after,
    expected_factor,
    seeded,
    seeds,
    tight_nulls,
)


@seeded
@given(seeds, st.sampled_from([1, 2]))
def test_binary_bets_are_exactly_fair_at_the_boundary(seed, legs):
    rng = np.random.default_rng(seed)
    bets = bets_after((rng.random(rng.integers(50)) < rng.random()) * 1.0, Binary(), BeatsControl("b"), rng)
    means, shares = rng.uniform(0.001, 0.999, 2), rng.dirichlet([1, 1])
    pull = [(arm, x, shares[arm] * (means[arm] if x else 1 - means[arm])) for arm in (0, 1) for x in (0.0, 1.0)]
    factor = expected_factor(bets, tight_nulls(legs, means, rng), PAIR[:legs], shares, [pull] * 3)
    assert factor == pytest.approx(1)


@seeded
@given(seeds)
def test_bets_on_two_arms_stay_fair_when_both_means_move_within_the_epoch(seed):
    rng = np.random.default_rng(seed)
    bets = bets_after((rng.random(30) < 0.5) * 1.0, Binary(), BeatsControl("b"), rng)
    shares = rng.dirichlet([1, 1])
    pulls = [[(arm, x, shares[arm] * (p if x else 1 - p)) for arm in (0, 1) for x in (0.0, 1.0)] for p in rng.random(3)]
    nulls = nulls_of(BeatsControl("b"), at_most=[0], at_least=[0])
    assert expected_factor(bets, nulls, PAIR, shares, pulls) == pytest.approx(1)


@seeded
@given(seeds, st.sampled_from([1, 2]))
def test_bounded_bets_are_fair_even_if_the_worst_rewards_go_missing(seed, legs):
    rng = np.random.default_rng(seed)
    bets = bets_after(rng.uniform(-2, 5, rng.integers(50)), Bounded(-2, 5), BeatsControl("b"), rng)
    values, chances, shares = rng.uniform(-2, 5, (2, 3)), rng.dirichlet([1] * 3, 2), rng.dirichlet([1, 1])
    lost = rng.integers(6, size=2)
    pull = [
        (arm, None if place == lost[arm] else values[arm, place], shares[arm] * chances[arm, place])
        for arm in (0, 1)
        for place in range(3)
    ]
    nulls = tight_nulls(legs, (values * chances).sum(axis=1), rng)
    factor = expected_factor(bets, nulls, PAIR[:legs], shares, [pull] * 3)
    assert factor.max() <= 1 + 1e-9
    assert factor[..., 0] == pytest.approx(1, abs=0.01), "the smallest stake hardly moves"


@seeded
@given(seeds, st.sampled_from([1, 2]))
def test_sub_gaussian_bets_are_exactly_fair_for_normal_rewards(seed, legs):
    rng = np.random.default_rng(seed)
    sigma, means, count = rng.uniform(0.1, 10), rng.normal(0, 5, 2), rng.integers(1, 5, 2)
    bets = bets_after(rng.normal(size=20), SubGaussian(sigma), BeatsControl("b", tolerance=0.1), rng)
    nulls, (nodes, weights) = tight_nulls(legs, means, rng), np.polynomial.hermite_e.hermegauss(14)
    factor = 0
    for i, j in itertools.product(range(len(nodes)), repeat=2):
        tally = Tally(count, means + sigma * nodes[[i, j]] / np.sqrt(count), np.zeros(2))
        gains = bets.gains(nulls, PAIR[:legs], Epoch(np.full(2, 0.5), tally, NONE_MISSING))
        factor += weights[i] * weights[j] / (2 * np.pi) * np.exp(gains)
    assert factor == pytest.approx(1, abs=1e-3)


@seeded
@given(seeds, st.floats(0.01, 0.5))
def test_continuous_bets_are_fair_for_skewed_rewards_once_the_variance_is_known(seed, rate):
    rng = np.random.default_rng(seed)
    bets = bets_after(np.zeros(0), Continuous(), AboveThreshold(0), rng)
    count = np.full(2, 10**9)
    bets.learn(Past(Tally(count, np.full(2, rate), count * rate * (1 - rate)), np.zeros(2), np.zeros(2)))
    pull = [(0, 1.0, rate), (0, 0.0, 1 - rate)]
    nulls = nulls_of(AboveThreshold(rate), at_most=[0], at_least=[0])
    factor = expected_factor(bets, nulls, ONE, np.array([1.0, 0]), [pull] * 4)
    assert factor.max() <= 1 + 1e-9
    assert factor.min() < 0.99, "it did bet"


def test_a_shortened_epoch_is_not_bet_on_when_the_rule_conditions_on_its_counts():
    bets = bets_after(np.zeros(0), SubGaussian(1), BeatsControl("b"), np.random.default_rng(0))
    nulls, tally = nulls_of(BeatsControl("b"), at_most=[0]), Tally(np.array([5, 5]), np.array([3.0, 0]), np.zeros(2))
    assert bets.gains(nulls, PAIR, Epoch(np.full(2, 0.5), tally, NONE_MISSING)).all()
    assert not bets.gains(nulls, PAIR, Epoch(np.full(2, 0.5), tally, NONE_MISSING, whole=False)).any()
