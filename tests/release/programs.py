"""Programs written against the release. `python -m tests.release.programs PROGRAM ADDRESS NAME` runs one."""

import asyncio
import json
import sys
from datetime import UTC, datetime, timedelta

import pytest
from openfeature import api
from openfeature.evaluation_context import EvaluationContext

from stoprule.client import (
    AboveThreshold,
    AlreadyExistsError,
    AsyncClient,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Client,
    ConflictError,
    Continuous,
    InvalidArgumentError,
    NotFoundError,
    NoWorseThan,
    SubGaussian,
)
from stoprule.client.openfeature import StopruleProvider

ARMS, DAY = ["a", "b"], timedelta(days=1)
BEST = {"goal": BestArm(), "reward": Binary(), "seed": 1}
LEASED = {"goal": BeatsControl("a"), "reward": Binary(), "window": DAY, "missing": 0, "lease": DAY, "seed": 1}
UNITS = [f"user-{number}" for number in range(20_000)]


def answers(address, name):
    """Each goal and reward model, from creation to deletion. The arm "b" always wins."""
    designs = [
        (BestArm(), Binary(), "b"),
        (BeatsControl("a", 0.1), Bounded(0, 2), "b"),
        (NoWorseThan("b", 0.1, 0.1), SubGaussian(0.5), None),
        (AboveThreshold(0.5), Continuous(), "b"),
    ]
    with Client(address) as client:
        for goal, reward, answer in designs:
            experiment = client.create(name, ARMS, goal, reward, seed=1, max_pulls=10**6, labels={"test": name})
            pull = next(experiment.pulls())
            assert experiment.report(pull.id, pull.arm == "b") == "accepted"
            while (batch := experiment.next_batch(500)).result is None:
                rewards = [arm == "b" for arm in batch.arms]
                if isinstance(reward, Continuous):
                    rewards = [value + place % 10 / 50 for place, value in enumerate(rewards)]
                assert set(experiment.report_batch(batch.ids, rewards)) <= {"accepted", "late"}
            result, status = batch.result, experiment.status()
            assert (result.outcome, result.arm) == ("arm" if answer else "none", answer)
            assert result.certificate.claim
            assert result == experiment.wait(60) == status.result == next(client.watch(name)).result
            assert (status.settings.goal, status.settings.reward) == (goal, reward)
            assert [arm.arm for arm in status.arms] == ARMS
            assert experiment.next().result == result
            assert [found.name for found in client.list(state="finished", labels={"test": name})] == [name]
            assert json.loads(experiment.export())["result"]["certificate"]["claim"] == result.certificate.claim
            experiment.prune()
            client.delete(name)


def steering(address, name):
    with Client(address) as client:
        settings = {"policy": "fixed", "window": DAY, "missing": "worst", **BEST}
        experiment = client.create(name, [*ARMS, "c"], **settings)
        assert client.create(name, [*ARMS, "c"], **settings).uid == experiment.uid
        pull = experiment.next(unit="ann")
        assert (pull.is_new, experiment.next(unit="ann").id) == (True, pull.id)
        fates = [experiment.report(unit="ann", reward=1, event_time=datetime.now(UTC)) for _ in range(2)]
        assert fates == ["accepted", "duplicate"]
        released, expired = experiment.next_batch(units=["bob", "cy"]).ids
        assert (experiment.release(released), experiment.expire(expired)) == ("accepted", "accepted")
        assert experiment.update(weights={"a": 1, "b": 2, "c": 1}, floors={"a": 0.1}).floors == {"a": 0.1}
        assert experiment.pause().state == "paused"
        assert experiment.next().reason == "paused"
        assert experiment.resume().state == "running"
        experiment.retire("c")
        status = experiment.status()
        assert [arm.retired for arm in status.arms] == [False, False, True]
        assert (status.pulls, status.observations, status.released, status.expired) == (3, 1, 1, 1)
        assert experiment.cancel().result.outcome == "cancelled"


def errors(address, name):
    with Client(address) as client:
        with pytest.raises(NotFoundError):
            client.experiment(name)
        experiment = client.create(name, ARMS, **BEST)
        with pytest.raises(AlreadyExistsError):
            client.create(name, ["x", "y"], **BEST)
        pull = experiment.next()
        with pytest.raises(InvalidArgumentError) as refusal:
            experiment.report(pull.id, 7)
        assert refusal.value.field == "reward"
        experiment.report(pull.id, 1)
        with pytest.raises(ConflictError):
            experiment.report(pull.id, 0)


def aggregates_and_plans(address, name):
    with Client(address) as client:
        experiment = client.create(name, ARMS, **BEST)
        for day in range(5):
            experiment.report_aggregate(str(day), weights={"a": 1, "b": 1}, sums={"a": (900, 90), "b": (900, 500)})
        assert experiment.status().result.arm == "b"
        forecast = client.plan({"a": 0.2, "b": 0.8}, goal=BestArm(), reward=Binary(), runs=5)
        assert "auto" in repr(forecast)


def local(address, name):
    with Client(address) as client:
        experiment = client.create(name, ARMS, **LEASED)
        with experiment.local() as assigner:
            for place, unit in enumerate(UNITS):
                assigner.report(unit, assigner.assign(unit).arm == "b")
                if place % 100 == 99:
                    assigner.flush()
                if assigner.result:
                    break
            assert (assigner.result.arm, assigner.assign("newcomer").arm) == ("b", "b")
            assert assigner.deliveries.rejected == 0


def open_feature(address, name):
    with Client(address) as client:
        experiment, user = client.create(name, ARMS, **LEASED), EvaluationContext("ann")
        api.set_provider_and_wait(StopruleProvider(client))
        assert api.get_client().get_string_value(name, "unknown", user) in ARMS
        api.get_client().track(name, user)
        api.shutdown()
        assert experiment.status().observations == 1


async def _asynchronous(address, name):
    async with AsyncClient(address) as client:
        experiment = await client.create(name, ARMS, **BEST, max_pulls=10**5, labels={"test": name})
        waiting = asyncio.create_task(experiment.wait(60))
        async for pull in experiment.pulls():
            await experiment.report(pull.id, pull.arm == "b")
        assert (await waiting).arm == "b"
        assert [status.result async for status in client.list(labels={"test": name})] == [waiting.result()]
        await experiment.delete()
        experiment = await client.create(name, ARMS, **LEASED)
        async with await experiment.local() as assigner:
            for unit in UNITS[:5]:
                assert (await assigner.assign(unit)).enrolled
                await assigner.report(unit, 1)
        assert (await experiment.status()).observations == 5


def asynchronous(address, name):
    asyncio.run(_asynchronous(address, name))


PROGRAMS = {
    program.__name__: program
    for program in (answers, steering, errors, aggregates_and_plans, local, open_feature, asynchronous)
}

if __name__ == "__main__":
    PROGRAMS[sys.argv[1]](*sys.argv[2:])
