import os
import runpy
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from benchmarks import canary as canary_benchmark
from tests.cli.running import Cli

FOLDER = Path(__file__).parents[2] / "examples" / "canary"


@pytest.mark.faults
@pytest.mark.parametrize(
    ("flag", "code", "decision"),
    [("--slowdown=0.9", 0, "PROMOTE"), ("--slowdown=1.5", 3, "ROLL BACK"), ("--errors=0.05", 3, "ROLL BACK")],
)
def test_the_gate_passes_only_a_healthy_canary(server, client, name, monkeypatch, flag, code, decision):
    monkeypatch.setenv("STOPRULE_ADDRESS", server.address)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(sys, "argv", ["traffic.py", name, flag])
    Cli(server.address)(f"create {name} --seed 1 --file", FOLDER / "canary.toml")
    runpy.run_path(str(FOLDER / "traffic.py"), run_name="__main__")
    gate = subprocess.run([FOLDER / "gate.sh", name], capture_output=True, text=True, timeout=120)
    assert (gate.returncode, gate.stderr) == (code, "")
    assert gate.stdout.splitlines()[-1].startswith(decision)
    stable, canary = client.experiment(name).status().arms
    assert stable.count == 9 * canary.count
    assert canary.count * canary_benchmark.INTERVAL < timedelta(minutes=10)


def test_the_audit_runs_the_settings_of_the_example(server, client, name):
    Cli(server.address)(f"create {name} --file", FOLDER / "canary.toml")
    settings = client.experiment(name).status().settings
    assert {key: getattr(settings, key) for key in canary_benchmark.SETTINGS} == canary_benchmark.SETTINGS


def test_bursts_of_errors_roll_back_no_equal_release_and_it_passes_in_minutes():
    ends = [canary_benchmark.gate(canary_benchmark.BURSTS, rng) for rng in np.random.default_rng(0).spawn(12)]
    assert {end.outcome for end in ends} == {"arm"}
    assert max(end.minutes for end in ends) < 10
