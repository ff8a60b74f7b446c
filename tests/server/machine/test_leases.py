"""Local assignment, as a caller in another language would do it."""

import json
from datetime import timedelta

import grpc
import numpy as np
import pytest

from stoprule.client import BeatsControl, FailedPreconditionError
from stoprule.v1 import local_pb2
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.wire.codecs.pulls_codec import FATES, lease_from_proto
from stoprule.wire.types.lease import assign
from tests.server.machine.helpers import WINDOWED, counted, drained, status_once
from tests.support.embedded import serving

LEASED = WINDOWED | {"lease": timedelta(minutes=1), "policy": "fixed"}


class Caller:
    def __init__(self, client, stub):
        self.client, self.stub = client, stub

    async def lease(self):
        return lease_from_proto(await self.stub.LeaseWeights(local_pb2.LeaseWeightsRequest(name="x")))

    async def expose(self, lease, units, **changes):
        arms = [assign(lease.salt, unit, lease.bounds) for unit in units]
        columns = {"units": units, "versions": [lease.version] * len(units), "arm_indexes": arms} | changes
        reply = await self.stub.ExposeUnits(local_pb2.ExposeUnitsRequest(name="x", **columns))
        return [FATES.from_proto(fate) for fate in reply.fates]


@pytest.fixture
async def caller(db, clock):
    async with serving(db, clock) as server, grpc.aio.insecure_channel(server.address) as channel:
        yield Caller(server.client, ExperimentServiceStub(channel))


def units(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


async def test_exposures_are_judged_by_the_weights_that_made_them(caller, clock):
    """A good day on 9:1 and a bad day on 1:9, whose exposures arrive first. Pooled, "a" is far ahead."""
    experiment = await caller.client.create(
        "x", **LEASED | {"goal": BeatsControl("b", tolerance=1e-4)}, weights={"a": 9, "b": 1}
    )
    old = await caller.lease()
    await experiment.update(weights={"a": 1, "b": 9})
    new, rng = await caller.lease(), np.random.default_rng(0)
    assert (new.version, new.salt) == (old.version + 1, old.salt)
    for lease, day, rate in ((new, units("tue", 1_500), 0.05), (old, units("mon", 1_500), 0.5)):
        await caller.expose(lease, day)
        await experiment.report_batch(units=day, rewards=rng.random(1_500) < rate)
    clock.seconds_ahead = 61
    status = await status_once(experiment, lambda status: counted(status)[0] > 1_400)
    await caller.expose(new, units("wed", 200))
    clock.seconds_ahead = 7_200
    status = await status_once(experiment, lambda status: counted(status)[0] >= 3_000)
    assert status.arms[0].raw_mean > 3 * status.arms[1].raw_mean
    assert (status.result, status.sample_ratio_alarm) == (None, False)
    assert status.arms[0].lift.low < 0 < status.arms[0].lift.high
    shares = {round(epoch["shares"][0], 6) for epoch in json.loads(await experiment.export())["epochs"]}
    assert shares == {0.1, 0.9}


async def test_only_a_units_first_true_exposure_is_enrolled(caller):
    experiment = await caller.client.create("x", **LEASED, max_pulls=3)
    lease = await caller.lease()
    assert await caller.expose(lease, ["u", "u", ""]) == ["accepted", "duplicate", "invalid"]
    assert await caller.expose(lease, ["v"], arm_indexes=[1 - assign(lease.salt, "v", lease.bounds)]) == ["invalid"]
    assert await caller.expose(lease, ["v"], versions=[99]) == ["unknown"]
    assert await caller.expose(lease, ["v", "w", "y"]) == ["accepted", "accepted", "late"]
    assert ((await caller.lease()).version, (await caller.lease()).wait.reason) == (0, "budget")
    with pytest.raises(FailedPreconditionError, match="assigned locally"):
        await experiment.next()


async def test_a_reward_that_overtakes_its_exposure_is_held_for_one_window(caller, clock):
    experiment = await caller.client.create("x", **LEASED)
    lease = await caller.lease()
    assert await experiment.report_batch(units=["u", "u", "stranger"], rewards=[1, 1, 1]) == ["held"] * 3
    assert (await experiment.status()).pulls == 0, "a reward must not enrol its unit"
    await caller.expose(lease, ["u"])
    clock.seconds_ahead = 3_601
    await caller.expose(await caller.lease(), ["stranger"])
    status = await experiment.status()
    assert (status.pulls, status.observations, status.duplicates) == (2, 1, 1)


async def test_the_sample_ratio_alarm_ignores_moving_weights_and_finds_lost_exposures(caller, clock):
    experiment = await caller.client.create("x", **LEASED | {"goal": BeatsControl("a", tolerance=1e-9)})
    for day, weight in enumerate([1, 4, 0.3]):
        await experiment.update(weights={"a": weight, "b": 1})
        await caller.expose(await caller.lease(), units(f"day{day}-", 700))
    await experiment.update(weights={"a": 1, "b": 1})
    clock.seconds_ahead += 3_601
    assert not (await status_once(experiment, lambda status: counted(status)[0] == 2_100)).sample_ratio_alarm
    lease = await caller.lease()
    everyone = enumerate(units("lossy", 6_000))
    await caller.expose(
        lease, [unit for place, unit in everyone if place % 5 or not assign(lease.salt, unit, lease.bounds)]
    )
    clock.seconds_ahead += 3_601
    await drained(experiment)
    assert (
        "Sample-ratio mismatch: 'b' has fewer"
        in (await status_once(experiment, lambda status: status.sample_ratio_alarm)).warnings[0]
    )


async def test_auto_moves_leased_weights_and_reaches_an_answer(caller, clock):
    experiment = await caller.client.create("x", **LEASED | {"policy": "auto", "arms": ["a", "b", "c"]})
    rng, seen = np.random.default_rng(0), set()
    while not (lease := await caller.lease()).result:
        seen.add(lease.bounds)
        batch = units(f"at{clock.seconds_ahead}-", 100)
        rates = [[0.1, 0.5, 0.7][assign(lease.salt, unit, lease.bounds)] for unit in batch]
        await caller.expose(lease, batch)
        await experiment.report_batch(units=batch, rewards=rng.random(100) < rates)
        clock.seconds_ahead += 61
    assert (lease.result.arm, lease.fallback_arm) == ("c", "c")
    assert len(seen) > 1


async def test_a_hold_keeps_early_rewards_and_one_from_before_the_exposure_never_counts(caller, clock):
    experiment = await caller.client.create("x", **LEASED)
    start = clock() // 1_000
    await experiment.update(hold_expiry=True)
    await experiment.report_batch(units=["u", "v"], rewards=[1, 1])
    clock.seconds_ahead = 7_200
    await caller.expose(await caller.lease(), ["u", "v"], time_micros=[start, start + 120 * 10**6])
    assert (await experiment.status()).observations == 1
