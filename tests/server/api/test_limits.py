"""Past a limit, a call is refused at once, and the refusal names the limit."""

import asyncio
import threading

import grpc
import pytest

from stoprule.client import ResourceExhaustedError
from stoprule.server.api import load
from stoprule.wire.transport.channel import MAX_MESSAGE_BYTES
from stoprule.wire.transport.rpc_status import from_rpc_error
from tests.support.embedded import SETTINGS, Clock, finish, health_is, serving, soon


async def test_overload_is_refused_while_the_admitted_calls_still_wait(tmp_path):
    clock, running = Clock(), threading.Event()
    running.set()
    async with serving(tmp_path / "store.db", lambda: running.wait(60) and clock(), max_calls=5) as server:
        experiment = await server.client.create("busy", **SETTINGS)
        running.clear()  # The writer asks the time for every call, so this holds it up.
        calls = [asyncio.create_task(experiment.next()) for _ in range(8)]
        try:
            await soon(lambda: sum(call.done() for call in calls) == 3)
            refusals = [call.exception() for call in calls if call.done()]
            assert await health_is(server, True)
        finally:
            running.set()
        await asyncio.wait(calls)
        assert all(isinstance(each, ResourceExhaustedError) and "limit of 5 calls" in str(each) for each in refusals)
        assert (await experiment.status()).pulls == 5


async def test_the_bytes_in_progress_are_limited_and_given_back(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "MAX_BYTES_IN_PROGRESS", 2_000)
    async with serving(tmp_path / "store.db") as server:
        experiment = await server.client.create("large", **SETTINGS)
        with pytest.raises(ResourceExhaustedError, match="MiB of requests in progress"):
            await experiment.report_batch([1] * 500, [0] * 500)
        for _ in range(5):
            assert set(await experiment.report_batch([1] * 50, [0] * 50)) == {"unknown"}


async def test_watchers_are_limited_and_one_that_leaves_makes_room(tmp_path):
    async with serving(tmp_path / "store.db", max_watchers=1) as server:
        experiment = await server.client.create("watched", **SETTINGS)
        result = await finish(experiment)
        first = server.client.watch()
        await anext(first)
        with pytest.raises(ResourceExhaustedError, match=r"limit of 1 watchers \(--max-watchers\)"):
            await experiment.wait()
        await first.aclose()

        async def admitted():
            return await asyncio.gather(experiment.wait(), return_exceptions=True) == [result]

        await soon(admitted)


def test_a_message_over_the_limit_is_refused_with_the_limit(server):
    with pytest.raises(grpc.RpcError) as caught:
        server.channel.unary_unary("/stoprule.v1.ExperimentService/Report")(bytes(MAX_MESSAGE_BYTES + 1), timeout=60)
    error = from_rpc_error(caught.value)
    assert isinstance(error, ResourceExhaustedError)
    assert str(MAX_MESSAGE_BYTES) in str(error)
