from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from stoprule.client import Client, DeadlineExceededError, NotFoundError, UnavailableError
from stoprule.client.transport import retries
from stoprule.v1.pulls_pb2 import NextRequest
from tests.client.blocking_view import BlockingView
from tests.client.driving import finish
from tests.client.relay import drop, swallow


def test_a_call_whose_reply_is_lost_counts_once(connect, relay, name, settings):
    def losing_a_reply(call, *args, **kwargs):
        relay.faults = [drop]
        value = call(*args, **kwargs)
        assert not relay.faults
        return value

    client = connect(relay.address)
    experiment = losing_a_reply(client.create, name, **settings)
    pull, batch = losing_a_reply(experiment.next), losing_a_reply(experiment.next_batch, 2)
    assert losing_a_reply(experiment.report, pull.id, 1) == "accepted"
    assert losing_a_reply(experiment.report_batch, batch.ids, [0, 1]) == ["accepted"] * 2
    status = experiment.status()
    assert (status.pulls, status.observations, status.duplicates) == (3, 3, 0)
    losing_a_reply(experiment.delete)
    with pytest.raises(NotFoundError):
        client.delete(name)


def test_a_retried_delete_spares_a_successor(connect, relay, client, experiment, name, settings):
    def succeed_then_drop(context):
        client.create(name, **settings)
        drop(context)

    relay.faults = [lambda _: None, succeed_then_drop]
    connect(relay.address).delete(name)
    assert client.experiment(name).uid != experiment.uid


def test_a_silent_attempt_is_repeated_before_the_deadline(connect, relay, experiment):
    relayed = connect(relay.address, timeout=4).experiment(experiment.name)
    relay.faults = [swallow]
    assert relayed.next().id is not None
    assert relay.requests[-1] == relay.requests[-2]
    assert experiment.status().pulls == 1


def test_request_ids_ascend(connect, relay, experiment):
    relayed = connect(relay.address).experiment(experiment.name)
    for _ in range(10):
        relayed.next()
    ids = [NextRequest.FromString(request).request_id for request in relay.requests[1:]]
    assert ids == sorted(set(ids))


def test_a_refusal_is_not_retried(connect, relay, name):
    with pytest.raises(NotFoundError):
        connect(relay.address).experiment(name)
    assert len(relay.requests) == 1


def test_a_silent_server_meets_the_deadline(connect, relay, experiment):
    relay.faults = [swallow] * 5
    with pytest.raises(DeadlineExceededError, match=relay.address):
        connect(relay.address, timeout=0.2).experiment(experiment.name)


def test_a_lasting_outage_is_an_error_even_for_a_watcher(connect, dead_address, name):
    client = connect(dead_address, timeout=0.3)
    with pytest.raises(UnavailableError, match=dead_address):
        client.experiment(name)
    with pytest.raises(UnavailableError, match=dead_address):
        next(client.watch())


def test_pauses_grow_to_a_limit_and_are_jittered():
    assert retries.backoff(1) <= retries.FIRST_PAUSE < retries.backoff(3)
    pauses = {retries.backoff(10_000) for _ in range(20)}
    assert len(pauses) > 1
    assert max(pauses) <= retries.LONGEST_PAUSE


def test_a_watch_that_is_cut_off_has_no_gap_and_no_repeat(connect, relay, client, name, settings):
    names = [f"{name}-{number}" for number in range(4)]
    results = [finish(client.create(each, **settings)) for each in names]
    [first] = client.watch(names[0])
    assert list(client.watch(names[0], resume_token=first.resume_token)) == []
    relay.faults = [drop] * 3
    rest = list(islice(connect(relay.address).watch(resume_token=first.resume_token), 3))
    assert not relay.faults
    assert [(each.name, each.result) for each in (first, *rest)] == list(zip(names, results, strict=True))


@pytest.mark.faults
def test_pulls_and_wait_ride_out_restarts(own_server, settings):
    """Both clients share the restarts, which are slow."""
    clients = Client(own_server.address), BlockingView.of_client(own_server.address)
    experiments = [client.create(f"number-{place}", **settings) for place, client in enumerate(clients)]
    streams = [experiment.pulls() for experiment in experiments]
    held = [next(stream) for stream in streams]

    def carry_on(experiment, stream, pull):
        return [experiment.report(each.id, each.arm == "good") for pulls in ([pull], stream) for each in pulls]

    with ThreadPoolExecutor(4) as pool:
        try:
            waits = [pool.submit(experiments[0].wait), pool.submit(experiments[1].wait, 120)]
            experiments[1].status()
            own_server.stop()
            own_server.start()
            own_server.kill()
            runs = pool.map(carry_on, experiments, streams, held, timeout=120)
            own_server.start()
            for experiment, fates, wait in zip(experiments, runs, waits, strict=True):
                assert fates == ["accepted"] * experiment.status().pulls
                assert wait.result(120).arm == "good"
        finally:
            for client in clients:
                client.close()
