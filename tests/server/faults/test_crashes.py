"""Processes that die under load. `Traffic` checks at its end that nothing acknowledged was lost or doubled."""

import asyncio
import random

import pytest

from stoprule.client import AsyncClient, UnavailableError
from tests.server.faults.traffic import Traffic
from tests.support.embedded import health_is, is_serving, serving, soon
from tests.support.postgres import PASSWORD
from tests.support.servers import ServerProcess

pytestmark = pytest.mark.faults


@pytest.mark.timeout(1_800)
async def test_kill_9_at_random_moments_loses_nothing(tmp_path, request):
    rng = random.Random(1)
    with ServerProcess(tmp_path) as server:
        async with Traffic(server.address) as traffic:
            for _ in range(request.config.getoption("--kills")):
                await traffic.progress()
                await asyncio.sleep(rng.uniform(0, 0.1))
                await asyncio.to_thread(server.restart)
    print(f"{sum(map(len, traffic.rewards.values())):,} rewards in {len(traffic.results):,} experiments")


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
            async with AsyncClient(busy.address, timeout=0.5) as impatient:
                with pytest.raises(UnavailableError, match="the store is failing") as caught:
                    await impatient.experiment("traffic-0")
        finally:
            await asyncio.to_thread(postgres.start)
        await soon(lambda: health_is(idle, True))
        await traffic.progress()
        await soon(lambda: health_is(busy, True))
    assert PASSWORD not in str(caught.value) + "".join(capfd.readouterr())
