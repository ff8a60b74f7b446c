"""The sticky stores, on a real Valkey or Redis."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import redis
import redis.asyncio

from stoprule.client import Assignment, AsyncClient, Client, InvalidArgumentError, UnavailableError
from stoprule.client.redis import AsyncRedisStore, RedisStore
from tests.support.docs import code_blocks
from tests.support.valkey import valkey


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with valkey(tmp_path_factory.mktemp("valkey")) as url:
        yield url


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


async def test_workers_of_both_kinds_keep_each_other_s_arms(client, server, url, name, leased):
    experiment = client.create(name, **leased, weights={"a": 1, "b": 0})
    with experiment.local(store=RedisStore(url)) as local:
        assert local.assign("用户") == Assignment("a", enrolled=True, is_new=True)
    experiment.update(weights={"a": 0, "b": 1})
    async with AsyncClient(server.address) as other:
        local = await (await other.experiment(name)).local(store=(store := AsyncRedisStore(url)))
        assert await local.assign("用户") == Assignment("a", enrolled=True)
        assert await local.assign("bob") == Assignment("b", enrolled=True, is_new=True)
        await local.report("用户", 1)
    await store.close()
    experiment.update(weights={"a": 1, "b": 0})
    with experiment.local(store=RedisStore(redis.Redis.from_url(url, decode_responses=True))) as local:
        assert local.assign("bob") == Assignment("b", enrolled=True)
    status = experiment.status()
    assert (status.pulls, status.observations, status.arm_conflicts) == (2, 1, 0)


async def test_of_those_that_race_for_a_key_one_wins_and_all_hear_of_it(url, name):
    blocking, awaited = RedisStore(url), AsyncRedisStore(connection := redis.asyncio.from_url(url))
    with ThreadPoolExecutor(4) as threads:
        for key in (f"{name}:{number}" for number in range(20)):
            theirs = threads.map(blocking.setdefault, [key] * 4, "abcd")
            ours = await asyncio.gather(*map(awaited.setdefault, [key] * 4, "efgh"))
            assert {*theirs, *ours} == {blocking.get(key)} == {await awaited.get(key)}
    blocking.close()
    await connection.aclose()


@pytest.mark.parametrize("given", [False, True], ids=["url", "client"])
async def test_more_calls_at_once_than_a_pool_has_connections_lose_no_reward(server, url, name, leased, given):
    connection = redis.asyncio.from_url(url, max_connections=5)
    store = AsyncRedisStore(connection if given else f"{url}?socket_timeout=30&socket_connect_timeout=30")
    async with AsyncClient(server.address) as client:
        experiment = await client.create(name, **leased)
        async with await experiment.local(store=store) as local:
            await asyncio.gather(*map(local.assign, range(300)))
            await asyncio.gather(*(local.report(unit, 1) for unit in range(300)))
        assert (await experiment.status()).observations == 300
    await store.close()
    await connection.aclose()


def test_more_threads_at_once_than_a_pool_has_connections_all_succeed(url, name):
    store, together = RedisStore(f"{url}?socket_timeout=30&socket_connect_timeout=30"), threading.Barrier(150)

    def call(number):
        together.wait()
        return store.setdefault(f"{name}:{number}", str(number))

    redis.Redis.from_url(url).client_pause(1_000, all=False)  # Each write holds its connection meanwhile.
    with ThreadPoolExecutor(150) as threads:
        assert list(threads.map(call, range(150))) == list(map(str, range(150)))
    store.close()


async def test_calls_that_wait_for_a_silent_store_give_up_together(monkeypatch):
    monkeypatch.setattr("stoprule.client.redis._SILENCE_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = AsyncRedisStore(f"redis://127.0.0.1:{silent.getsockname()[1]}?socket_timeout=0.3&max_connections=2")
        errors = await asyncio.gather(*map(store.get, "k" * 100), return_exceptions=True)
        await store.close()
    assert {type(error) for error in errors} == {UnavailableError}
    assert sum("has answered no call" in str(error) for error in errors) == 98


async def test_entries_are_kept_for_good_or_for_their_ttl(url, name):
    day, awaited = timedelta(days=1), AsyncRedisStore(url, ttl=timedelta(days=2))
    RedisStore(url).setdefault(f"{name}:0", "value")
    RedisStore(url, ttl=day).setdefault(f"{name}:1", "value")
    await awaited.setdefault(f"{name}:2", "value")
    await awaited.close()
    seconds = [redis.Redis.from_url(url).ttl(f"{name}:{number}") for number in range(3)]
    assert seconds == [-1, pytest.approx(86_400, abs=600), pytest.approx(2 * 86_400, abs=600)]


async def test_a_store_that_is_down_raises_and_enrols_nobody(client, dead_address, name, leased):
    with client.create(name, **leased).local(store=RedisStore(f"redis://{dead_address}")) as local:
        with pytest.raises(UnavailableError, match="sticky store"):
            local.assign("ann")
        assert local.deliveries.queued == 0
    with pytest.raises(UnavailableError, match="sticky store"):
        await AsyncRedisStore(f"redis://{dead_address}").setdefault("key", "value")


def test_a_mistake_is_named_and_shows_no_password(client, url, name, leased):
    mistakes = [
        ("server: must be a URL such as", lambda: RedisStore("127.0.0.1:6379")),
        ("server: must be a URL such as", lambda: RedisStore("redis://me:secret/x@127.0.0.1")),
        ("server: .* from `redis`", lambda: RedisStore(redis.asyncio.from_url(url))),
        ("server: .* from `redis.asyncio`", lambda: AsyncRedisStore(redis.from_url(url))),
        ("ttl: ", lambda: RedisStore(url, ttl=60)),
        ("store: .*AsyncClient", lambda: client.create(name, **leased).local(store=AsyncRedisStore(url))),
    ]
    for message, call in mistakes:
        with pytest.raises(InvalidArgumentError, match=message) as raised:
            call()
        assert "secret" not in str(raised.value)


def test_the_guide_s_snippet_runs(client, url, name, leased):
    [snippet] = [block for block in code_blocks("docs/local-assignment.md", "py") if "RedisStore" in block]
    experiment = client.create(name, **leased)
    exec(snippet.replace("redis://127.0.0.1:6379", url), {"experiment": experiment, "timedelta": timedelta})
    assert redis.Redis.from_url(url).ttl(f"stoprule:{experiment.uid}:ann") > 0
