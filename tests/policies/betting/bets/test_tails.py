"""The bounds behind the gate, and a ratio's totals over periods, worked out exactly."""

import itertools
import math
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Continuous, Metric, Ratio
from stoprule.policies.betting.bets.nulls import nulls_of
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.betting.bets.tails import CLEAR, Extremes, errors_needed, fewest_rewards, rarity
from stoprule.policies.core.details import Detail, Observed, extremes_of
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from tests.policies.betting.factors import ONE, PAIR

TERMS = {"revenue": Metric(Continuous()), "sessions": Metric(Continuous())}


@pytest.mark.parametrize("delta", [0.2, 0.05, 1e-4])
@pytest.mark.parametrize("arms", [2, 3, 50])
def test_the_fewest_rewards_hide_a_rare_one_with_at_most_half_of_delta_and_are_no_more_than_that_takes(arms, delta):
    design = Design(arms=tuple(map(str, range(arms))), goal=BestArm(1), reward=Continuous(), delta=delta)
    assert 0.98 * delta / 2 < (arms - 1) * (1 - 1 / 500) ** fewest_rewards(design, 500) <= delta / 2


@pytest.mark.parametrize("delta", [0.2, 0.05, 1e-4])
def test_the_stated_rarity_holds_at_all_counts_at_once(delta):
    """A bound can first fail only at the count where it is first stated, if all those rewards missed its tail."""
    first_stated = {}
    for count in [*range(100, 7_000), *(100 << power for power in range(7, 40))]:
        first_stated.setdefault(rarity(count, 100, delta), count)
    assert delta / 2 < sum(math.exp(count * math.log1p(-1 / one_in)) for one_in, count in first_stated.items()) <= delta


def test_an_epochs_sum_and_squares_give_its_cubes_on_average():
    values, chances, pulls, before = np.array([0, 1, 9.0]), np.array([0.7, 0.2, 0.1]), 4, 1_000
    mean = values @ chances
    squares, cubes = ((values - mean) ** power @ chances for power in (2, 3))
    past = Past(Tally(np.array([before]), np.array([mean]), np.array([before * squares])), *np.zeros((3, 1)))
    expected = sum(
        chances[drawn].prod() * past.plus(Tally.of(1, np.zeros(pulls, dtype=int), values[drawn])).cubes[0]
        for drawn in map(list, itertools.product(range(3), repeat=pulls))
    )
    after = before + pulls
    assert expected == pytest.approx(pulls * cubes * before / after * (1 - 1 / after))


def test_skew_is_charged_only_on_the_side_that_it_flatters_and_cancels_between_like_arms():
    past = Past(
        Tally(np.full(2, 5_000), np.ones(2), np.full(2, 100.0)), np.full(2, 30.0), np.zeros(2), np.full(2, 200.0)
    )
    bar, control = (nulls_of(goal, at_most=[0], at_least=[0]) for goal in (AboveThreshold(1), BeatsControl("a")))
    assert errors_needed(past, bar, ONE, np.ones((1, 2, 1))).ravel() == pytest.approx([CLEAR, CLEAR + 20 * 0.2])
    assert errors_needed(past, control, PAIR, np.ones((2, 2, 1))).ravel() == pytest.approx([CLEAR, CLEAR])


def test_extremes_are_unknown_for_good_once_an_arms_rewards_have_come_as_sums():
    def epoch(arms, rewards, *, sums=False):
        observed = Observed(np.array(arms), np.array(rewards), np.full(len(arms), np.nan))
        detail = Detail(extremes=None if sums else extremes_of(observed))
        return replace(Epoch.empty(np.full(2, 0.5)), tally=Tally.of(2, observed.arms, observed.rewards), detail=detail)

    seen = Extremes.empty(2).plus(epoch([0, 0], [3.0, 7])).plus(epoch([1], [1.0], sums=True))
    seen = seen.plus(epoch([0, 1], [-2.0, 5]))
    assert (seen.least.tolist(), seen.greatest.tolist()) == ([-2, -np.inf], [7, np.inf])


def test_the_gate_changes_no_wealth_and_bounded_rewards_have_none():
    rng, design = np.random.default_rng(0), Design(arms=("a", "b"), goal=BeatsControl("a"), reward=Continuous())
    gated, plain = (create_policy(design, version=version) for version in (3, 2))
    for _ in range(20):
        arms = rng.integers(2, size=100)
        epoch = replace(Epoch.empty(np.full(2, 0.5)), tally=Tally.of(2, arms, rng.normal(arms)))
        gated.fold(epoch)
        plain.fold(epoch)
    assert (gated.evidence.main.tests.wealths.parts == plain.evidence.main.tests.wealths.parts).all()
    assert (gated.verdict(), plain.verdict().arm) == (None, 1)
    assert not create_policy(replace(design, reward=Binary())).evidence.is_gated


def ratio_moments(goal, epochs):
    """Those of the "above" test of the second arm. An epoch is its arms, numerators and denominators."""
    reward, week = Ratio(*TERMS), timedelta(days=7)
    part = create_policy(Design(arms=("a", "b"), goal=goal, reward=reward, metrics=TERMS, period=week)).evidence.main
    tests, legs = part.tests, part.tests.legs(np.array([1]))
    accounts = tests.average.blank(2, 1)
    for arms, above, below in epochs:
        epoch = Epoch.empty(np.bincount(arms) / len(arms))
        epoch = replace(epoch, tally=Tally.of(2, arms, above), detail=Detail(terms=Pairs.of(arms, below, above)))
        accounts = tests.average.joined(accounts, tests.average.account(tests.nulls, legs, part.oriented(epoch)))
    total, by_leg = tests.average.moments(tests.nulls, legs, accounts, np.zeros((len(legs), 2, 1)))
    return total[0, 0], by_leg[:, 0, 0].sum()


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("counts", [(50, 50), (10, 50), (97, 2)])
def test_a_ratio_over_periods_is_that_of_its_totals_whatever_the_shares_were(counts, minimize):
    weeks = [
        (1 * (np.arange(100) < count), np.full(100, ratio * sessions), np.full(100, sessions))
        for count, ratio, sessions in zip(counts, (6.0, 4.0), (2.0, 4.0), strict=True)
    ]
    assert ratio_moments(BeatsControl("a", minimize=minimize), weeks)[0] == pytest.approx(0, abs=1e-9)
    excess = (28 / 6 - 4) * (-1 if minimize else 1)
    assert ratio_moments(AboveThreshold(4, minimize=minimize), weeks)[0] == pytest.approx(200 * excess)


@pytest.mark.parametrize("minimize", [False, True])
def test_its_variance_is_that_of_the_delta_method(minimize):
    rng = np.random.default_rng(0)
    below = 1.0 + rng.poisson(3, 100)
    arms, above = 1 * (np.arange(100) < 30), rng.gamma(below, 5)
    residuals = (above - above[:30].sum() / below[:30].sum() * below)[:30] / below[:30].mean()
    _, variance = ratio_moments(AboveThreshold(4, minimize=minimize), [(arms, above, below)])
    assert variance == pytest.approx(100**2 * residuals.var(ddof=1) / 30)
