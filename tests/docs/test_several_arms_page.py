"""The guide to several arms tells the truth."""

import re

import pytest

from tests.cli.running import Cli
from tests.support.docs import ROOT, code_blocks, command_lines, run_page

PAGE = "docs/several-arms.md"


@pytest.mark.faults
def test_it_prints_what_its_comments_say_and_quotes_the_claim(server, client):
    promised = re.findall(r"^print\(.*\)  # (.*)$", "\n".join(code_blocks(PAGE)), re.MULTILINE)
    assert run_page(PAGE, server).splitlines() == promised
    [claim] = re.findall(r'The claim is: "(.*?)"', (ROOT / PAGE).read_text())
    assert client.experiment("good-models").status().result.certificate.claim.startswith(claim)
    for name in ("good-models", "top-models", "on-a-budget"):
        client.delete(name)


def test_its_commands_ask_for_several_arms():
    questions = [Cli(None)(command, "--runs", 3).stdout.split(" have ")[0] for command in command_lines(PAGE)]
    assert questions == ["Which arms", "Which 2 arms"]
