"""A replica that freezes, a connection that goes silent, a pooler, and a replica whose clock is wrong."""

import asyncio
import signal
import time
from datetime import timedelta

import psycopg
import pytest

from stoprule.client import AsyncClient, UnavailableError
from stoprule.server import app
from stoprule.server.runtime import worker
from stoprule.server.runtime.sweeper import IDLE_SECONDS
from stoprule.server.store import connections
from stoprule.server.store import postgres as store
from tests.server.faults.traffic import Traffic
from tests.server.faults.wires import Wire, pgbouncer
from tests.support.embedded import SETTINGS, health_is, serving, soon
from tests.support.postgres import sql
from tests.support.release import FIRST_RELEASE, Release, is_in_history
from tests.support.scraping import scrape
from tests.support.servers import ServerProcess

pytestmark = pytest.mark.faults


def is_locked(url, name):
    return not sql(url, f"SELECT 1 FROM experiments WHERE name = '{name}' FOR UPDATE SKIP LOCKED")


async def only_it_waits(server, name):
    """Gives the pull that a call for the locked experiment gets in the end."""
    waiting = asyncio.create_task((await server.client.experiment(name)).next())
    other = await server.client.create("other", **SETTINGS)
    for _ in range(5):
        assert await other.report((await other.next()).id, 1) == "accepted"
    assert await health_is(server, True)
    assert not waiting.done()
    pull = await waiting
    assert await health_is(server, True)
    assert (await scrape(server)).value("stoprule_store_errors_total") == 0
    return pull


async def test_a_frozen_replica_holds_up_only_its_experiment_and_not_for_long(postgres, tmp_path):
    async def pull_on():
        while not done.is_set():
            told.append((await theirs.next()).id)

    url, told, done = postgres.new_store(), [], asyncio.Event()
    with ServerProcess(tmp_path, db=url) as frozen:
        async with serving(url) as healthy, AsyncClient(frozen.address, timeout=120) as client:
            theirs = await client.create("x", **SETTINGS)
            pulling = asyncio.create_task(pull_on())
            while True:
                await asyncio.sleep(0.013)
                frozen.process.send_signal(signal.SIGSTOP)
                since = time.monotonic()
                time.sleep(0.2)  # A commit that it has sent must end first.
                if is_locked(url, "x"):
                    break
                frozen.process.send_signal(signal.SIGCONT)
            async with serving(url):  # Even a replica that starts meanwhile does not wait.
                assert is_locked(url, "x")
            told.append((await only_it_waits(healthy, "x")).id)
            assert time.monotonic() - since < 15
            done.set()
            frozen.process.send_signal(signal.SIGCONT)
            await pulling
            assert await theirs.report_batch(told, [0] * len(told)) == ["accepted"] * (await theirs.status()).pulls


async def test_a_replica_that_stops_in_the_middle_of_a_statement_loses_its_locks(postgres, monkeypatch):
    monkeypatch.setattr(connections, "FROZEN_SECONDS", 3)
    monkeypatch.setattr(store, "SILENT_SECONDS", 1)
    url = postgres.new_store()
    with Wire(postgres.port) as wire:
        async with serving(wire.leading_to(url)) as frozen, serving(url) as healthy:
            theirs = await frozen.client.create("x", **SETTINGS)
            wire.cut_within = b"INSERT INTO blocks"
            pulling = asyncio.create_task(theirs.next())
            await soon(wire.was_cut.is_set)
            assert is_locked(url, "x")
            ids = [(await only_it_waits(healthy, "x")).id, (await pulling).id]
            assert await theirs.report_batch(ids, [0, 0]) == ["accepted"] * (await theirs.status()).pulls


async def test_a_call_whose_experiment_stays_locked_gives_up_and_changes_nothing(postgres, monkeypatch):
    monkeypatch.setattr(worker, "PATIENCE_SECONDS", 0)
    url = postgres.new_store()
    async with serving(url) as server, AsyncClient(server.address, timeout=2) as impatient:
        experiment = await impatient.create("x", **SETTINGS)
        with psycopg.connect(url) as holder:
            holder.execute("SELECT 1 FROM experiments FOR UPDATE")
            with pytest.raises(UnavailableError, match="kept this call waiting"):
                await asyncio.wait_for(experiment.next(), 30)
            assert (await experiment.status()).pulls == 0


async def test_connections_that_go_silent_are_replaced_and_sigterm_does_not_wait_for_them(postgres, tmp_path):
    with Wire(postgres.port) as wire, ServerProcess(tmp_path, db=wire.leading_to(postgres.new_store())) as server:
        async with Traffic(server.address) as traffic:
            await traffic.progress()
            wire.silence()
            since = time.monotonic()
            await traffic.progress()
            assert time.monotonic() - since < 15
        await soon(lambda: health_is(server, True))
        wire.silence()
        await asyncio.sleep(3 * IDLE_SECONDS)  # The sweeper now waits for an answer.
        assert await asyncio.to_thread(server.stop) == 0


@pytest.mark.parametrize(("mode", "sessions"), [("transaction", 3), ("session", 20)])
async def test_two_replicas_work_behind_pgbouncer(postgres, mode, sessions):
    with pgbouncer(postgres, mode, sessions) as url:
        async with serving(url) as first, serving(url) as second:
            async with Traffic(first.address, second.address) as traffic:
                await traffic.progress()
            for server in (first, second):
                assert (await scrape(server)).value("stoprule_store_errors_total") == 0
        assert sql(url, "SHOW lock_timeout") == [("0",)], "no setting is left behind for the pooler's other clients"


async def test_a_replica_whose_clock_is_ahead_goes_by_the_databases(postgres, monkeypatch):
    url, real = postgres.new_store(), time.time_ns
    async with serving(url) as server:
        window = {"window": timedelta(seconds=60), "grace": timedelta(0), "missing": 0}
        ids = (await (await server.client.create("x", **SETTINGS, **window)).next_batch(10)).ids
    monkeypatch.setattr(time, "time_ns", lambda: real() + 120 * 10**9)
    async with serving(url, time.time_ns) as ahead:
        await asyncio.sleep(3 * IDLE_SECONDS)
        experiment = await ahead.client.experiment("x")
        assert await experiment.report_batch(ids, [1] * 10) == ["accepted"] * 10
        assert (await experiment.status()).expired == 0


async def test_callers_move_to_a_new_replica_and_lose_nothing(postgres, monkeypatch):
    async def served():
        return (await scrape(later)).value("stoprule_pulls_total")

    monkeypatch.setattr(app, "CONNECTION_SECONDS", 1)
    url = postgres.new_store()
    async with serving(url) as first, serving(url) as later:
        with Wire(int(first.address.rpartition(":")[2])) as service:
            async with Traffic(f"127.0.0.1:{service.server_address[1]}") as traffic:
                await traffic.progress()
                service.port = int(later.address.rpartition(":")[2])  # Only new connections go there.
                await soon(served)
                await traffic.progress()


@pytest.mark.skipif(not is_in_history(), reason="the release is not in this clone's history")
async def test_the_releases_replica_stops_at_the_upgrade_and_its_callers_lose_nothing(postgres, tmp_path):
    url, release = postgres.new_store(), Release.install(tmp_path / "release", FIRST_RELEASE)
    with ServerProcess(tmp_path, db=url, environment=release.environment) as old:
        async with AsyncClient(old.address, timeout=1) as client:
            experiment = await client.create("x", **SETTINGS)
            ids = (await experiment.next_batch(10)).ids
            await experiment.report_batch(ids[:5], [1] * 5)
            async with serving(url) as new:
                with pytest.raises(UnavailableError, match=r"has format \d"):
                    await experiment.report(ids[5], 1)
                await soon(lambda: health_is(old, False))
                fates = await (await new.client.experiment("x")).report_batch(ids, [1] * 10)
    assert fates == ["duplicate"] * 5 + ["accepted"] * 5
