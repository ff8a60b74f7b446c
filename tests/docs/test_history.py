"""The page on history tells the truth."""

import re

from stoprule.client import Action
from tests.support.docs import ROOT, code_blocks, run_page

PAGE = "docs/history.md"


def test_it_prints_what_its_comments_say(server, client):
    promised = re.findall(r"^ *print\(.*\)  # (.*)$", "\n".join(code_blocks(PAGE)), re.MULTILINE)
    assert run_page(PAGE, server).splitlines() == promised
    client.delete("banner")


def test_it_lists_every_action():
    assert [action for action in Action if f"`{action}`" not in (ROOT / PAGE).read_text()] == []
