"""Webhooks, from a real server to a receiver on loopback."""

import asyncio
import json
import os
import sqlite3
import time
from contextlib import closing
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from stoprule.client import AsyncClient, BeatsControl, Binary, InvalidArgumentError, Metric, NoWorseThan, StopruleError
from stoprule.server.app import Config, Server
from stoprule.server.runtime import notices
from stoprule.server.webhooks import sender
from stoprule.server.webhooks.answers import Answer
from stoprule.views.recommendation import recommend
from tests.support.docs import code_blocks
from tests.support.embedded import SETTINGS, Clock, fetch, finish, serving, soon
from tests.support.receivers import HANG, SECRET, receiving
from tests.support.scraping import scrape
from tests.support.servers import ServerProcess

AB = SETTINGS | {"goal": BeatsControl("a", tolerance=0.01), "labels": {"team": "shop"}}
EVEN = {"a": 1, "b": 1}
DAY = 86_400


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr(sender, "POLL_SECONDS", 0.01)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "stoprule.db"


async def cancel(client, name="x"):
    await (await client.create(name, **SETTINGS)).cancel()


async def until(server, series, value, **labels):
    async def holds():
        return value in (await scrape(server)).by("receiver", f"stoprule_webhook_{series}", **labels).values()

    await soon(holds)


async def test_a_result_is_posted_as_the_manual_says_and_both_secrets_sign_it(db, monkeypatch):
    other = "whsec_" + "A" * 32
    async with (
        receiving() as receiver,
        serving(db, **receiver.config | {"webhook_secret": f"{other} {SECRET}"}) as server,
    ):
        experiment = await server.client.create("a&b/é", **AB)
        result = await finish(experiment)
        [post], lift = await soon(lambda: receiver.posts), (await experiment.status()).arms[1].lift
        data, advice = post.body["data"], recommend(await experiment.status())
        assert "a&amp;b/é" in (await fetch(server, data["url"].removeprefix(f"http://{server.http_address}")))[1]
        await until(server, "attempts_total", 1, outcome="delivered")
        await until(server, "pending", 0)
    assert (data["name"], data["labels"], data["arm"]) == ("a&b/é", {"team": "shop"}, "b")
    figures = dict(data["lift"])
    assert 0 < figures.pop("expected") < lift.value
    assert (data["claim"], figures) == (result.certificate.claim, vars(lift) | {"arm": "b", "relative": False})
    assert all(part in post.body["text"] for part in (advice.headline, advice.reason, data["url"]))
    assert advice.reason.startswith("Expect a lift of about +")

    shown, names = json.loads(*code_blocks("docs/monitoring.md", "json")), {}
    assert [part.keys() for part in (shown, shown["data"])] == [post.body.keys(), data.keys()]
    monkeypatch.setenv("STOPRULE_WEBHOOK_SECRET", SECRET)
    exec(*code_blocks("docs/monitoring.md"), names)
    assert names["receive"](post.raw, post.headers) == Webhook(other).verify(post.raw, post.headers) == post.body
    with pytest.raises(WebhookVerificationError):
        names["receive"](post.raw.replace(b"shop", b"shoq"), post.headers)


@pytest.mark.parametrize(("most_scores", "words"), [(2, "Expect a lift"), (1, "is above that of")])
async def test_a_name_in_hebrew_is_isolated_in_a_recommendation_or_a_claim(file, monkeypatch, most_scores, words):
    monkeypatch.setattr(notices, "_MOST_SCORES", most_scores)
    async with receiving() as receiver, serving(file, **receiver.config) as server:
        experiment = await server.client.create("x", **AB | {"arms": ["a", "חדש"]})
        sums = {"a": (5_000, 500), "חדש": (5_000, 900)}
        await experiment.report_aggregate("1", weights=dict.fromkeys(sums, 1), sums=sums)
        [post] = await soon(lambda: receiver.posts)
    assert words in post.body["text"]
    assert post.body["text"].count("חדש") == post.body["text"].count("\u2068'חדש'\u2069") > 0


async def test_names_stay_text_in_slack(file):
    arm = "<https://evil.example|*click*>\nforged line"
    async with receiving() as receiver, serving(file, **receiver.config, page_url="https://x.example/ab/") as server:
        experiment = await server.client.create("<!channel>", **AB | {"arms": ["a", arm]})
        await experiment.report_aggregate("1", weights={"a": 1, arm: 1}, sums={"a": (100, 10), arm: (100, 12)})
        await experiment.cancel()
        [post] = await soon(lambda: receiver.posts)
    text, data = post.body["text"], post.body["data"]
    assert ("<" in text, "\nforged" in text, "&lt;!channel&gt;" in text, post.body["mrkdwn"]) == (
        False,
        False,
        True,
        False,
    )
    assert (data["outcome"], data["arm"], data["lift"]["arm"]) == ("cancelled", None, arm)
    assert data["url"] == "https://x.example/ab/experiment?name=%3C%21channel%3E"


async def test_a_critical_warning_and_a_failed_guardrail_are_each_posted_once(file):
    guard = {"refund": Metric(Binary(), NoWorseThan("a", by=0.01, tolerance=0.005, minimize=True))}
    async with receiving() as receiver, serving(file, **receiver.config) as server:
        lopsided = await server.client.create("lopsided", **AB)
        harmful = await server.client.create("harmful", **AB | {"arms": ["a", "b", "c"]}, policy="fixed", metrics=guard)
        for day in map(str, range(8)):
            await lopsided.report_aggregate(day, weights=EVEN, sums={"a": (500, 50), "b": (300, 30)})
            sums = dict.fromkeys("abc", (200, 20))
            refunds = {"refund": sums | {"b": (200, 150)}}
            await harmful.report_aggregate(day, weights=EVEN | {"c": 1}, sums=sums, metrics=refunds)
        await cancel(server.client)
        await soon(lambda: receiver.posts and receiver.posts[-1].body["data"]["name"] == "x")
    warned = [post.body["data"] for post in receiver.posts if post.body["type"] == "experiment.warning"]
    codes = sorted((data["name"], data["warning"]["code"]) for data in warned)
    assert codes == [("harmful", "guardrail_failed"), ("lopsided", "sample_ratio_mismatch")]


async def test_a_holdout_that_proves_harm_is_posted_with_the_command_to_roll_back(file):
    async with receiving() as receiver, serving(file, **receiver.config) as server:
        experiment = await server.client.create("shop", **AB | {"goal": BeatsControl("a")})
        await experiment.cancel()
        await experiment.rollout("b", holdout=0.5)
        batch = await experiment.next_batch(400)
        await experiment.report_batch(batch.ids, [arm == "a" for arm in batch.arms])
        [post] = await soon(lambda: [post for post in receiver.posts if post.body["type"] == "experiment.warning"])
    assert post.body["data"]["warning"]["code"] == "rollout_harms"
    assert "Roll back with `stoprule rollout shop a`." in post.body["text"]


async def test_failures_are_retried_under_one_id_and_as_late_as_the_receiver_asks(file):
    clock = Clock()
    async with receiving(429, 307, 500) as receiver, serving(file, clock, **receiver.config) as server:
        await cancel(server.client)
        waits = []
        for attempt in (1, 2, 3):
            await until(server, "attempts_total", attempt, outcome="failed")
            with closing(sqlite3.connect(file)) as store:
                [(due,)] = store.execute("SELECT due FROM outbox")
            waits.append((due - clock()) / 1e9)
            clock.seconds_ahead += 300
        await until(server, "attempts_total", 1, outcome="delivered")
    assert waits[0] > 250
    assert max(waits[1:]) < 5
    assert len({(post.id, post.raw) for post in receiver.posts}) == 1
    assert len(receiver.posts) == 4


async def test_a_receiver_that_asks_for_a_rest_gets_no_other_webhook_meanwhile(db):
    clock = Clock()
    async with receiving(429) as receiver, serving(db, clock, **receiver.config) as server:
        await cancel(server.client, "x")
        await until(server, "attempts_total", 1, outcome="failed")
        await cancel(server.client, "y")
        clock.seconds_ahead = 200
        await until(server, "pending", 2)
        await asyncio.sleep(0.2)
        assert len(receiver.posts) == 1
        clock.seconds_ahead = 301
        await until(server, "attempts_total", 2, outcome="delivered")


def test_retry_after_is_seconds_or_a_date_and_at_most_a_day():
    headers = ["3600", formatdate(time.time() + 3_600, usegmt=True), "9" * 5_000, "soon", "-5", ""]
    assert [Answer.of(503, header).retry_after for header in headers] == pytest.approx(
        [3_600, 3_600, DAY, 0, 0, 0], abs=60
    )
    assert [status for status in range(400, 600) if Answer.of(status, "").throttles] == [429, 502, 504]


async def test_a_receiver_that_is_gone_gets_nothing_more_until_a_restart(db):
    clock = Clock()
    async with receiving(410) as receiver:
        async with serving(db, clock, **receiver.config) as server:
            for dropped, name in enumerate("xy", 1):
                await cancel(server.client, name)
                clock.seconds_ahead += 3_600
                await until(server, "attempts_total", dropped, outcome="dropped")
            await until(server, "pending", 0)
        async with serving(db, clock, **receiver.config) as server:
            await cancel(server.client, "z")
            await until(server, "attempts_total", 1, outcome="delivered")
    assert [post.body["data"]["name"] for post in receiver.posts] == ["x", "z"]


async def test_the_url_is_sent_as_it_was_given(file):
    target = "/a%3Ab/%7e/../c%2Fd?sig=x%3Ay%2F%3D+z&sp=%2f&"
    async with receiving() as receiver:
        url = receiver.url.partition("/private-path")[0] + target + "é"
        async with serving(file, **receiver.config | {"webhooks": (url,)}) as server:
            await cancel(server.client)
            [post] = await soon(lambda: receiver.posts)
    assert (post.target, post.headers["Authorization"]) == (target + "%C3%A9", "Basic bWU6cHJpdmF0ZS13b3Jk")


async def test_a_dead_receiver_holds_up_nobody_and_shows_with_no_secret(file, dead_address, capsys):
    clock = Clock()
    async with receiving(then=HANG) as silent, receiving() as sound:
        urls = (silent.url, f"http://me:private-word@{dead_address}/private-path", sound.url)
        async with serving(file, clock, webhooks=urls, webhook_secret=SECRET) as server:
            for name in "xyz":
                await cancel(server.client, name)
            await soon(lambda: len(sound.posts) == 3)
            assert len(silent.posts) == 1
            clock.seconds_ahead = DAY

            async def ages():
                return (await scrape(server)).by("receiver", "stoprule_webhook_oldest_seconds").values()

            async def is_overdue():
                return max(await ages()) >= DAY

            await soon(is_overdue)
            clock.seconds_ahead = 8 * DAY
            await until(server, "attempts_total", 3, outcome="dropped")
            shown = (await fetch(server, "/metrics"))[1]
    logged = "".join(capsys.readouterr())
    assert "webhook dropped" in logged
    assert "private-" not in logged + shown + repr(server._config) + file.read_bytes().decode("latin-1")


async def test_a_receiver_that_never_answers_is_tried_again(file, monkeypatch):
    monkeypatch.setattr(sender, "TIMEOUT_SECONDS", 0.2)
    async with receiving(HANG) as receiver, serving(file, **receiver.config) as server:
        await cancel(server.client)
        await soon(lambda: len(receiver.posts) > 1)


async def test_there_is_no_result_without_its_webhook(file):
    async with receiving() as receiver, serving(file, **receiver.config) as server:
        experiment = await server.client.create("x", **SETTINGS)
        with closing(sqlite3.connect(file, isolation_level=None)) as store:
            store.execute("CREATE TRIGGER refusal BEFORE INSERT ON outbox BEGIN SELECT RAISE(ABORT, 'no'); END")
        with pytest.raises(StopruleError):
            await experiment.cancel()
        assert (await experiment.status()).result is None


async def test_replicas_send_each_once_even_if_one_has_no_webhooks(postgres):
    url = postgres.new_store()
    async with (
        receiving() as receiver,
        serving(url, **receiver.config) as first,
        serving(url, **receiver.config) as second,
        serving(url) as third,
    ):
        servers = [first, second, third] * 7
        await asyncio.gather(*(cancel(server.client, f"x{number}") for number, server in enumerate(servers)))
        await soon(lambda: len(receiver.posts) >= 21)
        await until(first, "pending", 0)
    assert sorted(post.body["data"]["name"] for post in receiver.posts) == sorted(f"x{number}" for number in range(21))


@pytest.mark.faults
async def test_a_server_that_is_killed_in_mid_delivery_sends_it_again(tmp_path):
    environment = os.environ | {"STOPRULE_WEBHOOK_SECRET": SECRET}
    async with receiving(HANG) as receiver:
        with ServerProcess(tmp_path, "--webhook", receiver.url, environment=environment) as process:
            async with AsyncClient(process.address) as client:
                await cancel(client)
                await client.delete("x")
            await soon(lambda: receiver.posts)
            process.restart()
            await soon(lambda: "webhook delivered" in process.output())
            assert "private-" not in process.output()
    first, second = receiver.posts
    assert (second.id, Webhook(SECRET).verify(second.raw, second.headers)) == (first.id, first.body)


@pytest.mark.parametrize(
    ("field", "given"),
    [
        ("webhook", {"webhooks": ("hooks.example/private-path",)}),
        ("webhook", {"webhooks": ("https://me:private-word@hooks.example:port/",)}),
        ("webhook", {"webhooks": ("https://hooks.example/private-path\n",)}),
        ("STOPRULE_WEBHOOK_SECRET", {"webhook_secret": ""}),
        ("STOPRULE_WEBHOOK_SECRET", {"webhook_secret": "private-words-that-are-not-base64"}),
        ("STOPRULE_WEBHOOK_SECRET", {"webhook_secret": "whsec_c2hvcnQ="}),
        ("page-url", {"page_url": "stoprule.example"}),
    ],
)
def test_a_bad_setting_stops_the_server_and_is_not_repeated(field, given):
    with pytest.raises(InvalidArgumentError) as refusal:
        Server(Config(**{"webhooks": ("https://hooks.example/",), "webhook_secret": SECRET} | given))
    assert (refusal.value.field, "private-" in str(refusal.value)) == (field, False)
