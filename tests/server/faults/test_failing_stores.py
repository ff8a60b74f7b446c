"""Commits that fail, hang, or leave their outcome unknown, and clocks that jump."""

import asyncio
import random
import resource
from collections import Counter
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from stoprule.client import AsyncClient, UnavailableError
from stoprule.server.runtime import writer
from stoprule.server.runtime.sweeper import IDLE_SECONDS
from stoprule.server.store.postgres import Postgres
from stoprule.server.store.sqlite import Sqlite
from tests.server.faults.traffic import Traffic
from tests.support.embedded import SETTINGS, Clock, fetch, health_is, serving, soon
from tests.support.postgres import sql
from tests.support.scraping import scrape

pytestmark = pytest.mark.faults


async def commits(server):
    [line] = [line for line in (await fetch(server, "/metrics"))[1].splitlines() if "commit_seconds_count" in line]
    return line


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit the files of another process")
async def test_a_full_disk_is_unhealthy_until_there_is_room(own_server):
    def limit_files(size):
        resource.prlimit(own_server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    async with Traffic(own_server.address) as traffic, AsyncClient(own_server.address, timeout=0.5) as impatient:
        await traffic.progress()
        limit_files(0)  # The log cannot be written either.
        await soon(lambda: health_is(own_server, False))
        before = await commits(own_server)
        with pytest.raises(UnavailableError, match="the store is failing"):
            await impatient.create("refused", **SETTINGS)
        for _ in range(10):
            assert await health_is(own_server, False)
            await asyncio.sleep(IDLE_SECONDS / 2)
        assert await commits(own_server) == before
        limit_files(resource.RLIM_INFINITY)
        await soon(lambda: health_is(own_server, True))
        await traffic.progress()
        assert "refused" not in [status.name async for status in impatient.list()]


async def test_a_disk_that_has_room_only_for_small_writes_is_unhealthy(tmp_path, monkeypatch):
    async with serving(tmp_path / "store.db") as server, AsyncClient(server.address, timeout=0.5) as impatient:
        await server.client.create("full", **SETTINGS)
        experiment, begin = await impatient.experiment("full"), Sqlite.begin

        def begin_with_little_room(database):
            [(pages,)] = database.run("PRAGMA page_count")
            database.run(f"PRAGMA max_page_count = {pages + 8}")
            begin(database)

        monkeypatch.setattr(Sqlite, "begin", begin_with_little_room)
        with pytest.raises(UnavailableError, match="disk is full"):
            await experiment.next_batch(units=[f"{number:0200}" for number in range(1_000)])
        assert (await (await server.client.experiment("full")).next()).id
        assert await health_is(server, False)
        assert (await scrape(server)).value("stoprule_store_errors_total") > 0


async def test_a_commit_that_reports_failure_is_safe_whether_or_not_it_happened(db, monkeypatch):
    kind, rng, failed = Postgres if "://" in db else Sqlite, random.Random(1), Counter()
    commit = kind.commit

    def unreliable(database):
        fault = rng.choices([None, "before", "after"], [10, 1, 1])[0]
        if fault != "before":
            commit(database)
        if fault:
            failed[fault] += 1
            raise kind.failures[0](f"the connection broke {fault} the commit")

    async with serving(db) as server, Traffic(server.address):
        monkeypatch.setattr(kind, "commit", unreliable)
        await soon(lambda: min(failed["before"], failed["after"]) >= 8)


async def test_a_store_that_hangs_is_unhealthy(postgres, monkeypatch):
    url = postgres.new_store()
    async with serving(url) as server, AsyncClient(server.address, timeout=0.5) as impatient:
        monkeypatch.setattr(writer, "STALL_SECONDS", 0.2)
        with psycopg.connect(url) as blocker:
            blocker.execute("LOCK TABLE experiments")
            await soon(lambda: health_is(server, False))
            with pytest.raises(UnavailableError, match="has not answered"):
                await impatient.experiment("any")
        await soon(lambda: health_is(server, True))


async def test_a_server_forgets_what_a_restored_store_no_longer_holds(postgres):
    url, other = postgres.new_database(), postgres.new_database()
    async with serving(other) as server:  # A history in which the same key and revision mean something else.
        await (await server.client.create("same", **SETTINGS | {"arms": ["x", "y"]})).next_batch(7)
    async with serving(url) as server:
        await (await server.client.create("same", **SETTINGS)).next_batch(3)
        old, new = (each.rpartition("/")[2] for each in (url, other))
        await asyncio.to_thread(sql, postgres.url(), f"DROP DATABASE {old} WITH (FORCE)")
        await asyncio.to_thread(sql, postgres.url(), f"ALTER DATABASE {new} RENAME TO {old}")
        status = await (await server.client.experiment("same")).status()
    assert (status.pulls, status.settings.arms) == (7, ("x", "y"))


async def test_a_clock_that_steps_back_or_jumps_ahead_loses_nothing(tmp_path):
    clock, year = Clock(), 365 * 86_400
    async with serving(tmp_path / "store.db", clock) as server, Traffic(server.address) as traffic:
        for clock.seconds_ahead in (0, -1, -40 * year, 10 * year, 0):
            await traffic.progress()


async def test_held_expiry_lets_in_the_rewards_that_an_outage_held_up(tmp_path):
    async def expired():
        return (await experiment.status()).expired

    clock, db = Clock(), tmp_path / "store.db"
    async with serving(db, clock) as server:
        experiment = await server.client.create("held", **SETTINGS, window=timedelta(hours=1), missing=0)
        delayed, abandoned = (await experiment.next_batch(2)).ids
        happened = datetime.now(UTC)
    clock.seconds_ahead = 86_400
    async with serving(db, clock, hold_expiry=600) as server:
        experiment = await server.client.experiment("held")
        await asyncio.sleep(3 * IDLE_SECONDS)
        assert await experiment.report(delayed, 1, event_time=happened) == "accepted"
        assert await expired() == 0
        clock.seconds_ahead += 600
        assert await soon(expired) == 1
        assert await experiment.report(abandoned, 1, event_time=happened) == "late"


async def test_an_idle_server_times_no_commits(tmp_path):
    async with serving(tmp_path / "store.db") as server:
        await asyncio.sleep(3 * IDLE_SECONDS)
        assert (await commits(server)).endswith(" 0.0")
        await server.client.create("first", **SETTINGS)
        assert (await commits(server)).endswith(" 1.0")
