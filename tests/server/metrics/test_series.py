"""The series of experiments and arms."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from stoprule.client import BeatsControl, Binary, ExperimentWarning, Metric, NotFoundError, NoWorseThan
from stoprule.policies.design.sums import Sums
from stoprule.server.metrics import snapshot
from stoprule.server.metrics.stored_series import PER_ARM, PER_EXPERIMENT
from tests.support.embedded import SETTINGS, fetch, finish, serving
from tests.support.postgres import sql
from tests.support.receivers import receiving
from tests.support.scraping import scrape


@pytest.fixture
async def embedded(tmp_path):
    async with serving(tmp_path / "stoprule.db") as server:
        yield server


async def test_the_series_say_what_the_status_says(db):
    async with serving(db) as server:
        experiment = await server.client.create("shop", **SETTINGS | {"goal": BeatsControl("a", margin=0.1)})
        batch = await experiment.next_batch(400)
        await experiment.report_batch(batch.ids[:390], [place % 3 == 0 for place in range(390)])
        status, seen = await experiment.status(), await scrape(server)
    for field, value in {"pulls_total": 400, "observations_total": 390, "pending": 10}.items():
        assert seen.by("experiment", f"stoprule_experiment_{field}") == {"shop": value}
    assert seen.value("stoprule_experiment_progress") == status.progress
    assert seen.value("stoprule_experiment_info", state="running", policy="auto", missing="none") == 1
    for field in ("share", "pending"):
        assert seen.by("arm", f"stoprule_arm_{field}") == {arm.arm: getattr(arm, field) for arm in status.arms}
    for suffix, end in {"": "value", "_low": "low", "_high": "high"}.items():
        assert seen.by("arm", f"stoprule_arm_mean{suffix}") == {arm.arm: getattr(arm.mean, end) for arm in status.arms}
        assert seen.by("arm", f"stoprule_arm_lift{suffix}") == {"b": getattr(status.arms[1].lift, end)}


async def test_a_lopsided_cohort_raises_the_alarm_in_the_series_and_on_the_page(embedded):
    experiment = await embedded.client.create("lopsided", **SETTINGS)
    assert (await scrape(embedded)).value("stoprule_experiment_sample_ratio_alarm") == 0
    sums = {"a": Sums(5_000, 500, 500), "b": Sums(4_000, 400, 400)}
    await experiment.report_aggregate(cohort="monday", weights={"a": 1, "b": 1}, sums=sums)
    assert (await scrape(embedded)).value("stoprule_experiment_sample_ratio_alarm") == 1
    assert "Sample-ratio mismatch" in (await fetch(embedded, "/experiment?name=lopsided"))[1]


async def test_a_release_gate_can_read_the_outcome(embedded):
    create = embedded.client.create
    await create("running", **SETTINGS)
    await finish(await create("won", **SETTINGS))
    await finish(await create("lost", **SETTINGS | {"goal": BeatsControl("b")}))
    await finish(await create("short", **SETTINGS | {"max_pulls": 2}))
    await (await create("dropped", **SETTINGS)).cancel()
    samples = [each for each in (await scrape(embedded)).samples if each.name == "stoprule_experiment_outcome"]
    assert {
        each.labels["experiment"]: (each.labels["outcome"], each.labels["arm"], each.value) for each in samples
    } == {
        "won": ("arm", "b", 1),
        "lost": ("none", "", 1),
        "short": ("inconclusive", "", 1),
        "dropped": ("cancelled", "", 1),
    }


@pytest.mark.parametrize(
    ("cap", "experiments", "with_arms", "arms_left_out"),
    [
        (0, set(), set(), 0),
        (PER_EXPERIMENT, {"wide"}, set(), 50),
        (2 * PER_EXPERIMENT + 2 * PER_ARM, {"wide", "small"}, {"small"}, 50),
        (10_000, {"wide", "small", "over"}, {"wide", "small", "over"}, 0),
    ],
)
async def test_the_cap_keeps_running_experiments_first(tmp_path, cap, experiments, with_arms, arms_left_out):
    async with serving(tmp_path / "stoprule.db", max_series=cap) as server:
        await server.client.create("small", **SETTINGS)
        await server.client.create("wide", **SETTINGS | {"arms": [str(arm) for arm in range(50)]})
        await finish(await server.client.create("over", **SETTINGS))
        seen = await scrape(server)
    assert len(seen.capped) <= cap
    assert seen.by("experiment", "stoprule_experiment_info").keys() == experiments
    assert seen.by("experiment", "stoprule_arm_share").keys() == with_arms
    assert seen.by("state", "stoprule_experiments") == {"running": 2, "paused": 0, "finished": 1}
    assert sum(seen.by("state", "stoprule_experiments_left_out").values()) == 3 - len(experiments)
    assert seen.value("stoprule_arms_left_out") == arms_left_out


@pytest.mark.faults
async def test_deleted_and_unknown_experiments_leave_no_series(embedded, request):
    async def ask_for_unknown(name):
        with suppress(NotFoundError):
            await embedded.client.experiment(f"unknown-{name}")

    async def for_each_name(call):
        for start in range(0, request.config.getoption("--churn"), 100):
            await asyncio.gather(*(call(str(number)) for number in range(start, start + 100)))

    async def series():
        return [(sample.name, sample.labels) for sample in (await scrape(embedded)).samples]

    before = await series()
    await for_each_name(lambda name: embedded.client.create(name, **SETTINGS))
    assert 100 < len(await series()) - len(before) <= 10_000
    await for_each_name(embedded.client.delete)
    await for_each_name(ask_for_unknown)
    assert await series() == before


async def test_the_servers_own_series_outlast_a_store_that_hangs(postgres, monkeypatch):
    url = postgres.new_database()
    async with serving(url) as server:
        await server.client.create("stuck", **SETTINGS)
        with psycopg.connect(url) as other, monkeypatch.context() as patch:
            patch.setattr(snapshot, "READ_SECONDS", 0.1)
            other.execute("LOCK TABLE experiments")
            seen = await scrape(server)
        assert (seen.value("stoprule_store_read"), seen.value("stoprule_store_errors_total")) == (0, 0)
        assert (await scrape(server)).value("stoprule_store_read") == 1


async def test_an_unreadable_experiment_hides_no_other(postgres):
    url = postgres.new_database()
    async with serving(url) as server:
        for name in ("sound", "broken"):
            await server.client.create(name, **SETTINGS)
        sql(url, "UPDATE experiments SET progress = 'nonsense', revision = 99 WHERE name = 'broken'")
        seen, (_, listed, _) = await scrape(server), await fetch(server, "/")
        code, explained, _ = await fetch(server, "/experiment?name=broken")
    assert seen.by("experiment", "stoprule_arm_share").keys() == {"sound"}
    assert seen.value("stoprule_experiments_left_out", state="running") == 1
    assert all(words in listed for words in ("sound", "broken", "cannot be read"))
    assert (code, "cannot be read" in explained) == (500, True)


@pytest.fixture
async def hooked(tmp_path):
    async with receiving() as receiver, serving(tmp_path / "stoprule.db", **receiver.config) as server:
        yield server


async def test_the_manual_lists_every_series_with_its_labels(hooked):
    with pytest.warns(ExperimentWarning):
        await hooked.client.create("endless", **SETTINGS | {"max_pulls": None})
    metrics = {"refund": Metric(Binary(), NoWorseThan("a", 0.5, minimize=True))}
    shop = await hooked.client.create("shop", **SETTINGS | {"goal": BeatsControl("a")}, metrics=metrics)
    for rolled_out in (False, True):
        if rolled_out:
            await shop.rollout("b", holdout=0.5)
        batch = await shop.next_batch(500)
        await shop.report_batch(batch.ids, [arm == "b" for arm in batch.arms])
        await shop.report_batch(batch.ids, [0] * 500, metric="refund")
    served = {
        family.name + "_total" * (family.type == "counter"): family.samples[0].labels.keys() - {"le"}
        for family in (await scrape(hooked)).families
        if not family.name.startswith("process_") and not family.name.endswith("_created")
    }
    manual = (Path(__file__).parents[3] / "docs" / "monitoring.md").read_text()
    shown = {
        name + end: set(re.findall(r"\w+", labels))
        for names, labels in re.findall(r"^\| (`[a-z].*`) \|(.*)\|$", manual, re.MULTILINE)
        for name in re.findall(r"\w+", names)
        for end in (("", "_low", "_high") if name.endswith(("_mean", "_lift")) else ("",))
    }
    assert shown == served


async def test_names_stay_text_in_the_series(tmp_path):
    """It has a server of its own, since a scrape leaves out what does not fit in its cap or its five seconds."""
    name, arms = "<i>'\" é", ["=1+1", 'a"b', "é", "x" * 256, "\\n} 1\nforged 1"]
    async with serving(tmp_path / "store.db") as server:
        await server.client.create(name, **SETTINGS | {"arms": arms})
        assert (await scrape(server)).by("arm", "stoprule_arm_share", experiment=name).keys() == set(arms)
