"""Issuing pulls and taking their rewards."""

import random
from concurrent.futures import ThreadPoolExecutor

from stoprule.policies.design.goals import BeatsControl, BestArm
from tests.server.driving import coins, create, refusal


def test_each_item_of_a_batch_has_its_own_fate(server, name):
    experiment = create(server, name)
    first, second = experiment.next_batch(2).ids
    fates = experiment.report_batch([first, first, first, second + 1, second, second], [1, 1, 0, 1, 0.5, 0])
    assert fates == ["accepted", "duplicate", "conflict", "unknown", "invalid", "accepted"]
    status = experiment.status()
    assert (status.pulls, status.observations, status.pending, status.duplicates) == (2, 2, 0, 1)


def test_one_seed_gives_the_same_arms_singly_and_in_batches(server, name):
    singly, batched = create(server, f"{name}-1"), create(server, f"{name}-2")
    assert [singly.next().arm for _ in range(60)] == batched.next_batch(25).arms + batched.next_batch(35).arms


def test_many_callers_may_hold_pulls_and_report_in_any_order(server, name):
    experiment = create(server, name)

    def work(seed):
        held = [experiment.next() for _ in range(15)]
        random.Random(seed).shuffle(held)
        return [(pull.id, experiment.report(pull.id, 1)) for pull in held]

    with ThreadPoolExecutor(32) as pool:
        fates = dict(pair for pairs in pool.map(work, range(32)) for pair in pairs)
    assert list(fates.values()) == ["accepted"] * 480
    status = experiment.status()
    assert (status.pulls, status.observations, status.pending) == (480, 480, 0)


def test_a_full_backlog_names_the_pull_that_blocks_it(server, name):
    experiment = create(server, name, goal=BeatsControl("b"), max_backlog=50)
    stuck = experiment.next()
    behind = experiment.play(coins({"a": 1, "b": 1}), 80)
    assert (len(behind), behind.wait.reason, behind.fallback_arm) == (50, "backlog", "b")
    waiting = experiment.next()
    assert (waiting.id, waiting.arm, waiting.wait.blocking_pull_id) == (None, "b", stuck.id)
    assert waiting.retry_after.total_seconds() > 0
    assert any(str(stuck.id) in warning for warning in experiment.status().warnings)
    experiment.report(stuck.id, 1)
    assert len(experiment.next_batch(51)) == 51


def test_a_spent_budget_waits_for_the_last_reward_and_is_then_inconclusive(server, name):
    experiment = create(server, name, max_pulls=30)
    batch = experiment.next_batch(100)
    assert (len(batch), batch.wait.reason) == (30, "budget")
    experiment.report_batch(batch.ids[:-1], [1] * 29)
    assert experiment.next().wait.blocking_pull_id == batch.ids[-1]
    experiment.report(batch.ids[-1], 1)
    result = experiment.next().result
    assert (result.outcome, result.arm, result.pulls) == ("inconclusive", None, 30)


def test_a_finished_experiment_serves_its_answer_and_issues_nothing(server, name):
    experiment = create(server, name)
    result = experiment.finish()
    pull, batch = experiment.next(), experiment.next_batch(5)
    assert (pull.id, pull.arm, pull.result) == (None, "b", result)
    assert (batch.ids, batch.fallback_arm, batch.result) == ([], "b", result)
    assert experiment.status().pulls == result.pulls


def test_a_request_id_serves_one_request_only(server, name):
    experiment = create(server, name)
    experiment.next_batch(2, request_id="once")
    assert "request_id" in refusal("ALREADY_EXISTS", experiment.next_batch, 3, request_id="once").details()
    assert experiment.status().pulls == 2


def test_only_an_experiment_that_may_never_end_is_warned_about(server, name):
    assert "may never end" in create(server, name).status().warnings[0]
    assert not create(server, f"{name}-budget", max_pulls=10).status().warnings
    assert not create(server, f"{name}-tolerance", goal=BestArm(0.1)).status().warnings
