"""What a visitor who may not read the pages is told."""

import base64
import re
from html import unescape

import pytest

from tests.support.embedded import SETTINGS, fetch
from tests.support.servers import ServerProcess

PAGE = "/experiment?name=%22%3E%3Cb%3E"
BROWSERS = {"Sec-Fetch-Mode": "navigate"}, {"Accept": "text/html,*/*"}
"""Over plain HTTP beyond loopback, a browser does not send the first."""


def login(who):
    return {"Authorization": "Basic " + base64.b64encode(f":token-for-tests-{who}".encode()).decode()} if who else {}


async def test_a_person_gets_plain_words_and_a_link_that_asks_again(api):
    await api.admin.create('"><b>', **SETTINGS)
    cases = (None, 401, "Log in to see"), ("old", 401, "does not know your token"), ("report", 403, "cannot read")
    for browser in BROWSERS:
        for who, code, words in cases:
            status, text, _ = await fetch(api, PAGE, headers=browser | login(who))
            assert (status, words in text, "header" in text, "<b>" in text) == (code, True, False, False)
            again = "/experiment" + unescape(re.findall('<a href="(.*?)"', text)[0])
            status, _, headers = await fetch(api, again, headers=browser | login(who))
            assert (status, headers["WWW-Authenticate"].split()[0]) == (401, "Basic")
            assert (await fetch(api, again, headers=browser | login("read")))[0] == 200


async def test_a_pages_own_fetch_opens_no_login_box(api):
    for mode in ("cors", "no-cors", "same-origin"):
        status, text, headers = await fetch(api, "/", headers={"Sec-Fetch-Mode": mode} | login("old"))
        assert (status, headers["WWW-Authenticate"], "<" in text) == (401, "Bearer", False)


@pytest.mark.faults
def test_in_a_browser_the_link_leads_to_a_new_login(tmp_path, tokens, chromium):
    """The login in an address stands in for the box, which a test cannot type into."""
    with ServerProcess(tmp_path, "--tokens", tokens) as server:
        chromium.get(f"http://me:token-for-tests-report@{server.http_address}/")
        assert chromium.find_element("tag name", "h1").text == "Your token cannot read experiments"
        query = chromium.find_element("link text", "Log in with another token").get_dom_attribute("href")
        chromium.get(f"http://me:token-for-tests-read@{server.http_address}/{query}")
        assert chromium.find_elements("tag name", "main")
        chromium.get("about:blank")
        chromium.get_log("browser")
