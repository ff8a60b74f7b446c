"""Instances on which a natural shortcut would certify false answers."""

import math
from datetime import timedelta

import pytest

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Continuous, Spread, SubGaussian, simulate
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from tests.support.statistics import within

DELTA = 0.1


def answers(means, **settings):
    return [answer.arm or answer.outcome for answer in simulate(means, delta=DELTA, seed=5, **settings).answers]


@pytest.mark.error_rate(delta=DELTA, quick=5)
def test_a_noisy_arm_with_few_pulls_is_not_judged_by_a_pooled_variance(runs):
    means, split = {"a": Spread(0, 1), "b": Spread(0, 10)}, {"a": 9, "b": 1}
    goal = BeatsControl("a", tolerance=1)
    given = answers(means, goal=goal, reward=Continuous(), policy="fixed", weights=split, runs=runs)
    assert within(given.count("b"), runs, DELTA)
    assert "inconclusive" not in given


@pytest.mark.error_rate(delta=DELTA, quick=30)
def test_a_relative_margin_under_minimize_asks_for_a_lower_mean(runs):
    goal = BeatsControl("a", margin=0.2, tolerance=0.05, relative=True, minimize=True)
    assert within(answers({"a": 0.5, "b": 0.45}, goal=goal, reward=Binary(), runs=runs).count("b"), runs, DELTA)


@pytest.mark.error_rate(delta=DELTA, quick=30)
@pytest.mark.parametrize(
    ("goal", "rates", "wrong"),
    [(BeatsControl("a", tolerance=0.05), (0.3, 0.3, 0.3), "bc"), (BestArm(0.02), (0.25, 0.25, 0.33), "ab")],
)
def test_under_a_weekly_swing_and_delay_answers_that_are_wrong_throughout_stay_within_delta(goal, rates, wrong, runs):
    def swinging(pulls):
        return {
            arm: rate * (1 + 0.5 * math.sin(2 * math.pi * pulls / 1_500))
            for arm, rate in zip("abc", rates, strict=True)
        }

    given = answers(swinging, goal=goal, reward=Binary(), delay=400, runs=runs)
    assert within(sum(map(given.count, wrong)), runs, DELTA)


def test_the_certificate_does_not_speak_of_an_average_under_drift():
    """The arm "b" is better at first, and worse ever after."""
    [result] = simulate(
        lambda pulls: {"a": 0.5, "b": 0.9 if pulls < 500 else 0.1},
        goal=BeatsControl("a"),
        reward=Binary(),
        runs=1,
        seed=0,
    ).answers
    assert result.arm == "b"
    assert any("at some time" in assumption for assumption in result.certificate.assumptions)


@pytest.mark.parametrize(
    ("arms", "reward", "period", "assumed"),
    [
        (("a", "b"), SubGaussian(1), timedelta(days=7), True),
        (("a", "b"), SubGaussian(1), None, False),
        (("a",), SubGaussian(1), timedelta(days=7), False),
        (("a", "b"), Binary(), timedelta(days=7), False),
    ],
)
def test_an_average_of_unbounded_rewards_over_shared_traffic_assumes_steady_epochs(arms, reward, period, assumed):
    """Means that swing within an epoch make an arm's own pulls a noisier sample of all the traffic than sigma says."""
    policy = create_policy(Design(arms=arms, goal=AboveThreshold(0.5), reward=reward, period=period))
    assert ("Means are steady within each epoch." in policy.assumptions()) == assumed


def test_a_ratio_to_a_negative_mean_is_not_certified():
    goal = BeatsControl("a", margin=0.2, relative=True)
    [result] = simulate({"a": -10, "b": -11}, goal=goal, reward=Continuous(), runs=1, seed=0).answers
    assert result.outcome == "inconclusive"
    assert "needs positive means" in result.certificate.claim
