"""The Python of each guide is one program, which prints what its comments say."""

import re

import pytest

from tests.cli.running import Cli
from tests.support.docs import ROOT, SEEDING, code_blocks, command_lines, promised_lines, run_page, run_python

pytestmark = pytest.mark.faults

GUIDES = "deciding", "integration", "local-assignment", "metrics", "targeting"


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in GUIDES)])
def test_a_page_prints_what_its_comments_say(page, own_server):
    assert run_page(page, own_server).splitlines() == promised_lines(page) != []


@pytest.mark.parametrize("page", ["docs/notebook.md", "docs/segments.md"])
def test_a_page_that_needs_no_server_prints_what_its_comments_say(page):
    assert run_python("-c", SEEDING + "\n".join(code_blocks(page))).splitlines() == promised_lines(page) != []


def test_the_guide_to_several_arms_prints_what_it_says_and_quotes_the_claim(own_server):
    page = "docs/several-arms.md"
    assert run_page(page, own_server).splitlines() == promised_lines(page)
    [claim] = re.findall(r'The claim is: "(.*?)"', (ROOT / page).read_text().replace("\n", " "))
    assert Cli(own_server.address).json("show good-models")["result"]["certificate"]["claim"].startswith(claim)
    [plan] = command_lines(page)
    assert Cli(None)(plan, "--runs", 3).stdout.startswith("Which arms have ")


def test_the_plan_for_segments_names_the_one_that_sets_the_duration():
    [plan] = command_lines("docs/segments.md")
    assert Cli("").json(plan)["notes"][0] == "The duration is set by the main reward where 'device' is 'mobile'."
