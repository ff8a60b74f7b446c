"""The provider through outages, forks and the end of its process."""

import threading
import time
from datetime import timedelta

import pytest
from openfeature import api
from openfeature.evaluation_context import EvaluationContext
from openfeature.event import ProviderEvent
from openfeature.track import TrackingEventDetails

from stoprule.client import Bounded, Client
from stoprule.client.openfeature import StopruleProvider, chores, event_queue
from tests.support.docs import run_python
from tests.support.servers import eventually

pytestmark = pytest.mark.faults

ANN, BOB = EvaluationContext("ann"), EvaluationContext("bob")
EXITING = """
import os, sys
from openfeature import api
from openfeature.evaluation_context import EvaluationContext
from stoprule.client import Client
from stoprule.client.openfeature import StopruleProvider

address, name = sys.argv[1:]
api.set_provider_and_wait(StopruleProvider(Client(address)))
if worker := os.fork():
    assert os.waitpid(worker, 0)[1] == 0
    api.get_client().track(name, EvaluationContext("bob"))  # This process has evaluated nothing.
else:
    for unit in "ann", "bob":
        assert api.get_client().get_string_details(name, "", EvaluationContext(unit)).reason == "SPLIT"
    api.get_client().track(name, EvaluationContext("ann"))
"""
HANDLING = """
import os, sys, threading, time
from openfeature import api
from openfeature.evaluation_context import EvaluationContext
from openfeature.event import ProviderEvent
from stoprule.client import Client
from stoprule.client.openfeature import StopruleProvider

address, name = sys.argv[1:]
client, ready, changed = Client(address), threading.Event(), threading.Event()
api.set_provider_and_wait(StopruleProvider(client))
api.add_handler(ProviderEvent.PROVIDER_READY, lambda _: ready.set())
api.add_handler(ProviderEvent.PROVIDER_CONFIGURATION_CHANGED, lambda _: changed.set())
assert ready.wait(30)
time.sleep(0.2)  # The thread that ran the handler becomes idle.
if worker := os.fork():
    assert os.waitpid(worker, 0)[1] == 0
else:
    api.get_client().get_string_value(name, "", EvaluationContext("ann"))
    client.experiment(name).cancel()
    api.get_client().get_string_value(name, "", EvaluationContext("bob"))
    assert changed.wait(10)
"""


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


@pytest.fixture(params=[timedelta(hours=1), None], ids=["local", "remote"])
def settings(request, leased):
    return leased | {"lease": request.param, "weights": {"a": 0, "b": 1}}


@pytest.fixture
def provide(switch, monkeypatch):
    monkeypatch.setattr(chores, "LOOK_PAUSE", 0.05)
    monkeypatch.setattr(chores, "CHECK_SECONDS", 0.5)
    clients = []

    def provide(timeout=30, **options):
        clients.append(Client(switch.address, timeout=timeout))
        api.set_provider_and_wait(StopruleProvider(clients[-1], **options))
        return api.get_client()

    yield provide
    switch.down = False
    api.shutdown()
    for client in clients:
        client.close()


def test_an_outage_is_told_blocks_nobody_and_loses_no_event(provide, switch, client, name, settings):
    experiment, flags, told = client.create(name, **settings), provide(timeout=10**6), []
    assert flags.get_string_value(name, "default", ANN) == "b"
    for event in ProviderEvent.PROVIDER_READY, ProviderEvent.PROVIDER_STALE, ProviderEvent.PROVIDER_ERROR:
        api.add_handler(event, lambda _, event=event: told.append(event.value))
    switch.down = True
    flags.track(name, ANN)  # If any of these waited for the server, the test would never end.
    status, arm = ("STALE", "b") if settings["lease"] else ("ERROR", "default")
    eventually(lambda: flags.get_provider_status().value == status)
    assert flags.get_string_value(name, "default", ANN) == arm
    assert flags.get_string_details("another", "default", ANN).error_code == "GENERAL"
    assert flags.get_boolean_details("another", True, ANN).error_code == "GENERAL"
    switch.down = False
    eventually(lambda: len(told) == 3 and experiment.status().observations)
    assert told == ["PROVIDER_READY", f"PROVIDER_{status}", "PROVIDER_READY"]
    assert flags.get_string_value(name, "default", ANN) == "b"


def test_an_event_counts_by_when_it_happened_and_not_when_it_arrived(provide, switch, client, name, settings):
    experiment = client.create(name, **settings | {"window": timedelta(seconds=2), "grace": timedelta(hours=1)})
    flags = provide()
    for user in BOB, ANN:
        flags.get_string_value(name, "default", user)
    switch.down = True
    flags.track(name, ANN)
    time.sleep(2.1)
    flags.track(name, BOB)
    switch.down = False
    api.shutdown()
    status = experiment.status()
    assert (status.observations, status.late) == (1, 1)


def test_an_event_whose_replies_are_lost_is_summed_once(provide, switch, client, name, settings, caplog):
    sums = {"reward": Bounded(0, 100), "combine": "sum", "max_pulls": 1, "window": timedelta(seconds=3)}
    experiment, flags = client.create(name, **settings | sums), provide(timeout=1)
    experiment.update(hold_expiry=True)
    flags.get_string_value(name, "default", ANN)
    flags.track(name, ANN, TrackingEventDetails(value=3))
    eventually(lambda: experiment.status().observations)
    switch.deaf = True
    flags.track(name, ANN, TrackingEventDetails(value=4))
    eventually(lambda: "events wait in the queue" in caplog.text)
    switch.deaf = False
    api.shutdown()
    experiment.update(hold_expiry=False)
    assert [arm.mean for arm in experiment.wait().certificate.counts if arm.count] == [7]


def test_a_store_that_hangs_and_fails_delays_no_caller_and_loses_no_event(provide, client, name, leased):
    class Store(dict):
        hanging = None

        def get(self, key):
            if self.hanging and self.hanging.wait():
                raise ConnectionError
            return super().get(key)

    experiment, flags = client.create(name, **leased), provide(store=(store := Store()))
    flags.get_string_value(name, "default", ANN)
    store.hanging = threading.Event()
    flags.track(name, ANN)
    store.hanging.set()
    api.shutdown()
    assert experiment.status().observations == 1


def test_events_that_cannot_be_kept_or_sent_are_logged(provide, switch, name, caplog, monkeypatch):
    monkeypatch.setattr(event_queue, "DEFAULT_QUEUE", 2)
    flags, switch.down = provide(timeout=0.5), True
    for _ in range(3):
        flags.track(name, ANN)
    assert "is full" in caplog.text
    api.shutdown()
    assert "2 tracked events were dropped unsent" in caplog.text


def test_it_may_be_set_before_a_fork_and_the_exit_sends_its_events(client, server, name, settings):
    experiment = client.create(name, **settings)
    run_python("-c", EXITING, server.address, name)
    assert experiment.status().observations == 2


def test_handlers_that_were_added_before_a_fork_run_in_the_child(client, server, name, leased):
    experiment = client.create(name, **leased | {"lease": None})
    run_python("-c", HANDLING, server.address, name)
    assert experiment.status().result.outcome == "cancelled"
