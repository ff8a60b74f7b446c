"""The integration guide tells the truth."""

import re

import pytest

from stoprule.wire.types.lease import assign, bucket
from tests.support.docs import ROOT, code_blocks, run_page

PAGE = "docs/integration.md"

pytestmark = pytest.mark.faults


def test_the_guide_prints_what_its_comments_say(own_server):
    promised = re.findall(r"^print\(.*\)  # (.*)$", "\n".join(code_blocks(PAGE)), re.MULTILINE)
    assert len(promised) >= 6
    assert [line for line in run_page(PAGE, own_server).splitlines() if line in promised] == promised


def test_the_hash_gives_the_published_vectors():
    text = (ROOT / PAGE).read_text()
    [(salt, bounds)] = re.findall(r"the salt `(\w+)` and the bounds\s`([\d, ]+)`", text)
    bounds = [int(bound) for bound in bounds.split(",")]
    vectors = re.findall(r"^\| `(.+)` \| `(\w{8})` \| (\d+) \| (\d) \|$", text, re.MULTILINE)
    assert len(vectors) == 5
    for unit, start, number, arm in vectors:
        assert bucket(salt, unit) == int(start, 16) == int(number)
        assert assign(salt, unit, bounds) == int(arm)
