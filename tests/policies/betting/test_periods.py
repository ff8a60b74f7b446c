from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Continuous,
    InvalidArgumentError,
    NoWorseThan,
    Spread,
    SubGaussian,
    simulate,
)
from stoprule.policies.core.epochs import Epoch, Periods, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.monitor import Monitor
from stoprule.policies.registry import create_policy
from tests.support.policies import claim_of, restored
from tests.support.statistics import situation, within

WEEK, DAILY = timedelta(days=7), 100
MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
GOALS = [AboveThreshold(0.4), BeatsControl("a"), NoWorseThan("a", 0.0), BestArm()]


def weekly(means, **settings):
    return simulate(means, period=WEEK, daily_traffic=DAILY, seed=0, **settings).answers


def new(arms="ab", goal=GOALS[1]):
    return create_policy(Design(arms=tuple(arms), goal=goal, reward=Binary(), period=WEEK))


def epoch(rates, shares=(0.5, 0.5), pulls=1_000, week=None):
    """Just as expected. With a `week`, it closes that one."""
    count, mean = np.rint(pulls * np.array(shares)).astype(int), np.array(rates) * (np.array(shares) > 0)
    closes = None if week is None else Periods(1, MONDAY + week * WEEK, MONDAY + (week + 1) * WEEK)
    return Epoch(np.array(shares), Tally(count, mean, count * mean * (1 - mean)), 0 * count, closes=closes)


@pytest.mark.parametrize("policy", ["auto", "fixed"])
@pytest.mark.parametrize("reward", [Binary(), SubGaussian(0.5), Continuous()], ids=str)
@pytest.mark.parametrize("goal", GOALS, ids=str)
def test_an_answer_comes_only_at_the_end_of_a_period(goal, reward, policy):
    means = {
        arm: Spread(mean, 0.5) if reward == Continuous() else mean
        for arm, mean in zip("abc", (0.3, 0.2, 0.6), strict=True)
    }
    [result] = weekly(means, goal=goal, reward=reward, policy=policy, runs=1)
    assert (result.arm, result.pulls % (7 * DAILY)) == ("c", 0)
    assert "on average over the" in result.certificate.claim


@pytest.mark.error_rate(delta=0.05, quick=8)
@pytest.mark.parametrize("reward", [Binary(), SubGaussian(0.5)], ids=str)
@pytest.mark.parametrize("goal", GOALS[::3] + GOALS[1:2], ids=str)
def test_an_arm_that_leads_for_two_days_and_trails_over_the_week_is_not_certified(goal, reward, runs):
    def means(pulls):
        return {"a": 0.4, "b": 0.85 if pulls // DAILY % 7 < 2 else 0.2}

    settings = {"goal": goal, "reward": reward, "policy": "fixed", "max_pulls": 14 * DAILY, "runs": runs}
    assert within([result.arm for result in weekly(means, **settings)].count("b"), runs, 0.05)
    assert [result.arm for result in simulate(means, seed=0, **settings).answers].count("b") > runs / 2


def test_a_week_at_an_uneven_split_weighs_as_much_as_an_even_one():
    policy = new()
    policy.fold(epoch([0.4, 0.3], [0.95, 0.05], 20_000, week=0))
    policy.fold(epoch([0.4, 0.49], pulls=20_000, week=1))
    assert not policy.verdict() or policy.verdict().arm is None


def test_the_claim_names_its_dates_and_survives_a_restart():
    policy = new()
    policy.fold(epoch([0.4, 0.4], week=0))
    policy.fold(epoch([0.3, 0.6]))
    policy = restored(policy)
    assert not policy.verdict()
    policy.fold(epoch([0, 0], pulls=0, week=1))
    assert claim_of(restored(policy)) == (
        "The mean of 'b' is above that of 'a', on average over the 2 whole periods"
        " from 2026-03-02 00:00 to 2026-03-16 00:00 UTC."
    )


def test_a_period_counts_only_for_arms_that_ran_through_it_and_the_certificate_says_so():
    policy, thirds = new("abc"), [1 / 3] * 3
    policy.fold(epoch([0.3, 0.3, 0.9], thirds))
    policy.fold(epoch([0.3, 0.3, 0], [0.5, 0.5, 0], week=0))
    assert not policy.verdict()
    policy.fold(epoch([0.3, 0.3, 0.9], thirds, week=1))
    assert policy.verdict().arm == 2
    assert claim_of(policy).endswith("Of the 2, those of these arms cover fewer: 'c' 1.")


@pytest.mark.parametrize("goal", [BeatsControl("a"), BestArm()], ids=str)
def test_auto_drops_an_arm_only_for_what_closed_periods_show(goal):
    policy, rng = new("abc", goal), np.random.default_rng(0)
    poor = epoch([0.5, 0.5, 0.1], [1 / 3] * 3, 3_000)
    policy.fold(poor)
    assert policy.plan(situation(policy, rng)).shares.all()
    policy.fold(replace(poor, closes=Periods()))
    assert policy.plan(situation(policy, rng)).shares.tolist() == [0.5, 0.5, 0]


def test_the_lifts_interval_follows_the_average_so_far_and_at_the_end_of_a_period_agrees_with_the_answer():
    monitor = Monitor(new())
    monitor.fold(epoch([0.3, 0.5]))
    earlier = monitor.main.estimates()[1][0, 1]
    monitor.fold(epoch([0.3, 0.5], week=0))
    low, _, high = monitor.main.estimates()[1][:, 1]
    assert 0 < earlier < low < 0.2 < high < 0.4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "fixed", "weights": {"a": 1, "b": 0}}, "weights: with a period every arm needs at least 1%"),
        ({"policy": "lucb"}, "period: 'lucb' does not support a period; policies that do: auto, fixed"),
        ({"period": timedelta(0)}, "period: must be above 0"),
        ({"daily_traffic": None}, "daily_traffic: is required with a period"),
        ({"means": dict.fromkeys(map(str, range(51)), 0.5)}, "period: goes with at most 50 arms for BestArm"),
    ],
)
def test_what_cannot_give_an_average_is_refused(settings, message):
    usual = {"means": {"a": 0.1, "b": 0.2}, "goal": BestArm(), "reward": Binary(), "period": WEEK, "daily_traffic": 9}
    with pytest.raises(InvalidArgumentError, match=message):
        simulate(**usual | settings)
