"""Processes that die under load. `Traffic` checks at its end that nothing acknowledged was lost or doubled."""

import asyncio
import os
import random

import pytest

from stoprule.client import AsyncClient, UnavailableError
from tests.server.faults.test_killed_migrations import migrate_with_kills
from tests.server.faults.traffic import Traffic
from tests.support.embedded import health_is, is_serving, serving, soon
from tests.support.postgres import PASSWORD, PostgresProcess, sql
from tests.support.receivers import SECRET, receiving
from tests.support.servers import ServerProcess

pytestmark = pytest.mark.faults


@pytest.mark.timeout(3_600)
async def test_kill_9_at_random_moments_loses_nothing(db, tmp_path, request):
    """A tenth of the kills come in the migration to the current format, and the rest under load."""
    rng, environment = random.Random(1), os.environ | {"STOPRULE_WEBHOOK_SECRET": SECRET}

    def finished():
        results = {(post.body["data"]["name"], post.id) for post in receiver.posts if "outcome" in post.body["data"]}
        return {(name, message) for name, message in results if name.startswith("traffic")}

    kills = request.config.getoption("--kills")
    stalls = [("migrating", rng.randint(3, 12)) for _ in range(max(1, kills // 10))]
    await migrate_with_kills(db, tmp_path, stalls)
    async with receiving() as receiver:
        with ServerProcess(tmp_path, "--webhook", receiver.url, db=db, environment=environment) as server:
            async with Traffic(server.address, varied=True) as traffic:
                for _ in range(kills - len(stalls)):
                    await traffic.progress()
                    await asyncio.sleep(rng.uniform(0, 0.1))
                    await asyncio.to_thread(server.restart)
            await soon(lambda: len(finished()) >= len(traffic.results))
    assert sorted(name for name, _ in finished()) == sorted(traffic.results), "each result is posted, under one id"
    print(f"{sum(map(len, traffic.rewards.values())):,} rewards in {len(traffic.results):,} experiments")


async def test_a_synchronous_standby_that_is_promoted_has_all_that_was_acknowledged(postgres):
    with (
        PostgresProcess(postgres.programs) as primary,
        PostgresProcess(postgres.programs, standby_of=primary) as standby,
    ):
        sql(primary.url(), "ALTER SYSTEM SET synchronous_standby_names = '*'")
        sql(primary.url(), "SELECT pg_reload_conf()")
        await soon(lambda: sql(primary.url(), "SELECT sync_state FROM pg_stat_replication") == [("sync",)])
        url = primary.url().replace("/postgres", f",127.0.0.1:{standby.port}/postgres?target_session_attrs=read-write")
        async with serving(url) as server, Traffic(server.address) as traffic:
            await traffic.progress()
            await asyncio.to_thread(standby.crash)
            # The primary commits on its own now. To acknowledge that would be to lose it below.
            await soon(lambda: sql(primary.url(), "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
            await asyncio.to_thread(primary.crash)
            await asyncio.to_thread(standby.start)
            assert await asyncio.to_thread(sql, standby.url(), "SELECT pg_promote()") == [(True,)]
            await traffic.progress()
            await soon(lambda: health_is(server, True))


async def test_two_replicas_keep_one_history_and_one_goes_on_when_the_other_is_killed(tmp_path, postgres):
    url = postgres.new_store()
    with ServerProcess(tmp_path, "--log-level", "debug", db=url) as victim:
        async with serving(url) as survivor, Traffic(victim.address, survivor.address) as traffic:
            await soon(lambda: len(traffic.results) > 1)
            await traffic.progress()
            await asyncio.to_thread(victim.kill)
            await traffic.progress()
        assert "store failed" not in victim.output()
        assert PASSWORD not in victim.output()


async def test_while_postgres_is_down_calls_are_unavailable_and_then_it_recovers(postgres, capfd):
    url = postgres.new_store()
    async with serving(url) as busy, serving(url) as idle, Traffic(busy.address) as traffic:
        await traffic.progress()
        await asyncio.to_thread(postgres.crash)
        try:
            for server in (busy, idle):
                await soon(lambda server=server: health_is(server, False))
            assert await is_serving(busy, "liveness")
            async with AsyncClient(busy.address, timeout=3) as impatient:
                with pytest.raises(UnavailableError, match="the store is failing") as caught:
                    await impatient.experiment("traffic-0")
        finally:
            await asyncio.to_thread(postgres.start)
        await soon(lambda: health_is(idle, True))
        await traffic.progress()
        await soon(lambda: health_is(busy, True))
    assert PASSWORD not in str(caught.value) + "".join(capfd.readouterr())
