import shlex
from contextlib import ExitStack

import pytest

from tests.cli.running import Cli
from tests.support.docs import code_blocks, promised_lines, run_python
from tests.support.servers import ServerProcess

PAGE = "docs/tutorial.md"


@pytest.mark.faults
def test_the_tutorial_leads_to_the_decision_that_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.py").write_text("\n".join(code_blocks(PAGE)))
    stoprule, printed = Cli(None), {}
    with ExitStack() as stack:
        for line in "".join(code_blocks(PAGE, "bash")).replace("\\\n", "").splitlines():
            match shlex.split(line):
                case ["python", program]:
                    assert run_python(program, cwd=tmp_path).splitlines() == promised_lines(PAGE)
                case ["stoprule", "serve", "--db", db]:
                    stoprule = Cli(stack.enter_context(ServerProcess(tmp_path, db=db)).address)
                case words:
                    printed[words[1]] = stoprule("", *words[1:]).stdout
        rollout = stoprule.json("show checkout")["rollout"]
    [decision] = code_blocks(PAGE, "text")
    assert decision in printed["show"]
    assert "stoprule rollout checkout express --holdout 0.1" in printed["show"]
    assert "The duration is set by" in printed["plan"]
    assert printed["verify"].startswith("Verified")
    assert rollout["arm"] == "express"
