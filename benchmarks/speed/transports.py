"""What a call costs over HTTP, against the same call over gRPC."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

import aiohttp
import grpc
import numpy as np
from google.protobuf import json_format
from google.protobuf.message import Message

from benchmarks.speed.caller import ENDLESS
from benchmarks.speed.rig import Rig, Timings, alternately, batch_pair, metered
from stoprule.client import Client
from stoprule.v1.pulls_pb2 import NextRequest, NextResponse, ReportRequest, ReportResponse
from stoprule.wire.transport.channel import CLIENT_OPTIONS
from tests.support.servers import ServerProcess

SECONDS = 1
SERVICE = "/stoprule.v1.ExperimentService/"
Send = Callable[[str, Message, type[Message]], Awaitable[Message]]
_request_ids = map(str, itertools.count(time.time_ns()))


def measure(rig: Rig) -> Iterator[str]:
    ways = {"gRPC": _over_grpc, "HTTP in binary": _over_http, "HTTP in JSON": partial(_over_http, json=True)}
    with rig.servers() as (server, *_):
        server.flags = (*server.flags, "--http-api")
        server.restart()
        with Client(server.address) as client:
            experiment, rng = client.create("calls", **ENDLESS), np.random.default_rng(0)
            for _ in range(20):  # Past the burst of folds that an experiment starts with.
                batch_pair(experiment, rng, 1_000)

        def turn(way: Callable, callers: int) -> Timings:
            return metered([server], lambda: asyncio.run(_pairs(way(server), callers)))

        for callers in (1, 32):
            taken = alternately(*(partial(turn, way, callers) for way in ways.values()), rounds=rig.rounds)
            for name, own in zip(ways, taken, strict=True):
                yield (
                    f"{name}, {callers} at once: {own.rate:,.0f} calls/s, {taken[0].rate / own.rate:.2f}x gRPC's time; "
                    f"server CPU {own.cpu_ms:.2f} ms a call, {own.cpu_ms / taken[0].cpu_ms:.2f}x; {own}"
                )


@asynccontextmanager
async def _over_grpc(server: ServerProcess) -> AsyncIterator[Send]:
    async def send(method: str, request: Message, kind: type[Message]) -> Message:
        return kind.FromString(await stubs[method](request.SerializeToString()))

    async with grpc.aio.insecure_channel(server.address, CLIENT_OPTIONS) as channel:
        stubs = {method: channel.unary_unary(SERVICE + method) for method in ("Next", "Report")}
        await channel.channel_ready()
        yield send


@asynccontextmanager
async def _over_http(server: ServerProcess, *, json: bool = False) -> AsyncIterator[Send]:
    async def send(method: str, request: Message, kind: type[Message]) -> Message:
        body = json_format.MessageToJson(request, indent=None) if json else request.SerializeToString()
        async with session.post(SERVICE + method, data=body) as reply:
            return json_format.Parse(await reply.read(), kind()) if json else kind.FromString(await reply.read())

    headers = {"Content-Type": "application/json" if json else "application/proto"}
    async with aiohttp.ClientSession(
        f"http://{server.http_address}", headers=headers, raise_for_status=True
    ) as session:
        yield send


async def _pairs(connection: AbstractAsyncContextManager[Send], callers: int) -> Timings:
    taken, rng = [], np.random.default_rng(0)

    async def caller() -> None:
        while (first := time.perf_counter()) < started + SECONDS:
            pull = await send("Next", NextRequest(name="calls", request_id=next(_request_ids)), NextResponse)
            second, fields = time.perf_counter(), {"pull_id": pull.assigned.pull_id, "reward": rng.random() < 0.3}
            await send("Report", ReportRequest(name="calls", request_id=next(_request_ids), **fields), ReportResponse)
            taken.extend((second - first, time.perf_counter() - second))

    async with connection as send:
        started = time.perf_counter()
        await asyncio.gather(*(caller() for _ in range(callers)))
        return Timings(taken, time.perf_counter() - started)
