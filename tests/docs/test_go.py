"""The manual's recipe for Go, built with Debian's packages."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from stoprule.client.transport.connection import DEFAULT_ADDRESS
from tests.support.docs import ROOT, code_blocks
from tests.support.embedded import SETTINGS

PAGE = "docs/api.md"
LIBRARIES = Path("/usr/share/gocode")
PARTS = "google.golang.org/grpc", "github.com/golang/protobuf/proto/registry.go"  # The second is new in 1.4.
TOOLS = ("go", "protoc", "protoc-gen-go", "protoc-gen-go-grpc")


@pytest.mark.faults
@pytest.mark.skipif(
    not (all(map(shutil.which, TOOLS)) and all((LIBRARIES / "src" / part).exists() for part in PARTS)),
    reason="Debian's packages for gRPC in Go are not all installed; .ci/run lists them",
)
def test_generated_stubs_take_a_pull_and_report_it(tmp_path, server, client, name):
    experiment = client.create(name, **SETTINGS)
    (module := tmp_path / "src" / "example.com" / "shop").mkdir(parents=True)
    [generate] = (block for block in code_blocks(PAGE, "bash") if "protoc" in block)
    program = (ROOT / "examples" / "go" / "main.go").read_text()
    (module / "main.go").write_text(program.replace(DEFAULT_ADDRESS, server.address).replace('"signup"', f'"{name}"'))
    variables = {"STOPRULE": str(ROOT), "GO111MODULE": "off", "GOPATH": f"{tmp_path}:{LIBRARIES}", "CGO_ENABLED": "0"}
    command = ["bash", "-euc", f"{generate} go run ."]
    run = subprocess.run(command, cwd=module, env=os.environ | variables, capture_output=True, text=True, timeout=280)
    assert (run.returncode, run.stdout) == (0, f"{experiment.next('ann').arm} FATE_ACCEPTED\n"), run.stderr
    assert experiment.status().observations == 1
