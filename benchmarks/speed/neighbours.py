"""A small experiment's 99th percentile beside each heavy load, against its own when the server is quiet."""

import asyncio
import multiprocessing
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from multiprocessing.synchronize import Event

import aiohttp
import grpc
import numpy as np

from benchmarks.speed.caller import ENDLESS, new_units
from benchmarks.speed.rig import Rig, batch_pair, pair, timed
from stoprule.client import AsyncClient, Client, Continuous, Metric, NoWorseThan, Ratio
from stoprule.v1.pulls_pb2 import NextBatchRequest, NextRequest, ReportBatchRequest
from stoprule.v1.service_pb2 import WatchRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.wire.transport.channel import CLIENT_OPTIONS

SECONDS = 3
_TEN_ARMS = ENDLESS | {"arms": list("abcdefghij"), "max_backlog": 10**8}
Round = Callable[[], Awaitable[object]]


class Loads:
    """Each method sets a load up, and gives one round of it. They go by generated stubs, as the SDK would cut them."""

    def __init__(self, client: AsyncClient, channel: grpc.aio.Channel, http: str) -> None:
        self._client, self._channel, self._stub, self._http = client, channel, ExperimentServiceStub(channel), http

    async def refused_batches(self) -> Round:
        request = ReportBatchRequest(name="absent", units=new_units(100_000), rewards=[1] * 100_000)
        return partial(self._send, request.SerializeToString())

    async def oversized_batch(self) -> Round:
        return partial(self._send, b"\x22\x80\x80\x80\x1c" + b"\x81\x01" * 28 * 2**20)

    async def published_policy(self) -> Round:
        await self._client.create("serial", **_TEN_ARMS | {"delta": 0.05}, policy="track-and-stop")
        return partial(self._stub.NextBatch, NextBatchRequest(name="serial", count=100_000))

    async def forty_batches(self) -> Round:
        names = [(await self._client.create(f"large-{number}", **_TEN_ARMS)).name for number in range(40)]
        return lambda: asyncio.gather(*(self._stub.NextBatch(NextBatchRequest(name=n, count=100_000)) for n in names))

    async def batches_of_units(self) -> Round:
        await self._client.create("units", **_TEN_ARMS)
        batches = iter([NextBatchRequest(name="units", request_id=n, units=new_units(100_000)) for n in "abc"] * 100)
        return lambda: self._stub.NextBatch(next(batches))

    async def watchers(self) -> Round:
        await (await self._client.create("wide", **ENDLESS | {"arms": map(str, range(10_000))})).cancel()
        return lambda: asyncio.gather(*(self._first(self._stub.Watch(WatchRequest())) for _ in range(200)))

    async def finished_experiment(self) -> Round:
        await self.watchers()
        return partial(self._stub.Next, NextRequest(name="wide"))

    async def burst(self) -> Round:
        await self._client.create("burst", **_TEN_ARMS)
        return lambda: asyncio.gather(*(self._stub.Next(NextRequest(name="burst")) for _ in range(1_900)))

    async def mass_expiry(self) -> Round:
        experiment = await self._client.create(
            "due", **ENDLESS, window=timedelta(seconds=1), missing=0, grace=timedelta()
        )
        await experiment.update(hold_expiry=True)
        for _ in range(20):
            await experiment.next_batch(100_000)

        async def expire() -> None:
            await experiment.update(hold_expiry=False)
            await asyncio.sleep(SECONDS)

        return expire

    async def full_scrape(self) -> Round:
        for number in range(300):
            experiment = await self._client.create(f"x{number}", **ENDLESS)
            await experiment.report_batch((await experiment.next_batch(20)).ids, [0] * 20)

        async def scrape() -> None:
            async with aiohttp.ClientSession() as web, web.get(f"http://{self._http}/metrics") as reply:
                await reply.read()

        return scrape

    async def segments_at_every_limit(self) -> Round:
        rng, segments = np.random.default_rng(0), {name: [f"v{n}" for n in range(20)] for name in "abcde"}
        guardrails = [NoWorseThan("a", by=1e-9, each=name) for name in "ab"] + [NoWorseThan("a", by=1e-9)] * 16
        metrics = {f"ratio {place}": Metric(Ratio("x", "y"), bar) for place, bar in enumerate(guardrails)}
        metrics |= dict.fromkeys("xy", Metric(Continuous()))
        settings = ENDLESS | {"arms": list("abcd"), "max_backlog": 10**8, "metrics": metrics, "segments": segments}
        experiment = await self._client.create("segments", **settings)
        columns = {name: rng.choice(values, 100_000).tolist() for name, values in segments.items()}

        async def one_round() -> None:
            ids = (await experiment.next_batch(100_000, segments=columns)).ids
            terms = {name: 1 + rng.random(len(ids)) for name in "xy"}
            await experiment.report_batch(ids, rng.random(len(ids)) < 0.3, metrics=terms)
            await experiment.status()

        return one_round

    async def _send(self, body: bytes) -> None:
        with suppress(grpc.RpcError):
            await self._channel.unary_unary("/stoprule.v1.ExperimentService/ReportBatch")(body)

    async def _first(self, stream: grpc.aio.UnaryStreamCall) -> None:
        await stream.read()
        stream.cancel()


def beside_each_load(rig: Rig) -> Iterator[str]:
    rng, spawning = np.random.default_rng(0), multiprocessing.get_context("spawn")
    for load in (name for name in vars(Loads) if not name.startswith("_")):
        with rig.servers(load) as (server, *_), Client(server.address) as client:
            small = client.create("small", **ENDLESS)
            for _ in range(10):
                batch_pair(small, rng, 1_000)
            ready, go = spawning.Event(), spawning.Event()
            process = spawning.Process(target=_bear, args=(load, server.address, server.http_address, ready, go))
            process.start()
            try:
                while not ready.wait(0.1):
                    if not process.is_alive():
                        raise RuntimeError(f"the load {load} could not be set up")
                quiet = timed(partial(pair, small, rng), SECONDS / 2)
                go.set()
                beside = timed(partial(pair, small, rng), SECONDS)
            finally:
                process.kill()
                process.join()
        ratio = beside.ms(99) / quiet.ms(99)
        yield f"Beside {load}: {beside}, longest {beside.ms(100):.0f} ms; {ratio:.1f}x the quiet {quiet.ms(99):.1f} ms"


def _bear(load: str, address: str, http: str, ready: Event, go: Event) -> None:
    async def run() -> None:
        async with AsyncClient(address) as client, grpc.aio.insecure_channel(address, CLIENT_OPTIONS) as channel:
            one_round = await getattr(Loads(client, channel, http), load)()
            ready.set()
            await asyncio.to_thread(go.wait)
            until = time.monotonic() + 2 * SECONDS
            while time.monotonic() < until:
                await one_round()

    asyncio.run(run())
