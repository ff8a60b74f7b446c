"""Epochs as real pipelines deliver them: exposures lost, one huge cohort, effects that fade or change places."""

import numpy as np
import pytest

from stoprule.policies import BeatsControl, BestArm, Binary, Bounded, Continuous
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from tests.support.policies import restored
from tests.support.statistics import situation, within

MODELS = [Binary(), Bounded(0, 1), Continuous()]


def new(goal, reward=MODELS[0], arms="ab", version=None, policy="auto"):
    return create_policy(Design(arms=tuple(arms), goal=goal, reward=reward, policy=policy), version=version)


def cohort(rng, pulls, rates, shares=(0.5, 0.5), kept=1.0):
    count = rng.binomial(rng.multinomial(pulls, shares), kept)
    mean = rng.binomial(count, rates) / np.maximum(count, 1)
    return Epoch(np.array(shares), Tally(count, mean, count * mean * (1 - mean)), 0 * count)


def answer(policy, epochs):
    for epoch in epochs:
        policy.fold(epoch)
        if verdict := policy.verdict():
            return verdict.arm
    return "open"


@pytest.mark.parametrize("reward", MODELS, ids=str)
def test_one_cohort_of_400_000_finds_a_tenth_more_than_two_percent(reward):
    rng = np.random.default_rng(0)
    found = [answer(new(BeatsControl("a"), reward), [cohort(rng, 400_000, [0.02, 0.022])]) for _ in range(300)]
    assert found.count(1) >= 0.85 * len(found)


@pytest.mark.error_rate(delta=0.05, quick=60)
@pytest.mark.parametrize("before", [0, 3_000], ids=["first", "after a jump"])
@pytest.mark.parametrize("goal", [BeatsControl("a"), BestArm()], ids=str)
def test_lost_exposures_are_no_evidence(goal, before, runs):
    def wrong(version):
        rng = np.random.default_rng(1)
        days = [(before, [0.3, 0.3], 1)] * bool(before) + [(400_000, [0.0201, 0.02], [1, 0.98])]
        epochs = ([cohort(rng, pulls, rates, kept=kept) for pulls, rates, kept in days] for _ in range(runs))
        return [answer(new(goal, version=version), run) for run in epochs].count(1)

    assert within(wrong(2), runs, 0.05)
    assert wrong(1) > runs / 2, "it is the fault that version 1 has"


@pytest.mark.parametrize("goal", [BeatsControl("a"), BestArm()], ids=str)
@pytest.mark.parametrize(("version", "stands"), [(1, True), (2, False)])
def test_a_verdict_goes_when_its_evidence_does(goal, version, stands):
    rng, policy = np.random.default_rng(2), new(goal, version=version)
    assert answer(policy, (cohort(rng, 500, [0.05, 0.08]) for _ in range(50))) == 1
    for _ in range(4):
        policy.fold(cohort(rng, 500, [0.08, 0.05]))
    verdict = policy.verdict()
    assert bool(verdict and verdict.arm == 1) == stands


@pytest.mark.parametrize("idle", [1, 12], ids=["seated", "among more arms than seats"])
@pytest.mark.parametrize("share", [0, 0.01])
def test_arms_that_reject_each_other_do_not_leave_the_field_to_one_that_beat_neither(share, idle):
    rng, shares = np.random.default_rng(3), [(1 - share * idle) / 2] * 2 + [share] * idle
    days = [[0.07, 0.05] + [0.045] * idle] * 2 + [[0.03, 0.05] + [0.045] * idle] * 5
    policy = new(BestArm(), arms="abcdefghijklmn"[: len(shares)], policy="fixed")
    for rates in np.repeat(days, 8, axis=0):
        policy = restored(policy)
        assert answer(policy, [cohort(rng, 5_000, rates, shares)]) in ("open", 0, 1)


def test_an_arm_that_rejected_another_gets_its_traffic_back_until_the_answer_has_beaten_it():
    rng, policy = np.random.default_rng(4), new(BestArm(), arms="abc")
    for rates in [[0.5, 0.3, 0]] * 10 + [[0.3, 0.5, 0]] * 16:
        policy.fold(cohort(rng, 200, rates, [0.5, 0.5, 0]))
    assert not policy.verdict()
    assert policy.plan(situation(policy, rng)).shares.all()
    plans = iter(lambda: policy.plan(situation(policy, rng)), None)
    assert answer(policy, (cohort(rng, plan.length, [0.4, 0.4, 0.7], plan.shares) for plan in plans)) == 2
