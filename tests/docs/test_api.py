"""The API reference tells the truth."""

import json
import shutil
import subprocess

import pytest

from stoprule.client.transport.connection import DEFAULT_ADDRESS
from stoprule.v1 import planner_pb2, pulls_pb2, service_pb2
from tests.support.docs import ROOT, code_blocks, listed, run_curl
from tests.support.embedded import SETTINGS
from tests.support.servers import ServerProcess

PAGE = "docs/api.md"


def test_the_curl_commands_print_what_their_comments_say(tmp_path):
    with ServerProcess(tmp_path, "--http-api") as server:
        assert run_curl(PAGE, server) == 5


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_grpcurl_reads_an_experiment_by_reflection(server, client, name):
    experiment = client.create(name, **SETTINGS)
    [example] = (block for block in code_blocks(PAGE, "bash") if "grpcurl" in block)
    command = example.replace(DEFAULT_ADDRESS, server.address).replace('"signup"', f'"{name}"')
    run = subprocess.run(["bash", "-euc", command], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
    assert json.loads(run.stdout)["experiment"]["uid"] == experiment.uid


def test_every_call_and_fate_is_listed():
    services = [service for file in (service_pb2, planner_pb2) for service in file.DESCRIPTOR.services_by_name.values()]
    methods = {name for service in services for name in service.methods_by_name}
    assert listed(PAGE, "Calls", column=1) | {"JoinCalls"} == methods
    assert "`JoinCalls`" in (ROOT / PAGE).read_text()
    assert listed(PAGE, "Fates of a reward") == set(pulls_pb2.Fate.keys()[1:])
