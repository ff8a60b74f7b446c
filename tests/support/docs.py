"""Running the code of a page or an example as its reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stoprule.client.transport.connection import DEFAULT_ADDRESS

ROOT = Path(__file__).parents[2]
HTTP_ADDRESS = "127.0.0.1:9464"
SEEDING = """
import functools, random, stoprule.client
random.seed(1)
stoprule.client.Client.create = functools.partialmethod(stoprule.client.Client.create, seed=1)
"""


def code_blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def command_lines(page):
    """What follows `stoprule` in each of the page's shell commands."""
    script = "".join(code_blocks(page, "bash")).replace("\\\n", "")
    return re.findall(r"^stoprule (.*)", script, re.MULTILINE)


def promised_lines(page):
    """What the page's Python says that it prints, in the comment after each `print`."""
    return re.findall(r"^ *print\(.*\)  # (.*)$", "\n".join(code_blocks(page)), re.MULTILINE)


def listed(page, heading=None, column=0):
    """The names in that column of the page's tables, or of those in one section."""
    text = (ROOT / page).read_text()
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    cells = (row.split("|")[1 + column] for row in text.splitlines() if row.startswith("|"))
    return set(re.findall(r"`([\w-]+)`", " ".join(cells)))


def run_python(*arguments, cwd=ROOT, **variables):
    """What it prints. It must succeed, with no warning."""
    command, environment = [sys.executable, *arguments], os.environ | variables
    run = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout


def run_page(page, server):
    """What the page's Python blocks print, run in order as one seeded program against `server`."""
    program = "\n".join(code_blocks(page))
    assert DEFAULT_ADDRESS in program, "it must name the address, so that the test can put its own server there"
    return run_python("-c", SEEDING + program.replace(DEFAULT_ADDRESS, server.address))


def run_curl(page, server):
    """Run the page's shell blocks that call `server`, and count their comments. Each must be in what is printed."""
    if not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    script = "".join(block for block in code_blocks(page, "bash") if re.search("^(call|curl)", block, re.MULTILINE))
    command = ["bash", "-euc", script.replace(HTTP_ADDRESS, server.http_address)]
    run = subprocess.run(command, env=os.environ | {"no_proxy": "*"}, capture_output=True, text=True, timeout=120)
    promised = re.findall(r"  # (.*)", script)
    assert (run.returncode, run.stderr, [text for text in promised if text not in run.stdout]) == (0, "", [])
    return len(promised)
