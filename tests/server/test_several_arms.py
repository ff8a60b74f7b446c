"""Wherever an experiment is followed, an arm shows as soon as it is certified."""

import asyncio
import html
import re

from stoprule.client import AboveThreshold, Binary
from tests.cli.running import Cli
from tests.support.embedded import fetch, serving, soon
from tests.support.receivers import receiving
from tests.support.scraping import scrape

ASKED = {"arms": ["sure", "late", "bad"], "goal": AboveThreshold(0.5, 0.01, count="all"), "reward": Binary(), "seed": 1}


async def play(experiment, until, *, late):
    """Unless it is told what to give, the arm "late" is exactly at the bar."""
    turn = 0
    while not until(await experiment.status()):
        batch = await experiment.next_batch(12)
        rewards = [{"sure": 1, "bad": 0}.get(arm, late) for arm in batch.arms]
        await experiment.report_batch(batch.ids, [(turn := 1 - turn) if own is None else own for own in rewards])


async def test_an_arm_is_announced_in_the_status_the_metrics_the_page_a_webhook_and_the_command_line(db):
    async with receiving() as receiver, serving(db, **receiver.config) as server:
        experiment = await server.client.create("x", **ASKED)

        async def cli(line, code=0):
            return (await asyncio.to_thread(Cli(server.address), line, code=code)).output

        await play(experiment, lambda status: status.certified, late=None)
        [post], [announced] = await soon(lambda: receiver.posts), (await experiment.status()).announcements
        data = post.body["data"]
        assert (post.body["type"], data["arm"], data["claim"]) == ("experiment.arm_certified", "sure", announced.claim)
        series = await scrape(server)
        assert series.by("arm", "stoprule_arm_certified") == {"sure": 1, "late": 0, "bad": 0}
        assert series.value("stoprule_experiment_certified") == 1
        page = html.unescape(re.sub("<.*?>", "", (await fetch(server, "/experiment?name=x"))[1]))
        assert re.search(r"The mean of \W?sure\W? is above 0\.5\.", page)
        assert "The mean of 'sure' is above 0.5." in await cli("show x")
        assert "1 arm certified" in await cli("watch x --timeout 0", code=6)

        await play(experiment, lambda status: status.result, late=1)
        await soon(lambda: len(receiver.posts) == 3)
        posts = {(post.body["type"], post.body["data"]["arm"]): post.body["data"] for post in receiver.posts}
        assert ("experiment.arm_certified", "late") in posts
        assert [posts["experiment.finished", "sure"][name] for name in ("arms", "complete")] == [["sure", "late"], True]
        assert "arms 'sure' and 'late'" in await cli("watch x")
        assert (await experiment.next()).arm == "sure"
