"""The answers that a real server certifies, and those that it must not."""

import numpy as np
import pytest

from stoprule.policies.design.goals import AboveThreshold, BeatsControl, BestArm, NoWorseThan
from stoprule.policies.design.rewards import Binary, Bounded, Continuous, SubGaussian
from tests.server.driving import coins, create
from tests.support.results import undated

MODELS = [Binary(), Bounded(0, 1), SubGaussian(0.5), Continuous()]
RATES = {"a": 0.2, "b": 0.8, "c": 0.5}


@pytest.mark.parametrize("reward", MODELS, ids=repr)
@pytest.mark.parametrize(
    ("goal", "arm"),
    [
        (AboveThreshold(0.65), "b"),
        (AboveThreshold(0.35, minimize=True), "a"),
        (AboveThreshold(0.95), None),
        (BeatsControl("c"), "b"),
        (BeatsControl("b"), None),
        (NoWorseThan("c", by=0.1), "b"),
        (BestArm(), "b"),
    ],
    ids=repr,
)
def test_every_goal_is_answered_under_every_reward_model(server, name, goal, arm, reward):
    experiment = create(server, name, arms=tuple(RATES), goal=goal, reward=reward, delta=0.01)
    result = experiment.finish(coins(RATES))
    assert (result.outcome, result.arm) == ("arm" if arm else "none", arm)
    assert result == experiment.status().result
    certificate = result.certificate
    assert (certificate.delta, certificate.policy) == (0.01, "auto")
    assert certificate.guarantee == ("asymptotic" if reward == Continuous() else "exact")
    assert certificate.claim
    assert certificate.assumptions
    assert certificate.evidence
    assert all(test.statistic >= test.threshold for test in certificate.evidence)
    assert 0 < sum(count.count for count in certificate.counts) <= result.pulls


def test_pulls_issued_before_any_reward_reach_every_arm_and_may_return_in_any_order(server, name):
    rates = {"a": 0.1, "b": 0.2, "c": 0.7, "d": 0.3, "e": 0.2}
    experiment, measure = create(server, name, arms=tuple(rates)), coins(rates)
    batch = experiment.next_batch(1_000)
    assert min(map(batch.arms.count, rates)) > 100
    ids, rewards = np.array(batch.ids), np.array(measure(batch.arms))
    for part in np.split(np.random.default_rng(0).permutation(1_000), 20):
        experiment.report_batch(ids[part], rewards[part])
    assert experiment.finish(measure).arm == "c"


def test_the_order_of_reports_does_not_change_the_result(server, name):
    results = []
    for order in (1, -1):
        experiment = create(server, f"{name}{order}", reward=Bounded(0, 1))
        batch = experiment.next_batch(400)
        rewards = np.random.default_rng(0).random(400) / 2 + [0.5 * (arm == "b") for arm in batch.arms]
        for part in np.split(np.arange(400)[::order], 20):
            experiment.report_batch(np.array(batch.ids)[part], rewards[part])
        results.append(undated(experiment.status().result))
    assert results[0].arm == "b"
    assert results[0] == results[1]


def test_successes_that_arrive_first_certify_nothing(server, name):
    experiment = create(server, name, arms=("a",), goal=AboveThreshold(0.5))
    batch = experiment.next_batch(2_000)
    ids, won = np.array(batch.ids), np.array(coins({"a": 0.1})(batch.arms)) == 1
    experiment.report_batch(ids[won], np.ones(won.sum()))
    assert experiment.status().result is None
    experiment.report_batch(ids[~won], np.zeros((~won).sum()))
    assert experiment.status().result.outcome == "none"


@pytest.mark.parametrize("goal", [BestArm(), BeatsControl("b")], ids=repr)
def test_an_arm_that_leads_only_when_unlike_days_are_pooled_is_not_certified(server, name, goal):
    experiment = create(server, name, goal=goal, policy="fixed", delta=0.001, max_pulls=20_000)
    pooled = {"a": [], "b": []}
    days = [({"a": 9, "b": 1}, {"a": 0.10, "b": 0.11}), ({"a": 1, "b": 9}, {"a": 0.02, "b": 0.03})]
    for day, (weights, rates) in enumerate(days):
        experiment.update(weights)
        batch = experiment.next_batch(10_000)
        rewards = coins(rates, day)(batch.arms)
        experiment.report_batch(batch.ids, rewards)
        for arm, reward in zip(batch.arms, rewards, strict=True):
            pooled[arm].append(reward)
    assert np.mean(pooled["a"]) > 2 * np.mean(pooled["b"])
    assert experiment.status().result.arm != "a"


@pytest.mark.parametrize(
    ("arms", "goal"),
    [
        (("a", "b"), BestArm),
        (("a", "b"), lambda tolerance: BeatsControl("a", tolerance=tolerance)),
        (("a",), lambda tolerance: AboveThreshold(0.5, tolerance)),
    ],
    ids=["equal arms", "equal to the control", "at the threshold"],
)
def test_a_tie_ends_with_a_tolerance_and_otherwise_at_the_budget(server, name, arms, goal):
    def run(tolerance):
        experiment = create(server, f"{name}{tolerance}", arms=arms, goal=goal(tolerance), delta=0.01, max_pulls=4_000)
        return experiment.finish(coins({"a": 0.5, "b": 0.5}), 200)

    tolerant, strict = run(0.15), run(0)
    assert tolerant.outcome == ("arm" if goal is BestArm else "none")
    assert (strict.outcome, strict.arm, strict.pulls) == ("inconclusive", None, 4_000)


@pytest.mark.parametrize(
    ("reward", "mirrored"),
    [(Bounded(0, 1), Bounded(-1, 0)), (SubGaussian(0.5), SubGaussian(0.5)), (Continuous(), Continuous())],
    ids=repr,
)
def test_minimising_the_negative_gives_the_same_pulls_and_answer(server, name, reward, mirrored):
    def run(sign, model):
        goal, measure, pulled = AboveThreshold(sign * 0.7, minimize=sign < 0), coins(RATES), []

        def signed(arms):
            pulled.extend(arms)
            return sign * np.array(measure(arms))

        result = create(server, f"{name}{sign}", arms=tuple(RATES), goal=goal, reward=model).finish(signed, 25)
        return result.arm, result.pulls, pulled

    maximised = run(1, reward)
    assert maximised[0] == "b"
    assert run(-1, mirrored) == maximised


@pytest.mark.parametrize("reward", [Binary(), Continuous()], ids=repr)
def test_a_good_arm_that_starts_with_ten_zeros_is_not_written_off(server, name, reward):
    experiment = create(server, name, arms=("a",), goal=AboveThreshold(0.025), reward=reward)
    for _ in range(10):
        experiment.report(experiment.next().id, 0)
    assert experiment.status().result is None
    assert experiment.finish(coins({"a": 0.05})).arm == "a"


@pytest.mark.parametrize("reward", MODELS, ids=repr)
@pytest.mark.parametrize("rate", [0, 0.001, 1])
def test_rare_or_constant_rewards_give_no_winner(server, name, reward, rate):
    result = create(server, name, reward=reward, max_pulls=2_000).finish(coins({"a": rate, "b": rate}), 500)
    assert result.outcome == "inconclusive"
    assert all(count.mean == pytest.approx(rate, abs=0.005) for count in result.certificate.counts)


@pytest.mark.parametrize("goal", [AboveThreshold(0), BeatsControl("a"), BestArm()], ids=repr)
@pytest.mark.parametrize(
    ("reward", "size"),
    [(Bounded(-1e100, 1e100), 1e100), (SubGaussian(1e100), 1e100), (Continuous(), 1e100), (Continuous(), 1e-50)],
    ids=repr,
)
def test_huge_and_tiny_rewards_still_give_the_answer(server, name, goal, reward, size):
    measure, experiment = coins(RATES), create(server, name, goal=goal, reward=reward)
    assert experiment.finish(lambda arms: size * (2 * np.array(measure(arms)) - 1)).arm == "b"
