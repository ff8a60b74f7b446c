"""Whose turn it is, what reads wait for, what stays in memory, and what is cleared out."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta

import pytest

from stoprule.client import AsyncClient, UnavailableError
from stoprule.server.api import changes
from stoprule.server.runtime import cache, writer
from stoprule.server.runtime.lanes import Job, Lanes, Pace
from stoprule.server.store.addresses import open_database
from stoprule.server.store.database import StoreError
from tests.support.embedded import SETTINGS, Clock, fetch, finish, health_is, serving, soon


def rows(file, table):
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_lanes_go_in_rotation_and_a_slow_one_goes_alone_even_after_it_was_empty():
    lanes = Lanes()
    for name in "aaabc":
        lanes.add(Job(name, None, "", None))
    turn = lanes.take(Pace.QUICK)
    assert [job.name for job in turn.jobs] == list("abcaa")
    turn.jobs[0].done = turn.jobs[1].done = True
    turn.paces = {"a": Pace.QUICK, "b": Pace.SLOW}
    lanes.give_back(turn)
    lanes.add(Job("b", None, "", None))
    assert lanes.take(Pace.QUICK).jobs == turn.jobs[2:]
    assert [job.name for job in lanes.take(Pace.SLOW).jobs] == ["b"]


async def test_reads_do_not_wait_for_a_write_or_see_it(db, monkeypatch):
    entered, leave, status = threading.Event(), threading.Event(), changes.status_if_narrow
    async with serving(db) as server:
        experiment = await server.client.create("x", **SETTINGS)

        def slow(experiment, now):
            if experiment.progress.steering.paused:
                entered.set()
                leave.wait(60)
            return status(experiment, now)

        monkeypatch.setattr(changes, "status_if_narrow", slow)
        pausing = asyncio.create_task(experiment.pause())
        await soon(entered.is_set)
        try:
            assert [(await experiment.status()).state] == [each.state async for each in server.client.list()]
            assert (await experiment.status()).state == "running"
            assert "stoprule_store_read 1" in (await fetch(server, "/metrics"))[1]
            assert (await fetch(server, "/experiment?name=x"))[0] == 200
        finally:
            leave.set()
        await pausing
        monkeypatch.undo()
        assert (await experiment.status()).state == "paused"


async def test_the_cache_is_bounded_by_size_and_what_it_drops_goes_on(tmp_path, monkeypatch):
    kept, put = [], cache.Cache.put

    def noting(self, cached, era):
        put(self, cached, era)
        kept.append({each.experiment.identity.name for each, _ in self._kept.values()})

    monkeypatch.setattr(writer, "WRITERS_CACHE_BYTES", 200_000)
    monkeypatch.setattr(cache.Cache, "put", noting)
    async with serving(tmp_path / "store.db") as server:
        small = [await server.client.create(name, **SETTINGS) for name in "abc"]
        assert kept[-1] == set("abc")
        await server.client.create("wide", **SETTINGS | {"arms": map(str, range(400))})
        assert kept[-1] == {"wide"}
        assert (await finish(small[0])).arm == "b"


async def test_held_rewards_go_with_no_further_lease_and_a_pruned_experiment_keeps_no_receipts(tmp_path):
    file, clock = tmp_path / "store.db", Clock()
    async with serving(file, clock) as server:
        leased = {"lease": timedelta(minutes=1), "window": timedelta(hours=1), "missing": 0}
        experiment = await server.client.create("x", **SETTINGS, **leased)
        assert await experiment.report(unit="never-exposed", reward=1) == "held"
        clock.seconds_ahead = 1_800
        await asyncio.sleep(0.3)
        assert rows(file, "held") == 1
        clock.seconds_ahead = 86_400
        await soon(lambda: rows(file, "held") == 0)
        await experiment.cancel()
        await experiment.prune()
        await soon(lambda: rows(file, "trash") == 0)
        assert await experiment.report(unit="straggler", reward=1) == "late"
        assert rows(file, "receipts") == 0


async def test_a_damaged_page_is_a_store_error_and_health_fails_for_good(tmp_path):
    file = tmp_path / "store.db"
    async with serving(file) as server:
        await (await server.client.create("x", **SETTINGS)).next(unit="u")
    with closing(sqlite3.connect(file)) as connection:
        [(page,)] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'units'")
    with file.open("r+b") as stream:
        stream.seek((page - 1) * 4_096)
        stream.write(bytes(4_096))
    async with serving(file) as server, AsyncClient(server.address, timeout=0.5) as impatient:
        with pytest.raises(UnavailableError, match="the file is damaged"):
            await (await impatient.experiment("x")).next(unit="u")
        assert (await finish(await server.client.create("y", **SETTINGS))).arm == "b"
        await soon(lambda: health_is(server, False))


def test_sqlite_flushes_the_drives_cache_and_an_old_one_is_refused(tmp_path, monkeypatch):
    with closing(open_database(str(tmp_path / "a.db"))) as first, closing(first.another(reading=False)) as database:
        assert [database.run(f"PRAGMA {name}") for name in ("fullfsync", "synchronous")] == [[(1,)], [(2,)]]
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"has SQLite 3\.34\.1, and the store needs 3\.35"):
        open_database(str(tmp_path / "b.db"))
    assert not (tmp_path / "b.db").exists()
