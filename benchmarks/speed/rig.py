"""Servers to measure, callers to load them, and the figures that come of it."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import grpc
import numpy as np

from benchmarks.speed import caller
from stoprule.client import Experiment
from stoprule.v1.pulls_pb2 import NextRequest, ReportRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.wire.transport.channel import CLIENT_OPTIONS
from tests.support.postgres import PostgresProcess, sql
from tests.support.servers import ServerProcess

TURN_SECONDS = 0.4
_request_ids = itertools.count(time.time_ns())


@dataclass(frozen=True)
class Rig:
    folder: Path
    postgres: PostgresProcess | None
    replicas: int
    scale: float
    rounds: int

    @contextmanager
    def servers(self, name: str = "store") -> Iterator[list[ServerProcess]]:
        """The replicas of a new, empty store."""
        with ExitStack() as stack:
            db = self.postgres.new_database() if self.postgres else self.folder / f"{name}.db"
            if self.postgres:
                stack.callback(sql, self.postgres.url(), f"DROP DATABASE {db.rpartition('/')[2]} WITH (FORCE)")
            yield [stack.enter_context(ServerProcess(self.folder, db=db)) for _ in range(self.replicas)]


@dataclass(frozen=True)
class Timings:
    seconds: Sequence[float]
    """Of each step."""
    elapsed: float
    cpu: float = 0
    """The seconds of computing meanwhile. Other work on the machine changes it little."""

    @property
    def rate(self) -> float:
        return len(self.seconds) / self.elapsed

    @property
    def cpu_ms(self) -> float:
        """For each step."""
        return self.cpu / len(self.seconds) * 1e3

    def ms(self, percentile: float) -> float:
        return float(np.percentile(self.seconds, percentile)) * 1e3

    def __add__(self, other: "Timings") -> "Timings":
        return Timings([*self.seconds, *other.seconds], self.elapsed + other.elapsed, self.cpu + other.cpu)

    def __str__(self) -> str:
        return f"p50 {self.ms(50):.1f} ms, p99 {self.ms(99):.1f} ms"


def timed(step: Callable[[], object], seconds: float) -> Timings:
    marks = [time.perf_counter()]
    while marks[-1] - marks[0] < seconds:
        step()
        marks.append(time.perf_counter())
    return Timings(np.diff(marks).tolist(), marks[-1] - marks[0])


def metered(servers: Sequence[ServerProcess], measure: Callable[[], Timings]) -> Timings:
    def cpu() -> float:
        stats = [Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split() for server in servers]
        return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")

    before = cpu()
    timings = measure()
    return replace(timings, cpu=timings.cpu + cpu() - before)


@contextmanager
def calling(servers: Sequence[ServerProcess], work: str) -> Iterator[Callable[..., Timings]]:
    """Start a `caller`, and give what has it work for a turn. The CPU time is that of it and the servers together."""

    def turn(seconds: float = TURN_SECONDS) -> Timings:
        print(seconds, file=process.stdin, flush=True)
        return Timings(*json.loads(process.stdout.readline()))

    command = [sys.executable, "-m", caller.__name__, work, *(server.address for server in servers)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=servers[0].environment, text=True, **pipes) as process:
        turn()  # Until it has had a turn, it may still be starting.
        yield lambda *seconds: metered(servers, partial(turn, *seconds))


def alternately(*measures: Callable[[], Timings], rounds: int = 3) -> list[Timings]:
    """Taking turns makes a change in the machine's load fall on all alike."""
    taken = [[measure() for measure in measures] for _ in range(rounds)]
    return [sum(column[1:], column[0]) for column in zip(*taken, strict=True)]


def pair(experiment: Experiment, rng: np.random.Generator) -> None:
    experiment.report(experiment.next().id, rng.random() < 0.3)


def batch_pair(experiment: Experiment, rng: np.random.Generator, size: int) -> None:
    ids = experiment.next_batch(size).ids
    experiment.report_batch(ids, rng.random(len(ids)) < 0.3)


def crowd(addresses: Sequence[str], names: Sequence[str], callers: int, seconds: float) -> Timings:
    """The unary calls of callers that each take a pull of one of the experiments and report it, again and again."""
    rng, taken = np.random.default_rng(0), []

    async def clocked(call: Awaitable):
        started = time.perf_counter()
        reply = await call
        taken.append(time.perf_counter() - started)
        return reply

    async def call(stub: ExperimentServiceStub, until: float) -> None:
        while time.perf_counter() < until:
            name = names[rng.integers(len(names))]
            pull = await clocked(stub.Next(NextRequest(name=name, request_id=f"{next(_request_ids):x}")))
            report = ReportRequest(
                name=name,
                request_id=f"{next(_request_ids):x}",
                pull_id=pull.assigned.pull_id,
                reward=rng.random() < 0.3,
            )
            await clocked(stub.Report(report))

    async def run() -> Timings:
        channels = [grpc.aio.insecure_channel(address, CLIENT_OPTIONS) for address in addresses]
        await asyncio.gather(*(channel.channel_ready() for channel in channels))
        stubs, started = itertools.cycle(map(ExperimentServiceStub, channels)), time.perf_counter()
        await asyncio.gather(*(call(next(stubs), started + seconds) for _ in range(callers)))
        elapsed = time.perf_counter() - started
        await asyncio.gather(*(channel.close() for channel in channels))
        return Timings(taken, elapsed)

    return asyncio.run(run())
