"""After a clear drift, a steady answer that rests on it waits for fresh evidence, and no other does."""

from dataclasses import replace

import numpy as np

from stoprule.policies import BeatsControl, Binary, Continuous, simulate
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from tests.support.policies import claim_of, restored
from tests.support.statistics import situation

DESIGN = Design(arms=("a", "b", "c"), goal=BeatsControl("a", tolerance=0.01), reward=Binary())


def fold(policy, means, times, pulls=1_000):
    count, means = np.full(3, pulls), np.array(means)
    for _ in range(times):
        policy.fold(Epoch(np.full(3, 1 / 3), Tally(count, means, count * means * (1 - means)), 0 * count))
    return restored(policy)


def test_an_answer_that_came_of_one_burst_waits_until_fresh_pulls_bear_it_out():
    policies = [create_policy(DESIGN, version=version) for version in (2, 3)]
    before, policy = (fold(fold(each, [0.3, 0.3, 0.3], 5), [0.3, 0.6, 0.3], 1) for each in policies)
    assert (before.verdict().arm, policy.verdict()) == (1, None)
    assert policy.plan(situation(policy, np.random.default_rng(0))).shares.tolist() == [0.5, 0.5, 0]
    assert not fold(restored(policy), [0.3, 0.3, 0.3], 1).verdict()
    assert "since restart 1 too, at a delta of 0.025" in claim_of(fold(policy, [0.3, 0.6, 0.3], 1))


def test_an_arm_whose_lead_has_drifted_away_does_not_stand_in_the_way_of_none_for_good():
    policy = fold(fold(create_policy(DESIGN), [0.3, 0.3, 0.2], 5), [0.3, 0.6, 0.2], 1)
    assert not policy.verdict()
    assert fold(policy, [0.3, 0.2, 0.2], 12).verdict().arm is None


def test_a_drift_that_puts_a_variance_in_doubt_does_not_leave_the_bets_before_it_as_fresh():
    def rewards(means, times, variance=1):
        count = np.full(3, 1_000)
        for _ in range(times):
            policy.fold(Epoch(np.full(3, 1 / 3), Tally(count, np.array(means), count * variance), 0 * count))
        return policy.evidence.fresh.restarts

    policy = create_policy(replace(DESIGN, reward=Continuous()))
    assert (rewards([5.0, 5, 5], 5), rewards([5.0, 6, 5], 5), policy.verdict().arm) == (0, 1, 1)
    assert (rewards([5.0, 3.5, 5], 1, np.array([1, 20, 1])), policy.verdict()) == (2, None)


def test_the_claim_gives_the_delta_that_fresh_evidence_runs_at_after_very_many_restarts():
    policy = fold(fold(create_policy(DESIGN), [0.3, 0.3, 0.3], 5), [0.3, 0.6, 0.3], 1)
    policy.evidence.fresh.restarts = 2_000
    assert "restart 2,000 too, at a delta of 1e-100" in claim_of(fold(restored(policy), [0.3, 0.6, 0.3], 9))


def test_an_arm_that_breaks_does_not_hold_up_an_answer_about_another():
    policy = fold(fold(create_policy(DESIGN), [0.3, 0.3, 0.3], 5, 300), [0.3, 0.3, 0.01], 2, 300)
    assert policy.evidence.fresh.restarts
    policy = fold(policy, [0.3, 0.335, 0.01], 30, 300)
    assert (policy.verdict().arm, policy.verdict().claim.restarts) == (1, 0)


def test_traffic_that_is_given_by_the_day_has_whole_weeks_unless_it_is_steady():
    settings = {"goal": DESIGN.goal, "reward": Binary(), "runs": 3, "seed": 0, "daily_traffic": 1_000}
    means = {"a": 0.1, "b": 0.3}
    assert simulate(means, **settings).pulls.tolist() == [7_000] * 3
    assert simulate(means, **settings, steady=True).pulls.max() < 1_000
    assert {answer.arm for answer in simulate(means, **settings, max_pulls=2_000).answers} == {"b"}
