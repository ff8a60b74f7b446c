"""Freezes a small store of this release's format, for all later releases to open. Run it once for each format."""

import asyncio
import json
import lzma
import warnings
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc

from stoprule.client import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    Metric,
    NoWorseThan,
    SubGaussian,
)
from stoprule.policies import available
from stoprule.server.store import schema
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.policies.published.scripts import fitting
from tests.release.pins import FOLDER
from tests.release.scenarios.traffic import expose
from tests.support.embedded import serving

FROZEN_AT = 1_800_000_000 * 10**9
ARMS, DAY = ["a", "b", "c"], timedelta(days=1)
COUNTERS = ("state", "pulls", "observations", "pending")


def rewards(arms):
    return [float(arm == "b") for arm in arms]


async def play(experiment, count):
    batch = await experiment.next_batch(count)
    await experiment.report_batch(batch.ids, rewards(batch.arms))


async def fill(server):
    """Create the experiments, and give the pulls that are left pending."""
    client, pending = server.client, {}
    best, window = {"goal": BestArm(0.1), "reward": Binary()}, {"window": DAY, "missing": 0}
    running = {policy: fitting(policy) for policy in available()} | {
        "threshold": {"goal": AboveThreshold(0.5, 0.1), "reward": SubGaussian(0.5), "labels": {"team": "é"}},
        "control": {"goal": BeatsControl("a", 0.1, 0.1), "reward": Continuous(), "floors": {"a": 0.2}},
        "window": {"goal": BeatsControl("a", 0, 0.1), "reward": Bounded(0, 1), "grace": DAY, **window},
        "weekly": {"goal": BeatsControl("a", 0, 0.1), "reward": Bounded(0, 1, clip=True), "period": 7 * DAY},
        "traffic": {**best, "overrides": {"tester": "c"}, "after_result": "keep"},
    }
    for name, settings in running.items():
        experiment = await client.create(name, ARMS, **{"max_pulls": 3_000} | settings, delta=1e-6, seed=1)
        await play(experiment, 30)
        batch = await experiment.next_batch(units=["u", "v"])
        pending[name] = list(zip(batch.ids, batch.arms, strict=True))
    await (await client.create("paused", ARMS, **best)).pause()
    await (await client.create("cancelled", ARMS, **best)).cancel()
    await play(await client.create("finished", ARMS, **best), 300)
    cohorts = await client.create("cohorts", ARMS, **best)
    await cohorts.report_aggregate("mon", weights=dict.fromkeys(ARMS, 1), sums=dict.fromkeys(ARMS, (9, 3)))
    await _fill_with_metrics(client)
    leased = await client.create("leased", ARMS, **best, **window, lease=DAY)
    await leased.report(unit="early", reward=1)
    async with grpc.aio.insecure_channel(server.address) as channel:
        await expose(ExperimentServiceStub(channel), "leased", ["u"])
    return pending


async def _fill_with_metrics(client):
    """One that runs and one that is rolled out, each with a guardrail, a measured metric and a covariate."""
    metrics = {"refund": Metric(Binary(), NoWorseThan("a", 0.2, 0.1, minimize=True)), "spend": Metric(Continuous())}
    for name, delta in (("guarded", 1e-80), ("rolled-out", 0.05)):
        experiment = await client.create(
            name, ARMS, BeatsControl("a", 0, 0.1), Binary(), metrics=metrics, delta=delta, seed=1
        )
        for turn in range(4):
            if turn == 3 and name == "rolled-out":
                await experiment.rollout("b", holdout=0.3)
            keen = [float(place % 2) for place in range(300)]
            if batch := await experiment.next_batch(300, covariates=keen):
                await experiment.report_batch(batch.ids, [0] * 300, metric="refund")
                await experiment.report_batch(batch.ids, keen, metric="spend")
                await experiment.report_batch(batch.ids, list(map(max, keen, rewards(batch.arms))))


async def facts(client):
    """What must read the same in every later release."""
    found = {}
    async for status in client.list():
        experiment = await client.experiment(status.name)
        found[status.name] = {name: getattr(status, name) for name in COUNTERS} | {
            "counts": [arm.count for arm in (await experiment.status()).arms],
            "result": json.loads(await experiment.export()).get("result"),
        }
    return found


async def freeze():
    with TemporaryDirectory() as folder:
        store = Path(folder) / "stoprule.db"
        async with serving(store, lambda: FROZEN_AT) as server:
            expected = {"pending": await fill(server), "facts": await facts(server.client)}
        name = FOLDER / f"format-{len(schema.MIGRATIONS)}"
        with name.with_suffix(".db.xz").open("xb") as frozen:
            frozen.write(lzma.compress(store.read_bytes()))
        name.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    asyncio.run(freeze())
