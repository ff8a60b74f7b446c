"""Experiments in one layer never share a unit."""

import asyncio
import math
import time
from datetime import timedelta

import pytest

from stoprule.client import AsyncClient, BeatsControl, FailedPreconditionError, InvalidArgumentError, Layer, Sums
from stoprule.server.store import layer_rows
from tests.cli.running import Cli
from tests.release.checks import verified
from tests.support.driver import Driver
from tests.support.embedded import SETTINGS, Clock, fetch, serving

LEFT, RIGHT, MIDDLE = Layer("page", 0, 0.5), Layer("page", 0.5, 1), Layer("page", 0.4, 0.6)
CONTROLLED = SETTINGS | {"goal": BeatsControl("a"), "steady": True}
LEASED = CONTROLLED | {"window": timedelta(hours=1), "missing": 0, "lease": timedelta(minutes=10)}
USERS = [f"user-{number}" for number in range(2_000)]
LEFTS, RIGHTS = (list(filter(layer.bounds.holds, USERS)) for layer in (LEFT, RIGHT))


async def finish(experiment):
    for start in range(0, len(USERS), 200):
        batch = await experiment.next_batch(units=USERS[start : start + 200])
        if batch.result:
            return batch.result
        await experiment.report_batch(batch.ids, [arm == "b" for arm in batch.arms])
    raise AssertionError("the experiment did not end")


async def test_ranges_divide_the_units_and_traffic_is_a_share_of_a_range(db):
    async with serving(db) as server:
        create = server.client.create
        left = await create("left", **CONTROLLED, layer=LEFT, traffic=0.2, overrides={RIGHTS[0]: "b"})
        right = await create("right", **CONTROLLED, layer=RIGHT)
        other = await create("other", **CONTROLLED, layer=Layer("search", 0, 0.5))
        early = (await left.next_batch(units=USERS)).units
        assert set(early) < set(LEFTS)
        assert len(early) == pytest.approx(200, abs=50)
        await left.update(traffic=1)
        assert (await left.next_batch(units=USERS)).units == LEFTS
        assert (await right.next_batch(units=USERS)).units == RIGHTS
        assert len(set((await other.next_batch(units=USERS)).units) & set(LEFTS)) == pytest.approx(500, abs=70)
        tester, outsider = [await left.next(unit=unit) for unit in RIGHTS[:2]]
        assert (tester.arm, tester.id, outsider.arm, outsider.reason) == ("b", None, "a", "excluded")
        assert await left.report(unit=RIGHTS[1], reward=1) == "excluded"
        assert "0 to 0.5 of the layer &#39;page&#39;" in (await fetch(server, "/experiment?name=left"))[1]


async def test_a_unit_enters_one_experiment_whichever_knows_of_its_aliases(db):
    async with serving(db) as server:
        left = await server.client.create("left", **CONTROLLED, layer=LEFT)
        right = await server.client.create("right", **CONTROLLED, layer=RIGHT)
        for place, knowing in enumerate(([left], [right], [left, right])):
            cookie, account = LEFTS[place], RIGHTS[place]
            assert (await left.next(unit=cookie)).id
            for experiment in knowing:
                await experiment.alias(account, cookie)
            assert (await right.next_batch(units=[account, cookie, RIGHTS[9]])).units == [RIGHTS[9]]
            assert await right.report(unit=account, reward=1) == "excluded"
        await left.cancel()
        assert (await right.next(unit=RIGHTS[0])).id


async def test_a_range_is_held_for_as_long_as_its_units_are_split(db, tmp_path):
    async with serving(db) as server:

        async def check_held():
            with pytest.raises(FailedPreconditionError, match=r"overlaps experiment 'first', which holds 0 to 0\.5"):
                await server.client.create("second", **CONTROLLED, layer=MIDDLE)
            assert [status.name async for status in server.client.list()] == ["first"]

        for _ in range(2):
            first = await server.client.create("first", **CONTROLLED, layer=LEFT, after_result="keep")
        await first.pause()
        await check_held()
        await first.resume()
        await finish(first)
        await check_held()
        await first.cancel()
        second = await server.client.create("second", **CONTROLLED, layer=MIDDLE)
        history = await first.history()
        with pytest.raises(FailedPreconditionError, match="overlaps experiment 'second'"):
            await first.rollout("b", holdout=0.1)
        assert ((await first.status()).rollout, await first.history()) == (None, history)
        await first.rollout("b")
        await second.delete()
        await first.rollout("b", holdout=0.1)
        await check_held()
        assert verified(await first.export(), tmp_path)["arm"] == "b"
        await first.rollout("b")
        await server.client.create("second", **CONTROLLED, layer=MIDDLE)


async def test_assigners_share_no_id_and_their_range_outlasts_their_leases(db):
    clock = Clock()
    async with serving(db, clock) as server:
        left = await server.client.create("left", **LEASED, layer=LEFT)
        right = await server.client.create("right", **LEASED, layer=RIGHT)
        for experiment, own, others in ((left, LEFTS, RIGHTS), (right, RIGHTS, LEFTS)):
            async with await experiment.local() as local:
                await local.assign(own[0])
                await local.alias(own[0], others[0])
                assert [unit for unit in USERS if (await local.assign(unit)).enrolled] == own
            status = await experiment.status()
            assert (status.pulls, "outside_layer" in {each.code for each in status.warning_details}) == (
                len(own),
                False,
            )
        await left.cancel()
        with pytest.raises(FailedPreconditionError, match=r"'left'.* until its last lease has run out"):
            await server.client.create("next", **CONTROLLED, layer=LEFT)
        clock.seconds_ahead = 601
        await server.client.create("next", **CONTROLLED, layer=LEFT)


async def test_of_two_replicas_that_create_at_once_one_gets_the_range(postgres, monkeypatch):
    hold = layer_rows.hold

    def hold_slowly(*arguments):
        time.sleep(0.3)  # Without a lock, the other replica finds the range free meanwhile.
        hold(*arguments)

    monkeypatch.setattr(layer_rows, "hold", hold_slowly)
    url = postgres.new_store()
    async with serving(url) as first, serving(url) as second:
        calls = first.client.create("x", **SETTINGS, layer=LEFT), second.client.create("y", **SETTINGS, layer=MIDDLE)
        replies = await asyncio.gather(*calls, return_exceptions=True)
        [winner] = [status.name async for status in first.client.list()]
        [refusal] = [reply for reply in replies if isinstance(reply, FailedPreconditionError)]
        assert f"overlaps experiment {winner!r}" in str(refusal)

        same = (each.client.create("z", **SETTINGS, layer=Layer("page", 0.6, 1)) for each in (first, second))
        assert len({experiment.uid for experiment in await asyncio.gather(*same)}) == 1


async def test_a_refusal_names_no_experiment_outside_the_tokens_prefix(tmp_path, tokens):
    async with (
        serving(tmp_path / "stoprule.db", tokens=tokens) as server,
        AsyncClient(server.address, token="token-for-tests-admin") as admin,
        AsyncClient(server.address, token="token-for-tests-shop") as shop,
    ):
        await admin.create("merger", **SETTINGS, layer=LEFT)
        with pytest.raises(FailedPreconditionError, match="outside this token's prefix") as caught:
            await shop.create("shop_é/x", **SETTINGS, layer=MIDDLE)
        assert "merger" not in str(caught.value)


def test_an_exposed_outsider_is_left_out_with_a_critical_warning():
    driver = Driver(**LEASED, layer=LEFT, traffic=0.5)
    lease = driver.lease()
    assert set(driver.expose(lease, LEFTS[:20])[1]) == {"accepted", "excluded"}
    assert "outside_layer" not in {each.code for each in driver.status().warning_details}
    pulls = driver.status().pulls
    assert driver.expose(lease, RIGHTS[:20])[1] == ["excluded"] * 20
    driver.restart()
    assert driver.status().pulls == pulls
    assert {each.code: each.severity for each in driver.status().warning_details}["outside_layer"] == "critical"


def test_outsiders_do_not_follow_the_best_arm_so_far():
    driver = Driver(**SETTINGS, steady=True, min_duration=timedelta(days=1), layer=LEFT)
    batch = driver.next_for_units(USERS)
    driver.report_batch(batch.ids, [arm == "b" for arm in batch.arms])
    assert (driver.progress.standing.leader, driver.next(RIGHTS[0]).arm) == (1, "a")


def test_what_has_no_unit_is_refused():
    driver = Driver(**CONTROLLED, layer=LEFT)
    with pytest.raises(InvalidArgumentError, match="unit: is required, as the layer 'page'"):
        driver.next()
    with pytest.raises(FailedPreconditionError, match="cohort: it names no units"):
        driver.report_cohort("monday", {"a": 1, "b": 1}, {"a": Sums(9, 1), "b": Sums(9, 2)})
    assert driver.status().pulls == 0


@pytest.mark.parametrize(
    ("given", "field"),
    [
        (("", 0, 1), "name"),
        (("a\nb", 0, 1), "name"),
        (("page", -0.1, 1), "low"),
        (("page", math.nan, 1), "low"),
        (("page", "0", 1), "low"),
        (("page", 0, 50), "high"),
        (("page", 0.5, 0.5), "high"),
        (("page", 0, 1e-12), "high"),
    ],
)
def test_a_bad_layer_is_refused_by_field(given, field):
    with pytest.raises(InvalidArgumentError, match=f"^layer.{field}: "):
        Layer(*given)


def test_a_flag_and_a_file_give_a_layer(server, client, name, tmp_path):
    cli, file = Cli(server.address), tmp_path / "experiment.toml"
    file.write_text(f'arms = ["a", "b"]\ntolerance = 0.01\nlayer = {{ name = "{name}", low = 0.5, high = 1 }}\n')
    cli(f"create {name} --file", file)
    cli(f"create {name}-2 --layer {name}=0:0.5 --file", file)
    layers = [client.experiment(each).status().settings.layer for each in (name, f"{name}-2")]
    assert layers == [Layer(name, 0.5, 1), Layer(name, 0, 0.5)]
    assert f"0.5 to 1 of the layer '{name}'" in cli("show", name).stdout
    assert f"overlaps experiment '{name}'" in cli.error(f"create {name}-3 --file", file)
    assert "must be NAME=LOW:HIGH" in cli.error(f"create {name}-3 --layer page --file", file)
