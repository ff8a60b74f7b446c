"""Kinds of traffic that the first release could take. Each is a scenario: settings, and what happens on each day."""

import hashlib
import math
from bisect import bisect_right
from dataclasses import dataclass
from datetime import timedelta
from random import Random
from statistics import NormalDist

from stoprule.client import BestArm, Binary, Bounded, Continuous, SubGaussian
from stoprule.v1 import local_pb2
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub

START = 1_800_000_000 * 10**9
BATCHES = 3
ARMS, HOUR, DAY = ("a", "b", "c"), timedelta(hours=1), timedelta(days=1)
WIDE, NORMAL = Bounded(0, 5), SubGaussian(1)
HELD_OVER = ["u", "v", "w"]
"""Units that have a pull and no reward when the store is frozen."""

FROM_UNIFORM = {
    Binary: lambda mean, draw: float(draw < mean),
    Bounded: lambda mean, draw: mean + draw - 0.5,
    SubGaussian: lambda mean, draw: NormalDist(mean).inv_cdf(draw),
    Continuous: lambda mean, draw: mean * math.exp(NormalDist(-0.18, 0.6).inv_cdf(draw)),  # Skewed, as revenue is.
}


class Pulls:
    """Batches of `size` pulls, each reported at once. It must end in `outcome`, with `words` in its certificate."""

    def __init__(self, outcome, goal, reward, means, *, size=60, words="", **settings):
        self.outcome, self.words, self.means, self.size = outcome, words, dict(zip(ARMS, means, strict=True)), size
        self.settings = {"goal": goal, "reward": reward, **settings}

    async def create(self, client, name):
        await client.create(name, ARMS, **self.settings, seed=1)

    def has_traffic(self, status):
        return status.state == "running"

    def rewards(self, arms, turn):
        return [FROM_UNIFORM[type(self.settings["reward"])](self.means[arm], turn.rng.random()) for arm in arms]

    async def day(self, experiment, turn):
        if turn.day == 1:
            batch = await experiment.next_batch(units=HELD_OVER)
            assert batch.is_new == [False] * len(HELD_OVER)
            await experiment.report_batch(batch.ids, self.rewards(batch.arms, turn))
        for _ in range(BATCHES if turn.day else 1):
            if (batch := await experiment.next_batch(self.size if turn.day else self.size // 2)).result:
                return
            await experiment.report_batch(batch.ids, self.rewards(batch.arms, turn))
        if turn.day == 0:
            await experiment.next_batch(units=HELD_OVER)


class Steered(Pulls):
    """On day 2, `steer` is done to the experiment."""

    def __init__(self, *arguments, steer, **settings):
        super().__init__(*arguments, **settings)
        self.steer = steer

    async def day(self, experiment, turn):
        if turn.day == 2:
            await self.steer(experiment)
        await super().day(experiment, turn)


class Fading(Pulls):
    """After day 1 every reward is turned round."""

    def rewards(self, arms, turn):
        return [reward if turn.day <= 1 else 1 - reward for reward in super().rewards(arms, turn)]


class Careless(Pulls):
    """Every day, one pull is released and one is expired by hand."""

    async def day(self, experiment, turn):
        await super().day(experiment, turn)
        if batch := await experiment.next_batch(2):
            await experiment.release(batch.ids[0])
            await experiment.expire(batch.ids[1])


class Units(Pulls):
    """Each day's units send `events` rewards each, but for a share `lost` of each arm's. Their windows end at night."""

    def __init__(self, *arguments, lost=(0.05, 0.05, 0.05), events=1, **settings):
        super().__init__(*arguments, window=HOUR, **settings)
        self.lost, self.events = dict(zip(ARMS, lost, strict=True)), events

    async def enrol(self, experiment, units, turn):
        batch = await experiment.next_batch(units=units)
        return dict(zip(batch.units, batch.arms, strict=True))

    async def day(self, experiment, turn):
        units = [f"{turn.label}-{number}" for number in range(self.size * BATCHES if turn.day else self.size // 2)]
        arms = await self.enrol(experiment, units, turn)
        # The first unit is always lost, so that there is a window to wait for.
        kept = {unit: arm for unit, arm in list(arms.items())[1:] if turn.rng.random() >= self.lost[arm]}
        for _ in range(self.events):
            await experiment.report_batch(units=list(kept), rewards=self.rewards(kept.values(), turn))


class Leased(Units):
    async def enrol(self, experiment, units, turn):
        arms = await expose(turn.stub, experiment.name, units)
        return {unit: ARMS[arm] for unit, arm in arms.items()}


class Cohorts(Pulls):
    """Aggregates, with `size` units of each arm."""

    async def day(self, experiment, turn):
        for number in range(BATCHES if turn.day else 1):
            rewards = {arm: self.rewards([arm] * self.size, turn) for arm in ARMS}
            sums = {arm: (self.size, math.fsum(own), math.fsum(x * x for x in own)) for arm, own in rewards.items()}
            await experiment.report_aggregate(f"{turn.label}-{number}", weights=dict.fromkeys(ARMS, 1), sums=sums)


class Lopsided(Pulls):
    """Two cohorts of `size` units that earn 0. The arm "a" has `weight` to the others' 9 each, and `count` in all."""

    def __init__(self, size, count, weight, *, alarm):
        words = "Sample-ratio mismatch" if alarm else ""
        super().__init__("inconclusive", BestArm(), NORMAL, (0, 0, 0), size=size, words=words, max_pulls=2 * size)
        self.count, self.weight = count, weight

    async def day(self, experiment, turn):
        if turn.day < 2:
            own = (self.count + turn.day) // 2
            rest = self.size - own
            sums = {"a": (own, 0, 0), "b": (rest // 2, 0, 0), "c": (rest - rest // 2, 0, 0)}
            await experiment.report_aggregate(str(turn.day), weights={"a": self.weight, "b": 9, "c": 9}, sums=sums)


@dataclass(frozen=True)
class Turn:
    """One experiment's day."""

    day: int
    label: str
    """Starts the names of its units and cohorts. Two releases may share a day, and each then has its own label."""
    rng: Random
    stub: ExperimentServiceStub


async def expose(stub, name, units):
    """Assign units locally, by the hash that the API documents. Gives the position of each one's arm."""
    lease = await stub.LeaseWeights(local_pb2.LeaseWeightsRequest(name=name))
    digests = [hashlib.sha256(f"{lease.salt}:{unit}".encode()).digest() for unit in units]
    arms = [bisect_right(lease.bounds, int.from_bytes(digest[:4])) for digest in digests]
    versions = [lease.version] * len(units)
    await stub.ExposeUnits(local_pb2.ExposeUnitsRequest(name=name, units=units, versions=versions, arm_indexes=arms))
    return dict(zip(units, arms, strict=True))
