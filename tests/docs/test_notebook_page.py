"""The guide to notebooks tells the truth."""

import re

from tests.support.docs import code_blocks, run_python


def test_it_prints_what_its_comments_say():
    program = "\n".join(code_blocks("docs/notebook.md"))
    assert run_python("-c", program).splitlines() == re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE)
