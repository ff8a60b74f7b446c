"""Getting to an experiment in headless Chromium: signing in, searching, the tabs, and refreshing."""

import pytest

from stoprule.client import BeatsControl, Binary, Client
from stoprule.server.runtime.writer import Writer
from stoprule.wire.types.failures import UnavailableError
from tests.server.http.page.test_browser import PHONE, address
from tests.support.embedded import Clock, serving_in_a_thread
from tests.support.servers import eventually

pytestmark = pytest.mark.faults

USUAL = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.01), "reward": Binary()}
LOPSIDED = {"weights": {"old": 1, "new": 1}, "sums": {"old": (5_000, 500), "new": (4_000, 400)}}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def server(tmp_path, clock):
    with serving_in_a_thread(tmp_path / "store.db", clock) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


def test_the_tab_agrees_with_the_rows_and_names_the_gravest_problem_first(page, client, clock):
    client.create("lopsided", **USUAL).report_aggregate("all", **LOPSIDED)
    ended = client.create("ended", **USUAL, max_pulls=9_000)
    ended.report_aggregate("all", **LOPSIDED)
    assert ended.status().result.certificate.warnings
    client.create("idle", **USUAL)
    page.open("/?state=attention")
    assert page.each(".experiments a.name") == ["lopsided"]
    clock.seconds_ahead = 3 * 86_400
    page.refresh()
    assert (page.each(".experiments a.name"), page.text("[aria-current]")) == (
        ["lopsided", "idle"],
        "Needs attention 2",
    )
    page.open("/", PHONE)
    assert page.each(".experiments li", "node.querySelector('.concern')?.textContent") == [
        "Warning: no traffic",
        None,
        "Critical: sample ratio mismatch",
    ]
    assert page.fits()


def test_a_search_finds_what_a_person_means(page, client):
    client.create("Checkout-button_2", **USUAL, labels={"team": "Mobile"})
    client.create("checkout-page", **USUAL, labels={"team": "mobile-web"})
    for field, words in (("label", "team=mobile"), ("q", "checkout button"), ("q", "BUTTON mobile")):
        page.open("/?state=finished")
        page.submit(field, words)
        assert page.each(".experiments a.name") == ["Checkout-button_2"]
    page.follow(".tabs a:last-child")
    assert page.text(".empty") == "Nothing in this tab matches Show the 1 experiment found in other tabs"


def test_refreshing_goes_on_after_back_and_keeps_the_focus(page, client):
    for name in ("first", "second"):
        client.create(name, **USUAL, labels={"team": "shop"})
    page.open("/")
    page.submit("q", "first")
    page.browser.back()
    eventually(lambda: len(page.each(".experiments li")) == 2)
    page.run("document.querySelector('.experiments li:last-child .labels a').focus()")
    client.create("third", **USUAL, labels={"team": "shop"})
    eventually(lambda: page.each(".experiments a.name") == ["third", "second", "first"])
    assert page.run("return document.activeElement.closest('li').querySelector('.name').textContent") == "first"
    page.browser.find_element("name", "q").send_keys("half a wo")
    client.delete("third")
    assert (page.refresh(), page.each(".experiments a.name")) == ("", ["second", "first"])
    assert page.run("return document.activeElement.value") == "half a wo"


def test_a_page_that_is_out_of_date_says_why(page, monkeypatch):
    async def fail(*_):
        raise UnavailableError("the store is away")

    page.open("/")
    page.run("getSelection().selectAllChildren(document.querySelector('h1'))")
    assert page.refresh().endswith("as you have selected text.")
    page.run("getSelection().removeAllRanges()")
    with monkeypatch.context() as broken:
        broken.setattr(Writer, "read", fail)
        assert page.refresh().endswith("as the server cannot reach its store.")
    page.browser.set_network_conditions(offline=True, latency=0, throughput=0)
    try:
        assert page.refresh().endswith("as the server does not answer.")
    finally:
        page.browser.delete_network_conditions()
    assert page.text("h1") == "Experiments"
    eventually(lambda: not page.refresh())


def test_signing_in_and_out(page, tmp_path, tokens):
    with serving_in_a_thread(tmp_path / "guarded.db", tokens=tokens) as page.server:
        page.open(address("other-team"), PHONE)
        assert (page.text("h1, [role=alert]"), page.fits()) == ("Sign in", True)
        page.submit("token", "token-for-tests-wrong")
        assert page.text("[role=alert]") == "This server does not know that token."
        page.submit("token", "token-for-tests-shop")
        assert (page.refresh(), "only for experiments that start with 'shop_é/'" in page.text("main")) == ("", True)
        page.follow("main a")
        assert page.text("h1") == "Experiments"
        page.submit("out", "")
        assert page.text("h1, [role=alert]") == "Sign in"
        page.submit("token", "token-for-tests-read")
        page.browser.delete_all_cookies()
        assert "as you are signed out" in page.refresh()
