"""Each of these pages is one program, which prints what its comments say."""

import pytest

from tests.support.docs import promised_lines, run_page

pytestmark = pytest.mark.faults

GUIDES = "integration", "local-assignment", "openfeature", "steering", "targeting"


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in GUIDES)])
def test_a_page_prints_what_its_comments_say(page, own_server):
    promised = promised_lines(page)
    assert promised
    assert [line for line in run_page(page, own_server).splitlines() if line in promised] == promised
