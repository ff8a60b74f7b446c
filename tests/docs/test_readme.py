import pytest

from tests.support.docs import code_blocks, run_page

pytestmark = pytest.mark.faults


def test_the_python_example_prints_what_its_comment_says(own_server):
    claim = run_page("README.md", own_server).strip()
    assert "'bold'" in claim
    assert f"# {claim}" in code_blocks("README.md")[0]
