"""A real server on the test's own event loop. It starts in milliseconds, and takes a clock."""

import asyncio
import inspect
import time
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import asynccontextmanager, contextmanager

import aiohttp
import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from stoprule.client import AsyncClient, BestArm, Binary
from stoprule.server.app import Config, Server

SETTINGS = {"arms": ["a", "b"], "goal": BestArm(), "reward": Binary(), "seed": 1, "max_pulls": 10**6}


class Clock:
    """The real time, and a shift."""

    def __init__(self):
        self.seconds_ahead = 0

    def __call__(self):
        return time.time_ns() + self.seconds_ahead * 10**9


@asynccontextmanager
async def serving(db, clock=time.time_ns, **config):
    """The server, with a client of it as `.client`."""
    config = Config(db=str(db), listen="127.0.0.1:0", http="127.0.0.1:0", **config)
    async with Server(config, clock) as server, AsyncClient(server.address) as server.client:
        yield server


@contextmanager
def serving_in_a_thread(db, clock=time.time_ns, **config):
    """For a test that blocks, as one with a browser does."""
    started, ended = Future(), Future()

    async def serve():
        async with serving(db, clock, **config) as server:
            started.set_result(server)
            await asyncio.wrap_future(ended)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, serve())
        try:
            yield next(as_completed([started, running])).result()
        finally:
            ended.set_result(None)
            running.result()


async def soon(condition, seconds=60):
    """The first truthy value that `condition` gives, awaited if need be."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)


async def finish(experiment):
    """Play until there is a result. The arm "b" always wins."""
    while (batch := await experiment.next_batch(100)).result is None:
        await experiment.report_batch(batch.ids, [arm == "b" for arm in batch.arms])
    return batch.result


async def fetch(server, path, scheme="http", **options):
    """A page's status, text and headers."""
    async with aiohttp.ClientSession() as web, web.get(f"{scheme}://{server.http_address}{path}", **options) as reply:
        return reply.status, await reply.text(), reply.headers


async def is_serving(server, service=""):
    async with grpc.aio.insecure_channel(server.address) as channel:
        reply = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
    return reply.status == reply.SERVING


async def health_is(server, expected):
    """Whether both ports say so."""
    return await is_serving(server) == expected and (await fetch(server, "/healthz"))[0] == (200 if expected else 503)
