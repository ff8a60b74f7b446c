"""A caller in a process of its own, so that nothing else in the benchmark shares its interpreter.

Its arguments are the work and the servers' addresses. For each line that it reads, which holds a number of seconds, it
works for that long. It then prints the time of each step, the time of them all, and its CPU time.
"""

import asyncio
import hashlib
import itertools
import json
import os
import random
import sys
import time
from bisect import bisect_right
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc
import numpy as np

from stoprule import client as sdk
from stoprule.v1.local_pb2 import ExposeUnitsRequest, LeaseWeightsRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub

BATCH = 1_000
ENDLESS = {"arms": list("abcde"), "goal": sdk.BestArm(), "reward": sdk.Binary(), "delta": 1e-30, "max_pulls": 10**12}
"""With arms that are all alike, it never ends."""
_WINDOW = {"window": timedelta(hours=1), "missing": 0}
_PATIENCE = 600
"""In seconds. On a busy machine, retries would be measured too."""
_METRICS = [f"m{number}" for number in range(5)]
_SEGMENTS = {"device": ["mobile", "desktop"], "country": [f"c{n}" for n in range(20)], "plan": ["free", "paid"]}
_rng = np.random.default_rng(0)

Step = Callable[[], object]
Turn = tuple[list[float], float, float]


class Caller:
    """Each kind of work is a method that makes up one step's units, which is not timed, and gives the step."""

    def __init__(self, work: str, address: str) -> None:
        settings = {"exposures": _WINDOW | {"lease": timedelta(minutes=1)}}.get(work, {})
        if work.endswith("metrics"):
            settings = {"metrics": dict.fromkeys(_METRICS, sdk.Metric(sdk.Binary()))}
        if work.endswith("segments"):
            settings = {"segments": _SEGMENTS}
        self._experiment = sdk.Client(address).create(work, **ENDLESS, **settings, exist_ok=True)
        self._stub = ExperimentServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        self._prepare = getattr(self, work)
        for _ in range(20 if work == "by_unit" else 0):  # A small index of units would flatter it.
            ids = self._experiment.next_batch(units=new_units(10_000)).ids
            self._experiment.report_batch(ids, _rng.random(len(ids)) < 0.3)
        for _ in range(20):  # Epochs are tiny at first, so that an experiment starts with a burst of folds.
            (self.by_id if work.startswith("one") else self._prepare)()()

    def turn(self, seconds: float) -> Turn:
        taken, cpu = list[float](), 0.0
        while sum(taken) < seconds:
            step, before, started = self._prepare(), time.process_time(), time.perf_counter()
            step()
            taken.append(time.perf_counter() - started)
            cpu += time.process_time() - before
        return taken, sum(taken), cpu

    def one(self) -> Step:
        return lambda: self._experiment.report(self._experiment.next().id, _rng.random() < 0.3)

    def one_by_unit(self) -> Step:
        [unit] = new_units(1)
        return lambda: (self._experiment.next(unit), self._experiment.report(unit=unit, reward=_rng.random() < 0.3))

    def by_id(self) -> Step:
        return lambda: self._experiment.report_batch(self._experiment.next_batch(BATCH).ids, _rewards())

    def by_unit(self) -> Step:
        units = new_units(BATCH)
        return lambda: (self._experiment.next_batch(units=units), self._report(units))

    def exposures(self) -> Step:
        name, units = self._experiment.name, new_units(BATCH)
        lease = self._stub.LeaseWeights(LeaseWeightsRequest(name=name))
        hashes = (hashlib.sha256(f"{lease.salt}:{unit}".encode()).digest() for unit in units)
        request = ExposeUnitsRequest(
            name=name,
            request_id=f"{time.time_ns():x}",
            units=units,
            versions=[lease.version] * BATCH,
            arm_indexes=[bisect_right(lease.bounds, int.from_bytes(digest[:4])) for digest in hashes],
            time_micros=[time.time_ns() // 1_000] * BATCH,
        )
        return lambda: (self._stub.ExposeUnits(request), self._report(units))

    def metrics(self) -> Step:
        def step() -> None:
            ids = self._experiment.next_batch(BATCH).ids
            self._experiment.report_batch(ids, _rewards(), metrics={name: _rewards() for name in _METRICS})

        return step

    def one_with_segments(self) -> Step:
        given = {name: values[_rng.integers(len(values))] for name, values in _SEGMENTS.items()}
        return lambda: self._experiment.report(self._experiment.next(segments=given).id, _rng.random() < 0.3)

    def segments(self) -> Step:
        given = {name: _rng.choice(values, BATCH).tolist() for name, values in _SEGMENTS.items()}
        return lambda: self._experiment.report_batch(self._experiment.next_batch(BATCH, segments=given).ids, _rewards())

    def _report(self, units: list[str]) -> None:
        _check(*set(self._experiment.report_batch(units=units, rewards=_rewards())))


class Backend:
    """Callers that each make pairs of single calls, for new units. They share one client for each server."""

    def __init__(self, work: str, addresses: list[str]) -> None:
        """The work is such as "256-tasks-1": how many callers, "tasks" or "threads", and how many experiments."""
        callers, kind, experiments = work.split("-")
        self._callers, names = int(callers), [f"{work}-{number}" for number in range(int(experiments))]
        with sdk.Client(addresses[0]) as client:
            for name in names:
                experiment = client.create(name, **ENDLESS)
                for _ in range(20 if len(names) == 1 else 3):
                    experiment.report_batch(experiment.next_batch(units=new_units(BATCH)).ids, _rewards())
        if kind == "tasks":
            self._runner, self._run = asyncio.Runner(), lambda until: self._runner.run(self._tasks(until))
            clients = [sdk.AsyncClient(address, timeout=_PATIENCE) for address in addresses]
            self._handles = [[self._runner.run(client.experiment(name)) for name in names] for client in clients]
        else:
            self._pool, self._run = ThreadPoolExecutor(self._callers), self._threads
            clients = [sdk.Client(address, timeout=_PATIENCE) for address in addresses]
            self._handles = [list(map(client.experiment, names)) for client in clients]

    def turn(self, seconds: float) -> Turn:
        self._taken, before, started = list[float](), time.process_time(), time.perf_counter()
        self._run(started + seconds)
        return self._taken, time.perf_counter() - started, time.process_time() - before

    async def _tasks(self, until: float) -> None:
        async def serve(experiments: list[sdk.AsyncExperiment]) -> None:
            while (started := time.perf_counter()) < until:
                experiment, [unit] = random.choice(experiments), new_units(1)
                await experiment.next(unit)
                _check(await experiment.report(unit=unit, reward=random.random() < 0.3))
                self._taken.append(time.perf_counter() - started)

        await asyncio.gather(*map(serve, itertools.islice(itertools.cycle(self._handles), self._callers)))

    def _threads(self, until: float) -> None:
        def serve(experiments: list[sdk.Experiment]) -> None:
            while (started := time.perf_counter()) < until:
                experiment, [unit] = random.choice(experiments), new_units(1)
                experiment.next(unit)
                _check(experiment.report(unit=unit, reward=random.random() < 0.3))
                self._taken.append(time.perf_counter() - started)

        list(self._pool.map(serve, itertools.islice(itertools.cycle(self._handles), self._callers)))


def _check(*fates: str) -> None:
    if fates != ("accepted",):
        raise AssertionError(f"the rewards did not all count: {fates}")


def new_units(count: int) -> list[str]:
    """They are random, and as long as a UUID."""
    return [os.urandom(18).hex() for _ in range(count)]


def _rewards() -> np.ndarray:
    return _rng.random(BATCH) < 0.3


if __name__ == "__main__":
    _, work, *addresses = sys.argv
    caller = Backend(work, addresses) if work[0].isdigit() else Caller(work, addresses[0])
    for line in sys.stdin:
        print(json.dumps(caller.turn(float(line))), flush=True)
