"""Creating, listing and deleting experiments."""

import sqlite3
from contextlib import closing

from stoprule.v1 import experiment_pb2, service_pb2
from tests.server.driving import Driver, create, creation, refusal
from tests.support.servers import eventually


def pages(stub, **fields):
    found, token = [], ""
    while token or not found:
        reply = stub.ListExperiments(service_pb2.ListExperimentsRequest(page_token=token, **fields))
        found.append([experiment.name for experiment in reply.experiments])
        token = reply.next_page_token
    return found


def test_creating_again_attaches_only_to_a_running_experiment_with_the_same_settings(server, stub, name):
    first, again = (stub.CreateExperiment(creation(name)) for _ in range(2))
    assert (first.created, again.created, again.experiment) == (True, False, first.experiment)
    assert "other settings" in refusal("ALREADY_EXISTS", create, server, name, delta=0.01).details()
    Driver(server, name).finish()
    assert "finished" in refusal("ALREADY_EXISTS", create, server, name).details()


def test_lists_come_in_pages_and_filter_by_state_and_label(server, stub, name):
    names = [f"{name}-{letter}" for letter in "edcba"]
    for place, each in enumerate(names):
        create(server, each, labels={"test": name, "team": "red" if place % 2 else "blue"})
    Driver(server, names[1]).finish()
    ours, red = {"test": name}, {"test": name, "team": "red"}
    assert pages(stub, labels=ours, page_size=2) == [names[:2], names[2:4], names[4:]]
    assert pages(stub, labels=ours, page_size=5) == [names]
    assert pages(stub, labels=red) == [[names[1], names[3]]]
    assert pages(stub, labels=ours, state=experiment_pb2.STATE_FINISHED) == [[names[1]]]
    assert pages(stub, labels=red, state=experiment_pb2.STATE_RUNNING) == [[names[3]]]
    assert pages(stub, labels={"test": "' OR 1=1 --"}) == [[]]


def test_a_deletion_between_pages_skips_nothing(server, stub, name):
    experiments = [create(server, f"{name}-{place}", labels={"test": name}) for place in range(3)]
    request = service_pb2.ListExperimentsRequest(labels={"test": name}, page_size=1)
    request.page_token = stub.ListExperiments(request).next_page_token
    experiments[0].delete()
    assert stub.ListExperiments(request).experiments[0].name == experiments[1].name


def test_a_reused_name_shares_nothing_with_the_deleted_experiment(server, name):
    old = create(server, name)
    old_ids = old.next_batch(20, request_id="first").ids
    old.delete()
    refusal("NOT_FOUND", Driver(server, name).status)
    new = create(server, name)
    assert not set(new.next_batch(20, request_id="first").ids) & set(old_ids)
    assert new.report_batch(old_ids, [1] * 20) == ["unknown"] * 20
    for stale in (old.next, old.delete):
        assert refusal("NOT_FOUND", stale).details().startswith("uid: ")
    assert (new.status().pulls, new.status().observations) == (20, 0)


def test_deleting_removes_the_stored_pulls(server, server_file, name):
    experiment = create(server, name)
    experiment.next_batch(6_000)
    with closing(sqlite3.connect(server_file)) as database:
        [key] = database.execute("SELECT experiment FROM experiments WHERE name = ?", [name])

        def stored():
            return database.execute("SELECT total(pending) FROM blocks WHERE experiment = ?", key).fetchall()[0][0]

        assert stored() == 6_000
        experiment.delete()
        eventually(lambda: stored() == 0)
