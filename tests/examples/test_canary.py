import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.running import Cli

FOLDER = Path(__file__).parents[2] / "examples" / "canary"

pytestmark = pytest.mark.faults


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
    assert canary.share <= 0.1 + 1e-12
    assert canary.count < 0.13 * (stable.count + canary.count)
