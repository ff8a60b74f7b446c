"""The manual's hashes, by which others check their own assigners."""

import re

from stoprule.wire.types.lease import assign, bucket, enters
from tests.support.docs import ROOT

PAGE = "docs/local-assignment.md"


def test_the_hash_gives_the_published_vectors():
    text = (ROOT / PAGE).read_text()
    [(salt, bounds)] = re.findall(r"the salt `(\w+)` and the bounds\s`([\d, ]+)`", text)
    bounds = [int(bound) for bound in bounds.split(",")]
    vectors = re.findall(r"^\| `(.+)` \| `(\w{8})` \| (\d+) \| (\d) \|$", text, re.MULTILINE)
    assert len(vectors) == 5
    for unit, start, number, arm in vectors:
        assert bucket(salt, unit) == int(start, 16) == int(number)
        assert assign(salt, unit, bounds) == int(arm)


def test_the_traffic_hash_gives_the_published_vectors():
    text = (ROOT / PAGE).read_text()
    [(salt, bound)] = re.findall(r"the salt `(\w+)` and the bound\s`(\d+)`", text)
    vectors = re.findall(r"^\| `(.+)` \| `(\w{8})` \| (\d+) \| (yes|no) \|$", text, re.MULTILINE)
    assert len(vectors) == 5
    for unit, start, number, verdict in vectors:
        assert bucket(f"traffic:{salt}", unit) == int(start, 16) == int(number)
        assert enters(salt, unit, int(bound)) == (verdict == "yes")
