"""The guide to notebooks tells the truth."""

import pytest

from tests.support.docs import code_blocks, promised_lines, run_python


@pytest.mark.faults
def test_it_prints_what_its_comments_say():
    program = "\n".join(code_blocks("docs/notebook.md"))
    assert run_python("-c", program).splitlines() == promised_lines("docs/notebook.md")
