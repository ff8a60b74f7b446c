"""Experiments that between them show each goal, reward model, outcome and policy of the release, and their traffic.

The release created them and ran day 0, and its store was frozen. The other days run on that store, under the release
and under today's server alike. So this file uses only what the release had, and a change to it needs new frozen files.
"""

import hashlib
import math
from bisect import bisect_right
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from random import Random
from statistics import NormalDist

import grpc

from stoprule.client import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    NoWorseThan,
    SubGaussian,
)
from stoprule.v1 import local_pb2
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.support.embedded import serving, soon

START = 1_800_000_000 * 10**9
DAYS, BATCHES = 4, 3
ARMS, HOUR, DAY = ("a", "b", "c"), timedelta(hours=1), timedelta(days=1)
ALL_DAYS = DAYS * DAY - HOUR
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
        units = [f"{turn.day}-{number}" for number in range(self.size * BATCHES if turn.day else self.size // 2)]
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
            await experiment.report_aggregate(f"{turn.day}-{number}", weights=dict.fromkeys(ARMS, 1), sums=sums)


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


WIDE, NORMAL, HALF = Bounded(0, 5), SubGaussian(1), AboveThreshold(0.5)
B_WINS, TIED, CLEAR = (0.3, 0.7, 0.2), (0.5, 0.5, 0.5), (0.1, 0.9, 0.1)
SCENARIOS = {
    "threshold": Pulls("arm", HALF, Binary(), B_WINS),
    "threshold-none": Pulls("none", AboveThreshold(0.6, 0.1), Binary(), TIED),
    "threshold-minimize": Pulls("arm", AboveThreshold(2, 0.1, minimize=True), NORMAL, (2.5, 1.4, 3), policy="fixed"),
    "threshold-minimize-none": Pulls("none", AboveThreshold(1, minimize=True), WIDE, (2, 1.5, 3), delta=0.01),
    "threshold-skewed": Pulls("arm", AboveThreshold(10), Continuous(), (8, 12, 9), size=500),
    "control": Pulls("arm", BeatsControl("a"), Binary(), B_WINS, floors={"a": 0.4}, caps={"c": 0.2}),
    "control-none": Pulls("none", BeatsControl("b", 0.05, 0.1), Binary(), B_WINS, policy="fixed"),
    "control-relative": Pulls("arm", BeatsControl("a", 0.1, 0.1, relative=True), WIDE, (2, 3, 1)),
    "control-minimize": Pulls("arm", BeatsControl("a", 0.1, minimize=True), NORMAL, (0, -1, 0.5)),
    "control-skewed": Pulls("arm", BeatsControl("a", relative=True), Continuous(), (10, 14, 9), size=800),
    "control-skewed-none": Pulls("none", BeatsControl("a", 0, 2), Continuous(), (10, 9, 9), size=800, policy="fixed"),
    "no-worse": Pulls("arm", NoWorseThan("a", 0.25), Binary(), (0.5, 0.55, 0.2)),
    "no-worse-none": Pulls("none", NoWorseThan("a", 0.1, 0.05, relative=True, minimize=True), WIDE, (1, 2, 3)),
    "best": Pulls("arm", BestArm(), Binary(), B_WINS),
    "best-tolerance": Pulls("arm", BestArm(0.6), NORMAL, (1, 1.1, 0)),
    "best-relative": Pulls("arm", BestArm(0.1, relative=True, minimize=True), WIDE, (2, 1, 3), policy="fixed"),
    "best-skewed": Pulls("arm", BestArm(0.5), Continuous(), (10, 14, 9), size=800),
    "budget": Pulls("inconclusive", BestArm(), Binary(), TIED, max_pulls=200, words="budget"),
    "deadline": Pulls("inconclusive", BestArm(), NORMAL, TIED, size=20, deadline=ALL_DAYS, words="deadline"),
    "negative": Pulls("inconclusive", BeatsControl("a", 0.1, relative=True), NORMAL, (-1, 0, -2), words="negative"),
    "retired": Steered(
        "inconclusive", HALF, Binary(), (0.1, 0.5, 0.1), steer=lambda it: it.retire("b"), words="only retired"
    ),
    "retired-loser": Steered(
        "arm", BeatsControl("a"), Binary(), (0.4, 0.65, 0.4), steer=lambda it: it.retire("c"), words="also covers"
    ),
    "cancelled": Steered("cancelled", BestArm(), Binary(), TIED, size=20, steer=lambda it: it.cancel()),
    "reweighted": Steered(
        "arm",
        BeatsControl("a"),
        Binary(),
        (0.4, 0.7, 0.4),
        policy="fixed",
        weights={"a": 8, "b": 1, "c": 1},
        steer=lambda it: it.update(weights={"a": 2, "b": 2, "c": 1}),
    ),
    "lasting": Pulls("arm", HALF, Binary(), CLEAR, size=20, min_duration=ALL_DAYS),
    "faded": Fading("arm", HALF, Binary(), CLEAR, size=30, min_duration=ALL_DAYS, words="faded"),
    "faded-best": Fading("arm", BestArm(), Binary(), CLEAR, size=30, min_duration=ALL_DAYS, words="faded"),
    "by-hand": Careless("arm", BestArm(), Binary(), B_WINS, words="expired by hand"),
    "window": Units("arm", BeatsControl("a"), Binary(), B_WINS, missing=0, grace=HOUR, lost=(0.3, 0.1, 0.3)),
    "window-sum": Units("arm", BestArm(), WIDE, (1, 2.4, 1), missing=0, combine="sum", events=2, words="clipped"),
    "window-max": Units("arm", HALF, Binary(), (0.1, 0.6, 0.1), missing=0, combine="max", events=2, words="greatest"),
    "worst": Units("arm", BeatsControl("a"), Binary(), CLEAR, missing="worst", words="least favourable"),
    "worst-best": Units("arm", BestArm(), WIDE, (1, 4, 1), missing="worst", policy="fixed", words="least favourable"),
    "discard": Units("arm", BestArm(), NORMAL, (0, 1, 0), missing="discard", words="left out"),
    "mismatch": Units(
        "arm",
        BeatsControl("a"),
        Binary(),
        (0.4, 0.6, 0.4),
        size=200,
        policy="fixed",
        missing="discard",
        lost=(0, 0, 0.9),
        words="Sample-ratio mismatch",
    ),
    "lease": Leased("arm", BeatsControl("a"), Binary(), B_WINS, missing=0, lease=HOUR, words="exposure"),
    "lease-fixed": Leased("none", HALF, Binary(), (0.2, 0.2, 0.3), missing=0, lease=HOUR, policy="fixed"),
    "cohorts": Cohorts("arm", BeatsControl("a"), Binary(), (0.3, 0.45, 0.3), size=120, words="cohort"),
    "cohorts-skewed": Cohorts("arm", BestArm(), Continuous(), (10, 11, 9), size=1_000, policy="fixed", words="cohort"),
    "pseeb": Pulls("arm", HALF, Binary(), CLEAR, policy="pseeb"),
    "see": Pulls("arm", HALF, Binary(), CLEAR, policy="see"),
    "see-none": Pulls("none", AboveThreshold(1), NORMAL, (0, 0.2, 0), policy="see"),
    "hdoc": Pulls("arm", HALF, Binary(), CLEAR, policy="hdoc"),
    "lil-hdoc": Pulls("arm", HALF, Binary(), CLEAR, policy="lil-hdoc", options={"warm_up": 5}),
    "apgai": Pulls("none", HALF, Binary(), (0.1, 0.1, 0.1), policy="apgai"),
    "sticky-tas": Pulls("arm", HALF, Binary(), CLEAR, policy="sticky-tas"),
    "bracket-ucb": Pulls("arm", HALF, Binary(), CLEAR, policy="bracket-ucb", max_pulls=10**4),
    "gap-entropy": Pulls("arm", BestArm(), Binary(), CLEAR, size=200, policy="gap-entropy"),
    "median-elimination": Pulls("arm", BestArm(0.9), Binary(), CLEAR, size=1_000, policy="median-elimination"),
    "track-and-stop": Pulls("arm", BestArm(), Binary(), CLEAR, policy="track-and-stop"),
    "lil-ucb": Pulls("arm", BestArm(), Binary(), (0, 1, 0), size=150, policy="lil-ucb"),
    "lucb": Pulls("arm", BestArm(0.1, minimize=True), WIDE, (4, 1, 4), policy="lucb"),
    # These two need millions of pulls to answer.
    "entropy-elimination": Pulls(
        "inconclusive", BestArm(), Binary(), CLEAR, policy="entropy-elimination", max_pulls=200
    ),
    "known-complexity": Pulls(
        "inconclusive", BestArm(), Binary(), CLEAR, policy="known-complexity", max_pulls=200, options={"h": 4}
    ),
}

# For each of the sample-ratio check's nine tilts: a size and a count at which that tilt decides, a weight that just
# raises the alarm, and one that just does not. They were found by bisection, and any change to a tilt upsets one.
EDGES = [
    (99, 3, 1.917558, 1.917556),
    (760, 100, 1.996937, 1.996935),
    (5_400, 937, 1.9992, 1.999198),
    (49_000, 9_364, 1.99986, 1.999858),
    (540_000, 106_547, 1.99999, 1.999988),
    (540_000, 109_459, 2.000014, 2.000016),
    (49_000, 10_242, 2.000163, 2.000165),
    (5_400, 1_229, 2.001067, 2.001069),
    (490, 145, 2.000587, 2.000589),
]
for size, count, loud, quiet in EDGES:
    SCENARIOS[f"alarm-{count}"] = Lopsided(size, count, loud, alarm=True)
    SCENARIOS[f"no-alarm-{count}"] = Lopsided(size, count, quiet, alarm=False)


@dataclass(frozen=True)
class Turn:
    """One experiment's day."""

    day: int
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


async def begin(db):
    """Create the experiments, and run day 0."""
    async with serving(db, lambda: START) as server:
        for name, scenario in SCENARIOS.items():
            await server.client.create(name, ARMS, **scenario.settings, seed=1)
        await _run_day(server, 0)
        assert [status.name async for status in server.client.list(state="finished")] == []


async def finish(db, has_caught_up=lambda now: True):
    """Run the other days, and give each experiment's export. Today's server may fold some time after it expires."""
    now = START
    async with serving(db, lambda: now) as server:
        for day in range(1, DAYS + 1):
            now = START + day * 86_400 * 10**9
            await soon(lambda: _windows_are_closed(server.client))
            await soon(partial(has_caught_up, now))
            if day < DAYS:
                await _run_day(server, day)
        experiments = [await server.client.experiment(name) for name in SCENARIOS]
        for experiment in experiments:
            if (settings := SCENARIOS[experiment.name].settings).get("deadline") or settings.get("min_duration"):
                await experiment.wait(60)
        return {experiment.name: await experiment.export() for experiment in experiments}


async def _run_day(server, day):
    async with grpc.aio.insecure_channel(server.address) as channel:
        stub = ExperimentServiceStub(channel)
        for name in [status.name async for status in server.client.list(state="running")]:
            await SCENARIOS[name].day(await server.client.experiment(name), Turn(day, Random(f"{name} {day}"), stub))


async def _windows_are_closed(client):
    return not [status async for status in client.list(state="running") if status.settings.window and status.pending]
