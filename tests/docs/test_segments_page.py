"""The page on segments tells the truth."""

import re

import pytest

from tests.cli.running import Cli
from tests.support.docs import SEEDING, code_blocks, command_lines, run_python

PAGE = "docs/segments.md"


@pytest.mark.faults
def test_it_prints_what_its_comments_say():
    program = "\n".join(code_blocks(PAGE))
    assert run_python("-c", SEEDING + program).splitlines() == re.findall(
        r"^print\(.*\)  # (.*)$", program, re.MULTILINE
    )


@pytest.mark.faults
def test_its_plan_names_the_segment_that_sets_the_duration():
    [plan] = command_lines(PAGE)
    assert Cli("").json(plan)["notes"][0] == "The duration is set by the main reward where 'device' is 'mobile'."
