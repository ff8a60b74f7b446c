"""One caller in a process of its own, so that it can be the release's SDK as well as today's.

Its arguments are the server's address, the experiment's name, and the work. For each line that it reads, which holds
a number of seconds, it works for that long and prints the time of each step.
"""

import hashlib
import json
import sys
import time
import uuid
from bisect import bisect_right
from collections.abc import Callable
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
_METRICS = [f"m{number}" for number in range(5)]
_SEGMENTS = {"device": ["mobile", "desktop"], "country": [f"c{n}" for n in range(20)], "plan": ["free", "paid"]}
_rng = np.random.default_rng(0)

Step = Callable[[], object]


class Caller:
    """Each kind of work is a method that makes up one step's units, which is not timed, and gives the step."""

    def __init__(self, address: str, name: str, work: str) -> None:
        settings = {"exposures": _WINDOW | {"lease": timedelta(minutes=1)}}.get(work, {})
        if work.endswith("metrics"):
            settings = {"metrics": dict.fromkeys(_METRICS, sdk.Metric(sdk.Binary()))}
        if work.endswith("segments"):
            settings = {"segments": _SEGMENTS}
        self._experiment = sdk.Client(address).create(name, **ENDLESS, **settings)
        self._stub = ExperimentServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        self._prepare = getattr(self, work)
        for _ in range(20):  # Epochs are tiny at first, so that an experiment starts with a burst of folds.
            (self.by_id if work.startswith("one") else self._prepare)()()

    def turn(self, seconds: float) -> list[float]:
        taken: list[float] = []
        while sum(taken) < seconds:
            step, started = self._prepare(), time.perf_counter()
            step()
            taken.append(time.perf_counter() - started)
        return taken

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
            request_id=uuid.uuid4().hex,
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
        if (fates := set(self._experiment.report_batch(units=units, rewards=_rewards()))) != {"accepted"}:
            raise AssertionError(f"the rewards did not all count: {fates}")


def new_units(count: int) -> list[str]:
    return [str(uuid.uuid4()) for _ in range(count)]


def _rewards() -> np.ndarray:
    return _rng.random(BATCH) < 0.3


if __name__ == "__main__":
    caller = Caller(*sys.argv[1:])
    for line in sys.stdin:
        print(json.dumps(caller.turn(float(line))), flush=True)
