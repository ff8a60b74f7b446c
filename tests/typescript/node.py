"""Running Node and its tools."""

import os
import subprocess

from tests.support.docs import ROOT

PACKAGE = ROOT / "client" / "typescript"


def run(*command, cwd, **variables):
    """What it prints. It must succeed."""
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
