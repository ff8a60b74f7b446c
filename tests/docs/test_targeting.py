"""The page on targeting tells the truth."""

import re

from stoprule.wire.types.lease import bucket, enters
from tests.support.docs import ROOT, code_blocks, run_page

PAGE = "docs/targeting.md"


def test_it_prints_what_its_comments_say(server, client):
    promised = re.findall(r"^ *print\(.*\)  # (.*)$", "\n".join(code_blocks(PAGE)), re.MULTILINE)
    assert run_page(PAGE, server).splitlines() == promised
    client.delete("cart")
    client.delete("search")


def test_the_traffic_hash_gives_the_published_vectors():
    text = (ROOT / PAGE).read_text()
    [(salt, bound)] = re.findall(r"the salt `(\w+)` and the bound\s`(\d+)`", text)
    vectors = re.findall(r"^\| `(.+)` \| `(\w{8})` \| (\d+) \| (yes|no) \|$", text, re.MULTILINE)
    assert len(vectors) == 5
    for unit, start, number, verdict in vectors:
        assert bucket(f"traffic:{salt}", unit) == int(start, 16) == int(number)
        assert enters(salt, unit, int(bound)) == (verdict == "yes")
