"""What a call costs over HTTP, against the same call over gRPC."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

import aiohttp
import grpc
import numpy as np
from google.protobuf import json_format
from google.protobuf.message import Message

from benchmarks.speed.rig import ENDLESS, Rig, Timings, batch_pair
from stoprule.client import Client
from stoprule.v1.pulls_pb2 import NextRequest, NextResponse, ReportRequest, ReportResponse
from stoprule.wire.transport.channel import CLIENT_OPTIONS
from tests.support.servers import ServerProcess

SECONDS, ROUNDS = 0.5, 8
SERVICE = "/stoprule.v1.ExperimentService/"
Send = Callable[[str, Message, type[Message]], Awaitable[Message]]
_request_ids = itertools.count()


def measure(rig: Rig) -> Iterator[str]:
    with rig.servers() as (server, *_):
        server.flags = (*server.flags, "--http-api")
        server.restart()
        with Client(server.address) as client:
            experiment, rng = client.create("calls", **ENDLESS), np.random.default_rng(0)
            for _ in range(20):  # Past the burst of folds that an experiment starts with.
                batch_pair(experiment, rng, 1_000)
        for callers in (1, 32):
            costs = asyncio.run(_compare(server, callers))
            grpc_timings, grpc_cpu = costs["gRPC"]
            for way, (timings, cpu) in costs.items():
                yield (
                    f"{way}, {callers} at once: {timings.rate:,.0f} calls/s, {grpc_timings.rate / timings.rate:.2f}x "
                    f"gRPC's time; server CPU {cpu * 1e6:,.0f} us a call, {cpu / grpc_cpu:.2f}x; {timings}"
                )


async def _compare(server: ServerProcess, callers: int) -> dict[str, tuple[Timings, float]]:
    """For each transport, its calls and the server's CPU seconds for one. They take turns."""
    async with (
        grpc.aio.insecure_channel(server.address, CLIENT_OPTIONS) as channel,
        aiohttp.ClientSession(f"http://{server.http_address}", raise_for_status=True) as session,
    ):
        stubs = {method: channel.unary_unary(SERVICE + method) for method in ("Next", "Report")}

        async def post(method: str, body: bytes | str, kind: str) -> bytes:
            async with session.post(SERVICE + method, data=body, headers={"Content-Type": kind}) as reply:
                return await reply.read()

        async def over_grpc(method: str, request: Message, kind: type[Message]) -> Message:
            return kind.FromString(await stubs[method](request.SerializeToString()))

        async def in_binary(method: str, request: Message, kind: type[Message]) -> Message:
            return kind.FromString(await post(method, request.SerializeToString(), "application/proto"))

        async def in_json(method: str, request: Message, kind: type[Message]) -> Message:
            text = json_format.MessageToJson(request, indent=None)
            return json_format.Parse(await post(method, text, "application/json"), kind())

        ways = {"gRPC": over_grpc, "HTTP in binary": in_binary, "HTTP in JSON": in_json}
        timings, cpu = dict.fromkeys(ways, Timings([], 0)), dict.fromkeys(ways, 0.0)
        for _, (way, send) in itertools.product(range(ROUNDS), ways.items()):
            before = _cpu_seconds(server)
            timings[way] += await _pairs(send, callers)
            cpu[way] += _cpu_seconds(server) - before
    return {way: (timings[way], cpu[way] / len(timings[way].seconds)) for way in ways}


async def _pairs(send: Send, callers: int) -> Timings:
    taken, started, rng = [], time.perf_counter(), np.random.default_rng(0)

    async def caller() -> None:
        while (first := time.perf_counter()) < started + SECONDS:
            pull = await send("Next", NextRequest(name="calls", request_id=f"{next(_request_ids)}"), NextResponse)
            second = time.perf_counter()
            fields = {"pull_id": pull.assigned.pull_id, "reward": rng.random() < 0.3}
            await send(
                "Report", ReportRequest(name="calls", request_id=f"{next(_request_ids)}", **fields), ReportResponse
            )
            taken.extend((second - first, time.perf_counter() - second))

    await asyncio.gather(*(caller() for _ in range(callers)))
    return Timings(taken, time.perf_counter() - started)


def _cpu_seconds(server: ServerProcess) -> float:
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9
