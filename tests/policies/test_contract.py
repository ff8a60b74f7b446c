"""What every registered policy must do."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest

from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Bounded,
    Continuous,
    InvalidArgumentError,
    SubGaussian,
    available,
    simulate,
)
from stoprule.policies.design.design import Design
from stoprule.policies.registry import POLICIES, create_policy
from stoprule.policies.simulation.distributions import World
from stoprule.policies.simulation.simulator import play
from tests.policies.published.scripts import fitting
from tests.support.policies import restored
from tests.support.statistics import named, situation, within

every_policy = pytest.mark.parametrize("policy", available())
MEANS = named([0.1, 0.9, 0.2])


def history(design, between=lambda policy: policy, epochs=60):
    """The plans, last state and verdict of a run that keeps two epochs open."""
    policy, world, rng = create_policy(design, 5), World(design, MEANS), np.random.default_rng(0)
    plans, queue = [], deque()
    while len(plans) < epochs and not policy.verdict():
        pending = sum((plan.shares * plan.length for plan in queue), np.zeros(len(MEANS)))
        queue.append(plan := policy.plan(replace(situation(policy, rng, pending=pending), limit=200)))
        assert 1 <= plan.length <= 200
        assert plan.shares.sum() == pytest.approx(1)
        plans.append((plan.length, plan.shares.tolist(), None if plan.order is None else plan.order.tolist()))
        if len(queue) == 2:
            policy.fold(play(queue.popleft(), world, rng))
        policy = between(policy)
    return plans, policy.save(), policy.verdict()


@every_policy
def test_one_seed_gives_one_right_answer(policy):
    first, second = (simulate(MEANS, **fitting(policy), delta=0.01, runs=2, seed=1) for _ in range(2))
    assert first.answers == second.answers
    for answer in first.answers:
        assert answer.arm == "b"
        assert answer.pulls == sum(arm.count for arm in answer.certificate.counts)
        assert answer.certificate.evidence
        assert all(test.statistic >= test.threshold for test in answer.certificate.evidence)


@every_policy
def test_a_restored_policy_goes_on_as_the_original(policy):
    design = Design(arms=tuple(MEANS), **fitting(policy))
    assert history(design, lambda old: restored(old, 5)) == history(design)


@every_policy
def test_planning_changes_nothing(policy):
    def plan_again(policy):
        policy.verdict() or policy.plan(situation(policy, np.random.default_rng(9), pending=np.full(3, 7.0)))
        return policy

    design = Design(arms=tuple(MEANS), **fitting(policy))
    assert history(design, plan_again, epochs=15) == history(design, epochs=15)


@every_policy
def test_state_that_is_damaged_or_another_designs_is_refused(policy):
    design = Design(arms=tuple(MEANS), **fitting(policy))
    other = create_policy(replace(design, arms=("a", "b")))
    for state in (b"", create_policy(design).save()[:-3], other.save()):
        with pytest.raises(ValueError):  # noqa: PT011
            create_policy(design).restore(state)


@every_policy
def test_rewards_that_come_late_give_the_right_answer(policy):
    [answer] = simulate(MEANS, **fitting(policy), delta=0.01, runs=1, seed=2, delay=200, concurrency=16).answers
    assert answer.arm == "b"
    assert answer.pulls == sum(arm.count for arm in answer.certificate.counts) + 215


@every_policy
def test_a_budget_is_spent_to_the_pull(policy):
    runs = simulate(named([0.5] * 3), **fitting(policy, max_pulls=101), delta=1e-9, runs=1, seed=0)
    assert runs.answers[0].outcome == "inconclusive"
    assert runs.pulls[0] == sum(arm.count for arm in runs.answers[0].certificate.counts) == 101


@every_policy
@pytest.mark.parametrize("concurrency", [1, 40])
def test_minimising_mirrors_maximising(policy, concurrency):
    settings = fitting(policy) | {"runs": 1, "seed": 3, "concurrency": concurrency}
    goal, mirrored = settings.pop("goal"), {arm: 1 - mean for arm, mean in MEANS.items()}
    low = replace(goal, minimize=True)
    if SubGaussian in POLICIES[policy].scope.rewards:
        settings["reward"], mirrored = SubGaussian(0.8), {arm: -mean for arm, mean in MEANS.items()}
        low = replace(low, threshold=-0.5) if goal.threshold is not None else low
    [one], [other] = simulate(MEANS, goal=goal, **settings).answers, simulate(mirrored, goal=low, **settings).answers
    assert one.arm == other.arm == "b"
    assert [arm.count for arm in one.certificate.counts] == [arm.count for arm in other.certificate.counts]


def count_errors(policy, delta, runs, **changes):
    """Where the means are all but tied, so that nearly any answer that comes within the budget can be wrong."""
    settings = fitting(policy, **changes)
    means, wrong = named([0.5, 0.5, 0.5 + 1e-9]), {"a", "b", "none"}
    if settings["policy"] == "median-elimination":
        means, settings["goal"] = named([0.4, 0.4, 0.5 + 1e-9]), BestArm(0.1)
    elif policy in ("entropy-elimination", "known-complexity"):
        means = named([0.4, 0.4, 0.5])
        settings["options"] = dict.fromkeys(settings.get("options", ()), 200)
    else:
        settings["max_pulls"] = 100 if policy == "track-and-stop" else 500
    answers = simulate(means, **settings, delta=delta, runs=runs, seed=4).answers
    return sum((answer.arm or answer.outcome) in wrong for answer in answers)


@pytest.mark.error_rate(delta=0.05, quick=20)
@every_policy
def test_errors_stay_within_delta(policy, runs):
    assert within(count_errors(policy, 0.05, runs), runs, 0.05)


def test_that_check_fails_for_a_loosened_rule():
    assert not within(count_errors("track-and-stop", 0.99, 25, options={"unproven_threshold": 1}), 25, 0.05)


@pytest.mark.parametrize(
    ("policy", "change", "field", "named_instead"),
    [
        ("pseeb", {"goal": BestArm()}, "goal", "auto, fixed, entropy-elimination"),
        ("lucb", {"goal": BeatsControl("a")}, "goal", "auto, fixed"),
        ("hdoc", {"reward": Continuous()}, "reward", "auto, fixed"),
        ("track-and-stop", {"reward": Bounded(0, 1)}, "reward", "lil-ucb, lucb"),
        ("see", {"goal": AboveThreshold(0.5, tolerance=0.1)}, "goal.tolerance", "auto, fixed"),
        ("lil-ucb", {"goal": BestArm(0.1)}, "goal.tolerance", "gap-entropy, median-elimination, lucb"),
        ("lucb", {"goal": BestArm(0.1, relative=True)}, "goal.relative", "auto, fixed"),
        ("apgai", {"missing": "worst"}, "missing", "auto, fixed"),
        ("auto", {"options": {"c": 2}}, "options.c", "pseeb, see"),
        ("see", {"options": {"C": 2}}, "options.C", "its options are c, delta_base"),
        ("auto", {"options": {"speed": 2}}, "options.speed", "it has none"),
        ("see", {"options": {"c": 1}}, "options.c", "at least 1.0001"),
        ("see", {"options": {"alpha_base": 1.5}}, "options.alpha_base", "at least 2"),
        ("see", {"options": {"c": float("nan")}}, "options.c", "finite"),
        ("see", {"options": [2]}, "options", "must map"),
        ("lil-hdoc", {"options": {"warm_up": 2.5}}, "options.warm_up", "whole number"),
        ("known-complexity", {"options": {}}, "options.h", "at least 2"),
        ("track-and-stop", {"options": {"unproven_threshold": 1}}, "options.unproven_threshold", "only a simulation"),
        ("median-elimination", {"goal": BestArm()}, "goal.tolerance", "above 0"),
        ("bracket-ucb", {"max_pulls": None}, "max_pulls", "required"),
    ],
)
def test_what_a_policy_does_not_support_is_refused(policy, change, field, named_instead):
    with pytest.raises(InvalidArgumentError) as error:
        create_policy(Design(arms=tuple(MEANS), **fitting(policy, **change)))
    assert error.value.field == field
    assert named_instead in error.value.problem
