from pathlib import Path

import pytest

from stoprule.client.transport.connection import DEFAULT_ADDRESS
from tests.cli.running import Cli
from tests.support.docs import code_blocks, run_python

PAGE = "docs/tutorial.md"


@pytest.mark.faults
def test_the_tutorial_leads_to_the_decision_that_it_shows(own_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("checkout.toml").write_text(*code_blocks(PAGE, "toml"))
    [shop], [decision], printed = code_blocks(PAGE), code_blocks(PAGE, "text"), {}
    for line in "".join(code_blocks(PAGE, "bash")).replace("\\\n", "").splitlines():
        if line == "python shop.py":
            run_python("-c", shop.replace(DEFAULT_ADDRESS, own_server.address))
        else:
            command = line.removeprefix("stoprule ")
            printed.setdefault(command.split()[0], []).append(Cli(own_server.address)(command).stdout)
    decided, rolled_out = printed["show"]
    assert decision in decided
    assert "stoprule rollout checkout express --holdout 0.1" in decided
    assert "The duration is set by" in printed["plan"][0]
    assert "free of the winner's bias" in rolled_out
