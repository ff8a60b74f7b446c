"""Signing in to the pages and out again, and what a visitor who may not read them is told."""

import aiohttp
import pytest

from tests.server.http.calling import post
from tests.support.embedded import SETTINGS, fetch

PAGE = "/experiment?name=%22%3E%3Cb%3E"
BROWSER = {"Accept": "text/html,*/*"}


async def submit(server, fields, headers=None):
    address, options = f"http://{server.http_address}{PAGE}", {"headers": headers, "allow_redirects": False}
    async with (
        aiohttp.ClientSession() as web,
        web.post(address, data=fields, **options) as reply,
    ):
        return reply, await reply.text()


async def test_the_form_leads_back_to_its_page_with_a_pass_that_opens_no_call(api):
    await api.admin.create('"><b>', **SETTINGS)
    status, text, headers = await fetch(api, PAGE, headers=BROWSER)
    assert (status, headers["WWW-Authenticate"], 'name="token"' in text, "<b>" in text) == (401, "Bearer", True, False)
    reply, _ = await submit(api, {"token": " token-for-tests-admin "}, {"X-Forwarded-Proto": "https"})
    assert (reply.status, reply.headers["Location"]) == (303, f".{PAGE}")
    cookie = reply.cookies["stoprule"]
    assert (cookie["httponly"], cookie["secure"], "token" in cookie.value) == (True, True, False)
    kept = {"Cookie": f"stoprule={cookie.value}"}
    assert (await fetch(api, PAGE, headers=kept))[0] == 200
    for headers in (kept, {"Authorization": f"Bearer {cookie.value}"}):
        assert (await post(api, "ListExperiments", {}, who=None, headers=headers)).status == 401


@pytest.mark.parametrize(
    ("fields", "headers", "code", "words"),
    [
        ({"token": "token-for-tests-old"}, {}, 401, "does not know that token"),
        ({"token": "token-for-tests-report"}, {}, 403, "cannot read experiments"),
        (b"token=\xff%ff&&=", {}, 401, "does not know that token"),
        ({"token": "x" * 5_000}, {}, 400, "too long"),
        ({"token": "token-for-tests-read"}, {"Sec-Fetch-Site": "cross-site"}, 403, "Another site"),
    ],
)
async def test_a_refused_form_says_why_and_signs_nobody_in(api, fields, headers, code, words):
    reply, text = await submit(api, fields, headers)
    assert (reply.status, words in text, "token-for" in text, bool(reply.cookies)) == (code, True, False, False)


async def test_a_pass_ends_with_its_token(api):
    status, text, _ = await fetch(api, "/", headers=BROWSER | {"Cookie": f"stoprule={'0' * 64}"})
    assert (status, "no longer knows the token" in text) == (401, True)
