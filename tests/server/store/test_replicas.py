"""Several servers on one PostgreSQL database."""

import asyncio
import time
from contextlib import aclosing, closing
from datetime import timedelta

import psycopg
import pytest

from stoprule.client import Bounded, Metric, NotFoundError
from stoprule.server.runtime.watchers import POLL_SECONDS
from stoprule.server.store.addresses import open_database
from stoprule.server.store.database import StoreError
from tests.support.embedded import SETTINGS, Clock, finish, serving, soon
from tests.support.postgres import sql
from tests.support.results import undated


@pytest.fixture
async def replicas(postgres):
    url = postgres.new_store()
    async with serving(url) as first, serving(url) as second:
        yield first.client, second.client


async def test_calls_that_alternate_between_replicas_give_the_certificate_of_one_server(replicas, tmp_path):
    handles = [await client.create("shared", **SETTINGS) for client in replicas]
    while (batch := await handles[0].next_batch(100)).result is None:
        handles.reverse()
        await handles[0].report_batch(batch.ids, [arm == "b" for arm in batch.arms])
    async with serving(tmp_path / "alone.db") as alone:
        assert undated(batch.result) == undated(await finish(await alone.client.create("shared", **SETTINGS)))


async def test_watchers_hear_what_happens_on_another_replica(replicas):
    here, there = replicas
    ending, doomed = [await there.create(name, **SETTINGS) for name in ("ending", "doomed")]
    async with aclosing(here.watch()) as everything:
        waits = [asyncio.create_task((await here.experiment(name)).wait(60)) for name in ("ending", "doomed")]
        heard = asyncio.ensure_future(anext(everything))
        await asyncio.sleep(2 * POLL_SECONDS)  # So that they have looked, and found nothing.
        await doomed.delete()
        with pytest.raises(NotFoundError):
            await waits[1]
        assert await finish(ending) == await waits[0] == (await heard).result


async def test_each_pull_expires_once_however_many_replicas_sweep(postgres):
    url, clock = postgres.new_store(), Clock()
    async with serving(url, clock) as first, serving(url, clock) as second:
        experiments = [
            await first.client.create(f"e{n}", **SETTINGS, window=timedelta(hours=1), missing=0) for n in range(8)
        ]
        for experiment in experiments:
            await experiment.next_batch(100)
        clock.seconds_ahead = 86_400
        await soon(lambda: sql(url, "SELECT count(*) FROM blocks WHERE pending > 0") == [(0,)])
        for experiment in experiments:
            status = await (await second.client.experiment(experiment.name)).status()
            assert (status.pulls, status.expired, status.pending) == (100, 100, 0)


def test_commits_are_durable_even_where_the_default_is_not(postgres):
    url = postgres.new_store() + "%20-csynchronous_commit%3Doff"
    assert sql(url, "SHOW synchronous_commit") == [("off",)]
    with closing(open_database(url)) as database:
        assert database.run("SHOW synchronous_commit") == [("on",)]


def test_a_look_up_reads_few_rows_of_an_experiment_that_the_statistics_do_not_know(postgres):
    def rows_read():
        return database.run("SELECT pg_stat_get_xact_tuples_returned('units_pkey'::regclass)")[0][0]

    with closing(open_database(postgres.new_store())) as database:
        database.begin()
        for key in (1, 2):
            database.run("ANALYZE units")
            database.insert("units", ("experiment", "unit", "pull"), [(key, str(n), n) for n in range(5_000)])
        before = rows_read()
        assert sorted(database.find("units", ["pull"], 2, "unit", ["5", "6"])) == [(5,), (6,)]
        database.update("units", ["pull"], ("experiment", "unit"), [(0, 2, "5"), (0, 2, "6")])
        assert 4 <= rows_read() - before < 100


def test_a_commit_that_postgres_turns_into_a_rollback_is_a_failure(postgres):
    with closing(open_database(postgres.new_store())) as database:
        database.begin()
        with pytest.raises(psycopg.DataError):
            database.run("SELECT 1 / 0")
        with pytest.raises(StoreError, match="rolled back"):
            database.commit()


async def test_a_replica_sees_a_change_to_a_pull_that_changed_no_counter(postgres):
    url, now = postgres.new_store(), time.time_ns()
    summed = {"window": timedelta(hours=1), "missing": 0, "combine": "sum", "reward": Bounded(0, 100)}
    async with serving(url, lambda: now) as first, serving(url, lambda: now) as second:
        here = await first.client.create(
            "shared", **SETTINGS | summed | {"metrics": {"spend": Metric(Bounded(0, 100), combine="sum")}}
        )
        there, pull = await second.client.experiment("shared"), await here.next()
        for experiment in (here, there) * 3:
            await experiment.report(pull.id, 1, metric="spend")
        [exported] = [each async for each in here.export_pulls()]
    assert exported.metrics == {"spend": 6}


async def test_a_unit_that_has_just_enrolled_is_forgotten_on_every_replica(replicas):
    experiment = await replicas[0].create("shared", **SETTINGS)
    for client in replicas:
        await experiment.next("ann")
        await client.forget("ann")
        assert await experiment.report_batch(units=["ann"], rewards=[1]) == ["unknown"]
