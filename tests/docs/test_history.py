"""The page on history tells the truth."""

from stoprule.client import Action
from tests.support.docs import ROOT, promised_lines, run_page

PAGE = "docs/history.md"


def test_it_prints_what_its_comments_say(server, client):
    assert run_page(PAGE, server).splitlines() == promised_lines(PAGE)
    client.delete("banner")


def test_it_lists_every_action():
    assert [action for action in Action if f"`{action}`" not in (ROOT / PAGE).read_text()] == []
