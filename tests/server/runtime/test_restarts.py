"""What survives `kill -9`."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import grpc
import pytest

from stoprule.v1 import service_pb2
from tests.server.driving import Driver, coins, create, creation, refusal
from tests.support.results import undated
from tests.support.servers import ServerProcess, eventually

pytestmark = pytest.mark.faults


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """These tests kill their server, and each leaves it running for the next."""
    with ServerProcess(tmp_path_factory.mktemp("restarts")) as process:
        yield process


def test_a_call_whose_reply_was_lost_counts_once_and_gets_that_reply(server, name):
    experiment = Driver(server, name)

    def calls():
        created = server.stub.CreateExperiment(creation(name, request_id="create", policy="fixed"))
        pull, batch = experiment.next(request_id="next"), experiment.next_batch(3, request_id="batch")
        fate = experiment.report(pull.id, 1, request_id="report")
        fates = experiment.report_batch(batch.ids, [0, 1, 0], request_id="reports")
        return created, pull, batch, fate, fates, experiment.update({"a": 1, "b": 2}, request_id="update")

    first, before = calls(), experiment.status()
    assert (before.pulls, before.observations) == (4, 4)
    server.restart()
    assert calls() == first
    assert experiment.status() == before
    pull = first[1]
    refusal("ALREADY_EXISTS", experiment.report, pull.id, 0, request_id="report")
    refusal("ALREADY_EXISTS", experiment.report, pull.id, 0)
    assert experiment.report(pull.id, 1) == "duplicate"
    assert experiment.status().observations == 4


def test_every_acknowledged_reward_is_there_once(server, name):
    experiment, issued, acknowledged = create(server, name), [], []

    def work():
        with suppress(grpc.RpcError):
            for _ in range(2_000):
                issued.append(pull_id := experiment.next().id)
                experiment.report(pull_id, 1)
                acknowledged.append(pull_id)

    with ThreadPoolExecutor(16) as pool:
        workers = [pool.submit(work) for _ in range(16)]
        eventually(lambda: len(acknowledged) > 300)
        server.kill()
    assert not any(worker.exception() for worker in workers)
    server.start()
    before = experiment.status()
    assert set(experiment.report_batch(acknowledged, [1] * len(acknowledged))) == {"duplicate"}
    assert experiment.status().observations == before.observations == before.pulls - before.pending
    assert set(experiment.report_batch(issued, [1] * len(issued))) <= {"accepted", "duplicate"}
    assert experiment.status().observations == len(issued) == len(set(issued))
    assert experiment.next().id > max(issued)


def test_a_restart_changes_neither_the_pulls_nor_the_answer(server, name):
    rates = {"a": 0.4, "b": 0.6, "c": 0.45}
    calm, killed = (create(server, f"{name}-{place}", arms=tuple(rates)) for place in range(2))

    def run(experiment, interruption):
        measure = coins(rates)
        for _ in range(3):
            experiment.play(measure, 37)
        held = experiment.next_batch(37)
        assert held.ids
        interruption()
        experiment.report_batch(held.ids, measure(held.arms))
        return experiment.finish(measure, 37)

    assert undated(run(killed, server.restart)) == undated(run(calm, lambda: None))


def test_contrary_rewards_and_a_restart_leave_the_certificate_as_it_was(server, name):
    experiment = create(server, name)
    first, rest = experiment.next_batch(200), experiment.next_batch(5_000)
    experiment.report_batch(first.ids, [arm == "b" for arm in first.arms])
    result = experiment.call("GetExperiment").experiment.result
    assert result.arm == "b"
    assert experiment.report_batch(rest.ids, [arm == "a" for arm in rest.arms]) == ["late"] * 5_000
    server.restart()
    after = experiment.call("GetExperiment").experiment
    assert after.result.SerializeToString() == result.SerializeToString()
    assert (after.observations, after.late, after.pending) == (200, 5_000, 0)
    assert next(experiment.call("Watch")).result == result


def test_unreadable_state_stops_only_its_own_experiment(server, name):
    damage = {
        "progress": "UPDATE experiments SET progress = x'c1'",
        "policy": "UPDATE learned SET state = x'c1'",
        "settings": "UPDATE identities SET settings = x'ff'",
        "version": "UPDATE identities SET policy_version = 1000",
    }
    sound = create(server, name, labels={"test": name})
    broken = [create(server, f"{name}-{part}", labels={"test": name}) for part in damage]
    server.kill()
    with closing(sqlite3.connect(server.db)) as database, database:
        for experiment, sql in zip(broken, damage.values(), strict=True):
            where = "WHERE experiment = (SELECT experiment FROM experiments WHERE name = ?)"
            database.execute(f"{sql} {where}", [experiment.name])
    server.start()
    listed = server.stub.ListExperiments(service_pb2.ListExperimentsRequest(labels={"test": name}))
    assert listed.experiments[0].name == name
    for experiment in broken:
        assert experiment.name in refusal("DATA_LOSS", experiment.next).details()
        refusal("DATA_LOSS", create, server, experiment.name, labels={"test": name})
        experiment.delete()
        assert create(server, experiment.name).next().id
    assert sound.finish().arm == "b"
