import json
import subprocess
import sys
from pathlib import Path

import pytest

from stoprule.client import Client


def test_a_forked_worker_works_or_is_told_what_to_do(server, name, settings):
    with Client(server.address) as client:
        client.create(name, **settings)
    command = [sys.executable, Path(__file__).with_name("forking.py"), server.address, name]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    outcomes = dict(map(json.loads, run.stdout.splitlines()))
    assert outcomes["unused"] == outcomes["unused async"] == outcomes["new"] == "worked"
    assert "make a new client in each worker" in outcomes["used"]
    assert "'spawn'" in outcomes["used async"]
    assert "'spawn'" in outcomes["new after async"]
    assert outcomes["parent"] == 4


CLOSING = """
import os, signal, sys
from stoprule.client import Client

def call():
    signal.alarm(30)
    with Client(sys.argv[1]) as client:
        client.experiment(sys.argv[2])

for _ in range(150):
    call()
    if not (worker := os.fork()):
        call()
        os._exit(0)
    assert os.waitpid(worker, 0)[1] == 0
"""


@pytest.mark.faults
def test_a_fork_just_after_the_last_client_closes_does_not_hang(server, name, settings):
    """It is a race, which is lost most often on a busy machine."""
    with Client(server.address) as client:
        client.create(name, **settings)
    programs = [subprocess.Popen([sys.executable, "-c", CLOSING, server.address, name]) for _ in range(4)]
    assert [program.wait(200) for program in programs] == [0] * 4
