"""The commands in the canary's README end as their comments say."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import ROOT, code_blocks

pytestmark = pytest.mark.faults


def test_each_gate_gives_the_decision_and_the_exit_code_in_its_comment(own_server):
    [script] = code_blocks("examples/canary/README.md", "bash")
    promised = re.findall(r"# ([A-Z ]+), exit code (\d)", script)
    script = re.sub(r"# .*", '; echo "exit code $?"', script).replace(" create ", " create --seed 1 ")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        ["bash", "-c", f"{script}\nwait"],
        cwd=ROOT / "examples" / "canary",
        env=os.environ | {"PATH": path, "STOPRULE_ADDRESS": own_server.address},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert len(promised) == 3
    assert re.findall(r"^(PROMOTE|ROLL BACK)\b.*?^exit code (\d)", run.stdout, re.MULTILINE | re.DOTALL) == promised
