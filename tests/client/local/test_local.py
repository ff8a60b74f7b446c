"""Local assignment while all is well, and under steering."""

import asyncio
import json
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier

import pytest

from stoprule.client import (
    AboveThreshold,
    Assignment,
    AsyncClient,
    Client,
    Deliveries,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnusableClientError,
)
from stoprule.client.local import trouble_log
from tests.support.servers import eventually

MOMENT = timedelta(milliseconds=200)


def arms_of(local, units):
    return [local.assign(unit).arm for unit in units]


def test_it_runs_to_a_certified_answer_which_every_unit_then_gets(client, name, leased):
    experiment = client.create(name, **leased | {"policy": "auto", "window": MOMENT, "lease": 5 * MOMENT})
    local = experiment.local(fallback="a")
    experiment.update(hold_expiry=True)  # So that a slow machine loses no reward.
    converted = [local.report(unit, 1) for unit in range(200) if local.assign(unit).arm == "b"]
    local.flush()
    experiment.update(hold_expiry=False)
    assert eventually(lambda: local.result) == experiment.wait()
    assert (local.result.arm, experiment.status().observations) == ("b", len(converted))
    assert {local.assign(unit) for unit in range(190, 210)} == {Assignment("b")}


def test_assigning_makes_no_call_and_a_returning_unit_sends_no_exposure(connect, relay, name, leased):
    experiment = connect(relay.address).create(name, **leased)
    local = experiment.local()
    calls = len(relay.requests)
    first, again = [local.assign(unit) for unit in range(100)], [local.assign(str(unit)) for unit in range(100)]
    assert len(relay.requests) - calls < 10
    assert all(assignment.is_new for assignment in first)
    assert again == [Assignment(assignment.arm, enrolled=True) for assignment in first]
    local.flush()
    assert local.deliveries == Deliveries(sent=100)
    assert experiment.status().pulls == 100


@pytest.mark.parametrize("closed", ["assigner", "client"])
def test_closing_sends_what_is_queued(connect, client, server, name, leased, closed):
    experiment, other = client.create(name, **leased), connect(server.address)
    local = other.experiment(name).local()
    for unit in range(20):
        local.assign(unit)
        local.report(unit, 1)
    (local if closed == "assigner" else other).close()
    assert (experiment.status().observations, local.deliveries) == (20, Deliveries(sent=40))
    for call in (lambda: local.assign(0), lambda: local.report(0, 1), local.flush):
        with pytest.raises(UnusableClientError, match="closed"):
            call()


def test_exposures_under_older_weights_are_judged_by_those(client, name, leased):
    experiment = client.create(name, **leased, weights={"a": 9, "b": 1})
    stale = experiment.local()
    experiment.update(weights={"a": 1, "b": 9})
    fresh = experiment.local()
    for local, units in (fresh, range(300)), (stale, range(300, 600)):
        for unit in units:
            local.assign(unit)
            local.report(unit, 0)
        local.flush()
        assert local.deliveries == Deliveries(sent=600)
    epochs = json.loads(experiment.export())["epochs"]
    assert {round(epoch["shares"][0], 6) for epoch in epochs} == {0.1, 0.9}
    assert not experiment.status().sample_ratio_alarm


def test_a_shared_store_keeps_units_sticky_and_experiments_apart(client, name, leased):
    store = {}
    experiment = client.create(name, **leased, weights={"a": 1, "b": 0})
    assert experiment.local(store=store).assign("ann") == Assignment("a", enrolled=True, is_new=True)
    experiment.update(weights={"a": 0, "b": 1})
    assert experiment.local(store=store).assign("ann") == Assignment("a", enrolled=True)
    experiment.delete()
    for other in name, name + "-2":
        local = client.create(other, **leased, weights={"a": 0, "b": 1}).local(store=store)
        assert local.assign("ann") == Assignment("b", enrolled=True, is_new=True)


def test_a_reward_may_be_reported_by_a_process_that_never_saw_the_unit(client, name, leased):
    experiment = client.create(name, **leased)
    front, back = experiment.local(), experiment.local()
    front.assign("ann")
    back.report("ann", 1)
    back.close()
    front.close()
    assert experiment.status().observations == 1


def test_threads_that_race_for_a_unit_expose_it_once(server, name, leased):
    class Racing(dict):
        barrier = Barrier(8)

        def get(self, key):
            value = super().get(key)
            self.barrier.wait(60)
            return value

    with Client(server.address) as client, ThreadPoolExecutor(8) as threads:
        with client.create(name, **leased).local(store=Racing()) as local:
            assignments = list(threads.map(local.assign, ["ann"] * 8))
        assert sum(assignment.is_new for assignment in assignments) == local.deliveries.sent == 1


async def test_tasks_that_race_through_an_asynchronous_store_expose_a_unit_once(server, name, leased):
    class Store(dict):
        async def get(self, key):
            return await asyncio.sleep(0, super().get(key))

        async def setdefault(self, key, value):
            return super().setdefault(key, value)

    async with AsyncClient(server.address) as client:
        experiment = await client.create(name, **leased)
        async with await experiment.local(store=Store()) as local:
            assignments = await asyncio.gather(*map(local.assign, ["ann"] * 8))
            await local.report("ann", 1)
        assert sum(assignment.is_new for assignment in assignments) == (await experiment.status()).observations == 1


def test_a_unit_first_seen_in_a_pause_is_never_enrolled(client, name, leased):
    experiment = client.create(name, **leased, weights={"a": 1, "b": 0})
    local = experiment.local(fallback="b")
    local.assign("before")
    experiment.pause()
    local.flush()
    assert arms_of(local, ["before", "during"]) == ["a", "b"]
    experiment.resume()
    local.flush()
    assert (local.assign("during"), local.assign("after").is_new) == (Assignment("b"), True)
    local.report("during", 1)
    local.close()
    assert local.deliveries.sent == experiment.status().pulls == 2


@pytest.mark.parametrize(("window", "arm"), [(timedelta(hours=1), "a"), (timedelta(microseconds=1), "b")])
def test_a_unit_stays_on_a_retired_arm_only_within_its_window(client, name, leased, window, arm):
    experiment = client.create(name, **leased | {"window": window, "goal": AboveThreshold(0.001)})
    local = experiment.local(fallback="a")
    unit = arms_of(local, range(30)).index("a")
    experiment.retire("a")
    local.flush()
    assert (local.assign(unit).arm, local.result) == (arm, None)
    assert set(arms_of(local, range(30, 60))) == {"b"}


def test_with_no_answer_every_unit_gets_the_fallback(client, name, leased):
    experiment = client.create(name, **leased | {"lease": MOMENT}, weights={"a": 1, "b": 0})
    local = experiment.local(fallback="b")
    local.assign("ann")
    experiment.cancel()
    assert eventually(lambda: local.result).outcome == "cancelled"
    assert arms_of(local, ["ann", "bob"]) == ["b", "b"]


def test_once_it_is_deleted_every_unit_gets_the_fallback_and_the_log_keeps_saying_so(
    client, name, leased, caplog, monkeypatch
):
    experiment = client.create(name, **leased | {"lease": MOMENT}, weights={"a": 1, "b": 0})
    local = experiment.local(fallback="b")
    local.assign("ann")
    experiment.delete()
    eventually(lambda: "was deleted" in caplog.text)
    assert (local.deleted, arms_of(local, ["ann", "bob"])) == (True, ["b", "b"])
    assert (local.report("ann", 1), local.deliveries.dropped_rewards) == (False, 1)
    with pytest.raises(NotFoundError, match="was deleted"):
        local.flush()

    def errors():
        return [record.message for record in caplog.records if record.levelname == "ERROR"]

    assert ["every unit gets 'b'" in error for error in errors()] == [True]
    monkeypatch.setattr(trouble_log, "QUIET_SECONDS", 0)  # As when a minute has passed.
    local.assign("ann")
    assert len(errors()) == 2


def test_exposures_and_rewards_carry_the_time_that_they_happened(client, name, leased, caplog):
    experiment = client.create(name, **leased)
    local, now = experiment.local(), datetime.now(UTC)
    for unit, hours in enumerate([0.5, 2, -2]):
        local.assign(unit)
        local.report(unit, 1, event_time=now + timedelta(hours=hours))
    local.close()
    status = experiment.status()
    assert (status.observations, status.late, local.deliveries.rejected) == (1, 1, 1)
    assert "rejected" in caplog.text


def test_bad_input_is_refused_at_the_call(client, name, leased, settings):
    experiment = client.create(name, **leased)
    local = experiment.local()
    refusals = [
        *(("reward", lambda bad=bad: local.report("ann", bad)) for bad in (math.nan, math.inf, 1.5, "1", None)),
        *(("unit", lambda bad=bad: local.assign(bad)) for bad in ("", None, 1.5, "x" * 257, "\ud800")),
        ("unit", lambda: local.report("", 1)),
        ("event_time", lambda: local.report("ann", 1, event_time=datetime(2030, 1, 1))),
        ("event_time", lambda: local.report("ann", 1, event_time=datetime(1900, 1, 1, tzinfo=UTC))),
        ("fallback", lambda: experiment.local(fallback="c")),
        ("max_queue", lambda: experiment.local(max_queue=1)),
        ("store", lambda: experiment.local(store=[])),
        ("store", lambda: experiment.local(store=type("Bytes", (dict,), {"get": lambda *_: b"1:0:1"})()).assign(1)),
    ]
    for field, call in refusals:
        with pytest.raises(InvalidArgumentError, match=f"^{field}: "):
            call()
    assert local.deliveries == Deliveries()
    with pytest.raises(FailedPreconditionError, match="lease"):
        client.create(name + "-2", **settings).local()
