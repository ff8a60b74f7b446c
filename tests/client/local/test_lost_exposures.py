"""A unit whose exposure died with its worker is left out, whatever it does next, and its rewards are counted."""

import json
import signal
import subprocess
import sys

import pytest

from stoprule.client import Assignment
from stoprule.client.local import assignment

DOOMED = """
import json, os, signal, sys
from stoprule.client import Client

local = Client(sys.argv[1]).experiment(sys.argv[2]).local(store=(store := {}))
local.assign("sent")
local.flush()
local.assign("buyer"), local.assign("browser")
print(json.dumps(store), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def overdue(monkeypatch):
    monkeypatch.setattr(assignment, "OVERDUE_SECONDS", 0)


@pytest.fixture
def unhurried(monkeypatch):
    """Assigners send only when they are flushed."""
    monkeypatch.setattr(assignment, "LONGEST_SEND_PAUSE", 300)


def warnings_of(experiment):
    return [warning.code for warning in experiment.status().warning_details]


@pytest.mark.faults
def test_a_killed_worker_s_units_keep_their_arms_and_none_enrols_by_coming_back(client, server, name, leased, overdue):
    experiment = client.create(name, **leased, weights={"a": 0, "b": 1})
    run = subprocess.run([sys.executable, "-c", DOOMED, server.address, name], capture_output=True, timeout=120)
    assert run.returncode == -signal.SIGKILL
    local = experiment.local(store=json.loads(run.stdout), fallback="a")
    assert [local.assign(unit) for unit in ("buyer", "browser")] == [Assignment("b", enrolled=True)] * 2
    for unit in "sent", "buyer", "stranger":
        local.report(unit, 1)
    local.close()
    status = experiment.status()
    assert (status.pulls, status.observations, status.unexposed) == (1, 1, 1)
    assert "lost_exposures" in warnings_of(experiment)
    assert "exposures have not arrived: 1" in " ".join(experiment.cancel().result.certificate.warnings)


@pytest.mark.parametrize(("seconds", "counted"), [(0, 1), (300, 0)], ids=["overdue", "recent"])
def test_an_exposure_that_is_only_slow_leaves_no_warning(
    client, name, leased, unhurried, monkeypatch, seconds, counted
):
    monkeypatch.setattr(assignment, "OVERDUE_SECONDS", seconds)
    experiment, store = client.create(name, **leased), {}
    slow, other = experiment.local(store=store), experiment.local(store=store)
    slow.assign("ann")
    other.report("ann", 1)
    other.close()
    assert experiment.status().unexposed == counted
    slow.close()
    status = experiment.status()
    assert (status.observations, status.unexposed, "lost_exposures" in warnings_of(experiment)) == (1, 0, False)
