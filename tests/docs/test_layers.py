"""The page on layers tells the truth."""

import re

from stoprule.client import Layer
from stoprule.wire.types.lease import LayerBounds, bucket
from tests.support.docs import ROOT, promised_lines, run_page

PAGE = "docs/layers.md"


def test_it_prints_what_its_comments_say(server, client):
    assert run_page(PAGE, server).splitlines() == promised_lines(PAGE)
    client.delete("pay-button")
    client.delete("address-form")


def test_the_hash_gives_the_published_vectors():
    text, bounds = (ROOT / PAGE).read_text(), Layer("checkout-page", 0.25, 0.75).bounds
    [(salt, low, high)] = re.findall(r"salt `(\S+)` and\sthe bounds `(\d+)` and `(\d+)`", text)
    assert bounds == LayerBounds(salt, int(low), int(high))
    vectors = re.findall(r"^\| `(.+)` \| `(\w{8})` \| (\d+) \| (yes|no) \|$", text, re.MULTILINE)
    assert len(vectors) == 6
    for unit, start, number, verdict in vectors:
        own = int(number)
        assert bucket(salt, unit) == int(start, 16) == own
        assert bounds.holds(unit) == (verdict == "yes")
        assert LayerBounds(salt, own, own + 1).holds(unit)
        assert not LayerBounds(salt, 0, own).holds(unit)
