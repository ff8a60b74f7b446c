"""Changing the weights of a running experiment."""

import pytest

from stoprule.policies.design.rewards import Binary, SubGaussian
from tests.server.driving import coins, create, refusal

MOSTLY_A, MOSTLY_B = {"a": 9, "b": 1}, {"a": 1, "b": 9}


def share_of_a(batch):
    return batch.arms.count("a") / len(batch)


def test_new_weights_move_the_traffic_and_leave_the_settings(server, name):
    experiment = create(server, name, policy="fixed", weights=MOSTLY_A)
    assert experiment.status().weights == MOSTLY_A
    assert share_of_a(experiment.next_batch(1_001)) == pytest.approx(0.9, abs=0.04)
    status = experiment.update(MOSTLY_B)
    assert (status.weights, status.settings.weights) == (MOSTLY_B, MOSTLY_A)
    assert share_of_a(experiment.next_batch(1_000)) == pytest.approx(0.1, abs=0.04)
    assert create(server, name, policy="fixed", weights=MOSTLY_A).uid == experiment.uid


@pytest.mark.parametrize(("reward", "next_arm"), [(Binary(), "b"), (SubGaussian(1), "a")], ids=repr)
def test_new_weights_apply_at_once_unless_the_evidence_needs_whole_epochs(server, name, reward, next_arm):
    experiment = create(server, name, reward=reward, policy="fixed", weights={"a": 1, "b": 0})
    assert experiment.next().arm == "a"
    experiment.update({"a": 0, "b": 1})
    arms = experiment.next_batch(500).arms
    assert (arms[0], arms[-1]) == (next_arm, "b")


def test_the_epoch_that_an_update_cuts_short_still_counts(server, name):
    experiment, measure = create(server, name, policy="fixed", max_pulls=300), coins({"a": 1, "b": 1})
    for weights in (MOSTLY_A, MOSTLY_B) * 3:
        experiment.play(measure, 33)
        experiment.update(weights)
    assert sum(count.count for count in experiment.finish(measure).certificate.counts) == 300


@pytest.mark.parametrize("first", [MOSTLY_A, {"a": 2, "b": 1}], ids=["changed nothing", "changed the weights"])
def test_the_retry_of_an_update_does_not_undo_a_later_one(server, name, first):
    experiment = create(server, name, policy="fixed", weights=MOSTLY_A)
    reply = experiment.update(first, request_id="first")
    experiment.update(MOSTLY_B, request_id="second")
    assert experiment.update(first, request_id="first") == reply
    assert experiment.status().weights == MOSTLY_B


def test_a_policy_that_chooses_its_own_split_refuses_weights(server, name):
    experiment = create(server, name)
    assert "'auto'" in refusal("FAILED_PRECONDITION", experiment.update, MOSTLY_A).details()
    assert experiment.status().weights is None


def test_a_finished_experiment_refuses_weights(server, name):
    experiment = create(server, name, policy="fixed")
    experiment.finish()
    assert "finished" in refusal("FAILED_PRECONDITION", experiment.update, MOSTLY_A).details()
