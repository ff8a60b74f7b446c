import json
from contextlib import closing
from datetime import timedelta

import grpc
import pytest

from stoprule.client import FailedPreconditionError
from stoprule.server.runtime import sweeper
from stoprule.server.store import catalog, schema
from stoprule.server.store.addresses import open_database
from stoprule.v1.pulls_pb2 import NextBatchRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.server.store.test_formats import direct
from tests.support.embedded import SETTINGS, finish, serving, soon


async def test_pruning_removes_the_pulls_and_keeps_all_that_the_certificate_needs(db):
    async with serving(db) as server:
        experiment = await server.client.create("x", **SETTINGS, window=timedelta(days=1), missing=0)
        pull = await experiment.next(unit="u")
        with pytest.raises(FailedPreconditionError, match="has not finished"):
            await experiment.prune()
        await experiment.report(pull.id, pull.arm == "b")
        await finish(experiment)
        status, record = await experiment.status(), await experiment.export()
        await experiment.prune()
    with closing(open_database(db)) as database:
        database.begin()
        while catalog.empty_trash(database, 7):
            pass
        assert not any(database.run(f"SELECT 1 FROM {table}") for table in schema.PULL_TABLES)
        database.commit()
    async with serving(db) as server:
        experiment = await server.client.experiment("x")
        later = json.loads(await experiment.export())
        assert later["history"].pop()["action"] == "ACTION_PRUNED"
        assert (await experiment.status(), later) == (status, json.loads(record))
        assert await experiment.report(pull.id, 1) == await experiment.report(unit="u", reward=1) == "late"


def rows(db, table):
    return direct(db, f"SELECT count(*) FROM {table}")[0][0]


async def test_rewards_of_units_outside_the_traffic_store_nothing(db):
    async with serving(db) as server:
        experiment = await server.client.create("x", **SETTINGS, traffic=0)
        before = rows(db, "receipts")
        for unit in map(str, range(20)):
            await experiment.next(unit)
            assert await experiment.report(unit=unit, reward=1) == "excluded"
            assert await experiment.report_batch(units=[unit], rewards=[1]) == ["excluded"]
            assert await experiment.report_batch([7], [1]) == ["unknown"]
        assert rows(db, "receipts") == before


@pytest.mark.parametrize("by_unit", [False, True])
async def test_an_experiment_that_measures_is_pruned_and_goes_on(db, monkeypatch, by_unit):
    async def pull(number):
        return await experiment.next_batch(**{"units": [f"{number}-{n}" for n in range(50)]} if by_unit else {"n": 50})

    async def play(number):
        batch = await pull(number)
        await experiment.report_batch(batch.ids, [arm == "b" for arm in batch.arms])
        return batch

    monkeypatch.setattr(sweeper, "_ROWS_AT_ONCE", 7)
    async with serving(db) as server:
        experiment = await server.client.create("x", **SETTINGS, after_result="keep")
        first, *_ = [await play(number) for number in range(40)]
        assert (await experiment.status()).measuring
        request = NextBatchRequest(name="x", count=5, request_id="in flight")
        async with grpc.aio.insecure_channel(server.address) as channel:
            pending = await (ask := ExperimentServiceStub(channel).NextBatch)(request)
            blocks, receipts, status = rows(db, "blocks"), rows(db, "receipts"), await experiment.status()
            await experiment.prune()
            await soon(lambda: not rows(db, "trimming"))
            assert await ask(request) == pending
        assert rows(db, "receipts") < receipts / 3
        assert rows(db, "blocks") == blocks if by_unit else rows(db, "blocks") < blocks / 3
        assert await experiment.status() == status
        assert await experiment.report_batch(pending.pull_ids, [0] * 5) == ["accepted"] * 5
        if by_unit:
            again = await pull(0)
            assert (again.arms, any(again.is_new)) == (first.arms, False)
        else:
            assert await experiment.report(first.ids[0], 1) == "late"
        for number in range(40, 60):
            await play(number)
        assert sum(arm.count for arm in (await experiment.status()).arms) > sum(arm.count for arm in status.arms)
