"""Local assignment through outages, lost replies, full queues and forks."""

import json
import subprocess
import sys
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from stoprule.client import Assignment, Bounded, Client, Deliveries, UnavailableError
from tests.support.servers import eventually

pytestmark = pytest.mark.faults


@pytest.fixture
def impatient(connect, switch):
    return connect(switch.address, timeout=1)


def test_through_a_crash_it_serves_then_falls_back_then_recovers(connect, own_server, name, leased):
    settings = leased | {"lease": timedelta(seconds=1.5), "weights": {"a": 1, "b": 0}}
    experiment = connect(own_server.address).create(name, **settings)
    local, units = experiment.local(fallback="b"), count()
    own_server.kill()
    assert local.assign("early") == Assignment("a", enrolled=True, is_new=True)
    eventually(lambda: not local.assign(next(units)).enrolled)
    assert (local.assign("early").arm, local.assign("late")) == ("a", Assignment("b"))
    assert local.report("early", 1)
    assert local.report("late", 1)

    own_server.start()
    eventually(lambda: local.assign(next(units)).enrolled)
    assert local.assign("late") == Assignment("b")
    enrolled = 1 + sum(local.assign(unit).enrolled for unit in range(next(units)))
    eventually(lambda: local.deliveries == Deliveries(sent=enrolled + 1))
    status = experiment.status()
    assert (status.pulls, status.observations) == (enrolled, 1)


def test_the_lease_is_renewed_in_the_background(client, name, leased):
    experiment = client.create(name, **leased | {"lease": timedelta(seconds=0.4)}, weights={"a": 1, "b": 0})
    local, units = experiment.local(fallback="a"), count()
    experiment.update(weights={"a": 0, "b": 1})
    assert eventually(lambda: local.assign(next(units)).arm == "b")


def test_starting_while_the_server_is_down_says_so(impatient, switch, name, leased):
    experiment = impatient.create(name, **leased)
    switch.down = True
    with pytest.raises(UnavailableError, match=f"{switch.address} was unavailable"):
        experiment.local()


def test_a_batch_that_failed_is_summed_once(impatient, switch, client, name, leased):
    sums = {"reward": Bounded(0, 100), "combine": "sum", "max_pulls": 1, "window": timedelta(seconds=1)}
    experiment = client.create(name, **leased | sums)
    experiment.update(hold_expiry=True)
    local = impatient.experiment(name).local()
    local.assign("ann")
    local.flush()
    switch.deaf = True
    local.report("ann", 3, event_time=experiment.status().create_time)
    local.report("ann", 4, event_time=experiment.status().create_time)
    with pytest.raises(UnavailableError):
        local.flush()
    assert (experiment.status().observations, local.deliveries.queued) == (1, 2)
    switch.deaf = False
    local.close()
    experiment.update(hold_expiry=False)
    assert [arm.mean for arm in experiment.wait().certificate.counts if arm.count] == [7]
    assert local.deliveries == Deliveries(sent=3)


def test_a_filling_queue_turns_units_away_before_it_drops_a_reward(client, connect, switch, name, leased, caplog):
    experiment = client.create(name, **leased)
    local = connect(switch.address).experiment(name).local(max_queue=20)
    switch.down = True
    assert [local.assign(unit).enrolled for unit in range(30)] == [True] * 10 + [False] * 20
    assert all(local.report(unit, 1) for unit in reversed(range(30)))
    assert "half full" in caplog.text
    assert "dropped and" not in caplog.text
    assert [local.report(0, 1), local.report(1, 1)] == [False, False]
    assert caplog.text.count("dropped and") == 1

    switch.down = False
    local.flush()
    assert local.deliveries == Deliveries(sent=20, turned_away=20, dropped_rewards=2)
    status = experiment.status()
    assert (status.pulls, status.observations) == (10, 10)
    assert [local.assign(unit).enrolled for unit in (29, 30)] == [False, True]
    local.close()


def test_closing_in_an_outage_counts_what_is_lost(impatient, switch, name, leased, caplog):
    local = impatient.create(name, **leased).local()
    switch.down = True
    local.assign("ann")
    local.assign("bob")
    local.report("ann", 1)
    local.close()
    assert local.deliveries == Deliveries(dropped_exposures=2, dropped_rewards=1)
    assert "dropped unsent" in caplog.text


def test_forked_workers_assign_or_are_told_what_to_do_and_exit_sends_the_queue(server, name, leased):
    with Client(server.address) as client:
        experiment = client.create(name, **leased)
        command = [sys.executable, Path(__file__).with_name("forking_local.py"), server.address, name]
        run = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert run.returncode == 0, run.stderr
        outcomes = dict(map(json.loads, run.stdout.splitlines()))
        assert outcomes["unused"] == outcomes["unused async"] == outcomes["new"] == ["worked"] * 4
        for stage in "used", "new while open", "used async":
            assert ["in each worker" in outcome for outcome in outcomes[stage]] == [True] * 4
        status = experiment.status()
        assert (status.pulls, status.observations, status.duplicates) == (13, 1, 0)
