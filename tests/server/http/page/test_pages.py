"""What the status page serves, read as text."""

import re

import pytest

from stoprule.client import AboveThreshold, BeatsControl, Continuous
from stoprule.policies.design.sums import Sums
from stoprule.server.http.page.epoch_sample import MOST_EPOCHS
from tests.support.embedded import SETTINGS, fetch, finish, serving


@pytest.fixture
async def embedded(tmp_path):
    async with serving(tmp_path / "stoprule.db") as server:
        yield server


async def read(server, path):
    code, text, headers = await fetch(server, path)
    assert code == 200
    assert headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert not re.search(r"\b(nan|inf)\b", text)
    return text


async def test_the_list_is_paged_and_filtered_with_the_newest_first(db):
    async def names(query):
        return re.findall(r'href="experiment\?name=(\d+)"', await read(server, f"/{query}"))

    async with serving(db) as server:
        assert "stoprule demo --keep" in await read(server, "/")
        experiments = [await server.client.create(str(number), **SETTINGS) for number in range(27)]
        await experiments[3].pause()
        assert await names("") + await names("?page=2") == [str(number) for number in reversed(range(27))]
        assert await names("?page=99") == ["1", "0"]
        assert await names("?state=paused") == ["3"]


async def test_a_bad_address_is_explained(embedded):
    for path, code, words in [
        ("/?page=two", 400, "page: "),
        ("/?state=asleep", 400, "state: "),
        ("/experiment", 400, "name: "),
        ("/experiment?name=%00", 400, "name: "),
        ("/experiment?name=<b>", 404, "no experiment &#39;&lt;b&gt;&#39;"),
    ]:
        reply = await fetch(embedded, path)
        assert (reply[0], words in reply[1]) == (code, True), path


async def test_each_way_to_stand_is_put_in_words(embedded):
    create = embedded.client.create
    await create("new", **SETTINGS | {"goal": BeatsControl("a")})
    await (await create("cancelled", **SETTINGS)).cancel()
    await finish(await create("none", **SETTINGS | {"goal": BeatsControl("b")}))
    await finish(await create("published", **SETTINGS | {"policy": "lucb"}))
    for name, words in {
        "new": "no rewards yet",
        "cancelled": "Nothing is certified",
        "none": "None qualifies",
        "published": "gives no measure of its evidence",
    }.items():
        assert words in await read(embedded, f"/experiment?name={name}")


async def test_means_are_drawn_while_no_lift_has_a_bound(embedded):
    settings = SETTINGS | {"goal": BeatsControl("a", margin=1), "reward": Continuous()}
    experiment = await embedded.client.create("early", **settings)
    sums = {"a": Sums(2, 10, 52), "b": Sums(2, 14, 100)}
    await experiment.report_aggregate(cohort="monday", weights={"a": 1, "b": 1}, sums=sums)
    assert re.search(r"The bar, 6, at the control", await read(embedded, "/experiment?name=early"))


@pytest.mark.parametrize("reward", [0, 1e-200, -3e30])
async def test_rewards_that_are_all_equal_and_of_any_size_can_be_drawn(embedded, reward):
    settings = SETTINGS | {"goal": AboveThreshold(reward), "reward": Continuous()}
    experiment = await embedded.client.create("flat", **settings)
    await experiment.report_batch((await experiment.next_batch(200)).ids, [reward] * 200)
    assert (await read(embedded, "/experiment?name=flat")).count('cy="50%" r="4.5"') == 2


async def test_a_long_history_is_sampled_and_ends_with_the_latest_epoch(embedded):
    experiment = await embedded.client.create("long", **SETTINGS)
    for day in range(MOST_EPOCHS + 10):
        split = 3 if day == MOST_EPOCHS + 9 else 1
        sums = {"a": Sums(2 * split, split, split), "b": Sums(2, 1, 1)}
        await experiment.report_aggregate(cohort=str(day), weights={"a": split, "b": 1}, sums=sums)
    text = await read(embedded, "/experiment?name=long")
    [points] = re.findall(r'<polyline class="towards_arm" points="(.*?)"', text)
    assert MOST_EPOCHS / 2 < len(points.split()) <= MOST_EPOCHS
    assert "100.00,75.00" in re.findall(r'<polygon class="colour-0" points="(.*?)"', text)[0]
