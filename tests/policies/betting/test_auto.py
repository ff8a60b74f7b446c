import numpy as np
import pytest

from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    NoWorseThan,
    Spread,
    SubGaussian,
    simulate,
)
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from tests.support.statistics import drive, named

MODELS = [Binary(), Bounded(0, 1), SubGaussian(0.5), Continuous()]


def answers(runs):
    return {answer.arm or answer.outcome for answer in runs.answers}


@pytest.mark.parametrize("reward", MODELS, ids=str)
@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        (AboveThreshold(0.6), "c"),
        (AboveThreshold(0.85), "none"),
        (AboveThreshold(0.35, minimize=True), "a"),
        (BeatsControl("b", margin=0.1), "c"),
        (BeatsControl("b", margin=1, relative=True), "none"),
        (BeatsControl("b", margin=0.3, relative=True, minimize=True), "a"),
        (NoWorseThan("c", by=0.35), "b"),
        (NoWorseThan("c", by=0.1), "none"),
        (BestArm(), "c"),
        (BestArm(tolerance=0.1, relative=True, minimize=True), "a"),
    ],
    ids=str,
)
def test_a_clear_case_gets_the_right_answer(goal, expected, reward):
    runs = simulate(named([0.2, 0.5, 0.75]), goal=goal, reward=reward, delta=0.001, runs=1, seed=0)
    [result] = runs.answers
    assert answers(runs) == {expected}
    assert all(test.statistic >= test.threshold for test in result.certificate.evidence)
    assert result.certificate.guarantee == ("asymptotic" if reward == Continuous() else "exact")


@pytest.mark.parametrize("goal", [AboveThreshold(0.3, 0.05), BeatsControl("a", tolerance=0.05), BestArm(0.05)], ids=str)
@pytest.mark.parametrize("reward", MODELS, ids=str)
def test_ties_end_with_a_tolerance(goal, reward):
    assert "inconclusive" not in answers(simulate(named([0.3] * 3), goal=goal, reward=reward, runs=1, seed=0))


@pytest.mark.parametrize("reward", [Bounded(0, 1e12), SubGaussian(1), Continuous()], ids=str)
def test_rewards_that_are_all_equal_name_no_winner(reward):
    with np.errstate(divide="raise", invalid="raise"):
        runs = simulate(named([[1e9]] * 2), goal=BestArm(), reward=reward, runs=1, seed=0, max_pulls=100_000)
    assert answers(runs) == {"inconclusive"}


def test_an_effect_below_the_grid_is_found():
    runs = simulate(named([0, 1e-4]), goal=BestArm(), reward=SubGaussian(1), delta=0.001, runs=2, seed=0)
    assert answers(runs) == {"b"}


@pytest.mark.parametrize(
    ("up", "down"),
    [(AboveThreshold(0.4), AboveThreshold(-0.4, minimize=True)), (BestArm(0.02), BestArm(0.02, minimize=True))],
)
@pytest.mark.parametrize(("reward", "mirror"), [(Bounded(0, 1), Bounded(-1, 0)), (Continuous(), Continuous())])
def test_minimising_the_negative_runs_exactly_alike(up, down, reward, mirror):
    first = simulate(named([Spread(0.4, 0.2), Spread(0.45, 0.3)]), goal=up, reward=reward, runs=2, seed=3)
    second = simulate(named([Spread(-0.4, 0.2), Spread(-0.45, 0.3)]), goal=down, reward=mirror, runs=2, seed=3)
    assert first.pulls.tolist() == second.pulls.tolist()
    assert answers(first) == answers(second) == {"b"}


def test_it_needs_far_fewer_pulls_than_an_even_split():
    means = named([0.5, 0.45] + [0.2] * 8)
    auto, even = (
        simulate(means, goal=BestArm(), reward=Binary(), policy=policy, runs=10, seed=0) for policy in ("auto", "fixed")
    )
    assert auto.pulls.mean() < 0.6 * even.pulls.mean()


def test_most_arms_are_never_opened_when_good_ones_are_plentiful():
    means = {str(arm): 0.8 if arm >= 1_000 else 0.5 for arm in range(2_000)}
    [result] = simulate(means, goal=AboveThreshold(0.5), reward=Binary(), runs=1, seed=0).answers
    assert int(result.arm) >= 1_000
    assert sum(count.count > 0 for count in result.certificate.counts) < 200


def test_the_best_of_many_arms_is_found_with_state_that_grows_only_in_step_with_them():
    means = {str(arm): 0.8 if arm == 777 else 0.2 for arm in range(1_500)}
    policy = create_policy(Design(arms=tuple(means), goal=BestArm(0.05), reward=Binary()))
    drive(policy, means, np.random.default_rng(0), epochs=1_000)
    assert policy.verdict().arm == 777
    assert len(policy.save()) < 1_500 * 1_200


@pytest.mark.parametrize("name", ["auto", "fixed"])
@pytest.mark.parametrize("goal", [AboveThreshold(0.5), BeatsControl("a", margin=0.1), BestArm()], ids=str)
def test_a_retired_arm_gets_no_pulls_and_stays_in_the_claim(goal, name):
    policy = create_policy(Design(arms=tuple("abc"), goal=goal, reward=Binary(), policy=name))
    plans = drive(policy, named([0.3, 0.1, 0.9]), np.random.default_rng(0), epochs=500, retired=["c"])
    assert 0 < len(plans) < 500
    assert not any(plan.shares[2] for plan in plans)
    assert policy.verdict() is None


def test_the_state_holds_only_the_arms_that_were_opened():
    means = dict.fromkeys(map(str, range(5_000)), 0.5)
    design = Design(arms=tuple(means), goal=AboveThreshold(0.5), reward=Binary(), delta=1e-6)
    policy, restored = create_policy(design), create_policy(design)
    drive(policy, means, np.random.default_rng(0), epochs=10)
    restored.restore(policy.save())
    assert len(policy.save()) < 50_000
    assert np.array_equal(restored.evidence.main.tests.wealths.parts, policy.evidence.main.tests.wealths.parts)
    assert np.array_equal(restored.evidence.main.bets.known.centre, policy.evidence.main.bets.known.centre)


def test_an_arm_that_is_barely_good_gives_way_to_the_search_for_a_better_one():
    means = {str(arm): 0.52 if arm else 0.8 for arm in range(50)}
    runs = simulate(means, goal=AboveThreshold(0.5), reward=SubGaussian(1), delta=0.001, runs=20, seed=0)
    assert answers(runs) == {"0"}
    assert runs.pulls.mean() < 4_000


def test_epochs_shorten_as_the_answer_comes_near():
    policy = create_policy(Design(arms=("a",), goal=AboveThreshold(0), reward=SubGaussian(1), delta=1e-6))
    lengths = np.array([plan.length for plan in drive(policy, {"a": 0.02}, np.random.default_rng(0), epochs=1_000)])
    growth = lengths / lengths.cumsum()
    assert policy.verdict()
    assert growth[-1] < growth[40] / 4
