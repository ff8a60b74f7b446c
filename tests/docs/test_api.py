"""The API reference tells the truth."""

import os
import shutil
import subprocess

import pytest

from stoprule.v1 import pulls_pb2, service_pb2
from tests.server.driving import Driver
from tests.support.docs import ROOT, code_blocks

PAGE = (ROOT / "docs" / "api.md").read_text()


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_the_grpcurl_example_drives_an_experiment_to_its_result(own_server):
    [example] = (block for block in code_blocks("docs/api.md", "bash") if "grpcurl" in block)
    environment = os.environ | {"STOPRULE_LISTEN": own_server.address}
    run = subprocess.run(["bash", "-euc", example], env=environment, capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
    assert '"outcome": "OUTCOME_ARM"' in run.stdout
    assert Driver(own_server, "checkout").status().result.arm == "new"


def test_every_call_fate_and_wait_is_listed():
    methods = service_pb2.DESCRIPTOR.services_by_name["ExperimentService"].methods_by_name
    names = [*methods, *pulls_pb2.Fate.keys()[1:], *pulls_pb2.WaitReason.keys()[1:]]
    assert [name for name in names if f"`{name}`" not in PAGE] == []
