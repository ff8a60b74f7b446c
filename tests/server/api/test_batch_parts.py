"""A large batch is applied in parts, and its caller cannot tell."""

import sqlite3
from datetime import timedelta

import grpc
import pytest

from stoprule.client import Binary, Bounded, Metric
from stoprule.client.calls import batch_parts
from stoprule.server.api import steps
from stoprule.server.runtime import repository
from stoprule.server.store.sql_ledger import SqlLedger
from stoprule.v1.pulls_pb2 import Covariates, NextBatchRequest, ReportBatchRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.support.embedded import SETTINGS, serving
from tests.support.results import undated

UNITS = [f"u{number % 450}" for number in range(500)]


def in_parts(monkeypatch, size=37):
    for name in ("LARGEST_WHOLE", "SMALLEST_PART", "LARGEST_PART"):
        monkeypatch.setattr(steps, name, size)


@pytest.mark.parametrize(
    "settings", [{}, {"max_pulls": 200}, {"policy": "lucb"}, {"traffic": 0.5, "overrides": {"u400": "a"}}], ids=str
)
async def test_parts_and_short_turns_give_the_replies_and_the_result_of_the_whole(tmp_path, monkeypatch, settings):
    async def play(file):
        async with serving(tmp_path / file) as server:
            experiment = await server.client.create("x", **SETTINGS | settings)
            batch = await experiment.next_batch(units=UNITS, covariates=[None, 1, 2, 3] * 125)
            fates = await experiment.report_batch(batch.ids, [arm == "b" for arm in batch.arms])
            result = undated((await experiment.status()).result)
        assert result
        return batch.arms, batch.units, batch.is_new, batch.overrides, batch.wait and batch.wait.reason, fates, result

    with monkeypatch.context() as patch:
        patch.setattr(steps, "SMALLEST_SERIAL_PART", 1_000)
        patch.setattr(repository, "TURN_SECONDS", 60)
        whole = await play("whole.db")
    in_parts(monkeypatch)
    monkeypatch.setattr(repository, "TURN_SECONDS", 0)
    assert await play("parts.db") == whole


async def test_the_columns_of_further_metrics_are_cut_with_their_pulls(tmp_path, monkeypatch):
    in_parts(monkeypatch)
    monkeypatch.setattr(batch_parts, "PART_BYTES", 2_000)
    async with serving(tmp_path / "store.db") as server, grpc.aio.insecure_channel(server.address) as channel:
        experiment = await server.client.create("x", **SETTINGS | {"metrics": {"refund": Metric(Binary())}})
        ids, values = (await experiment.next_batch(300)).ids, [2 * (place % 7 == 0) for place in range(300)]
        short = ReportBatchRequest(name="x", pull_ids=ids, rewards=[0] * 300, metrics={"refund": {"values": [0] * 299}})
        with pytest.raises(grpc.RpcError, match=r"refund.*holds 299 items for 300"):
            await ExperimentServiceStub(channel).ReportBatch(short)
        assert (await experiment.status()).observations == 0
        fates = await experiment.report_batch(ids, metrics={"refund": values})
    assert fates == ["invalid" if value else "accepted" for value in values]


async def test_a_retry_goes_on_from_the_part_that_failed(tmp_path, monkeypatch):
    kept, add = [], SqlLedger.add_receipts

    def failing(ledger, *receipt):
        kept.append(receipt)
        if len(kept) % 5 == 0:
            raise sqlite3.OperationalError("disk I/O error")
        add(ledger, *receipt)

    async with serving(tmp_path / "store.db") as server:
        summed = {"window": timedelta(hours=1), "missing": 0, "combine": "sum", "reward": Bounded(0, 1)}
        experiment = await server.client.create("x", **SETTINGS | summed)
        in_parts(monkeypatch)
        monkeypatch.setattr(SqlLedger, "add_receipts", failing)
        batch = await experiment.next_batch(300)
        assert await experiment.report_batch(batch.ids, [1] * 300) == ["accepted"] * 300
        status = await experiment.status()
    assert len(kept) > 20
    assert (status.pulls, status.observations, status.clipped) == (300, 300, 0), "a second event would be clipped"


async def test_a_repeat_gets_the_first_reply_however_it_is_cut(tmp_path, monkeypatch):
    async with serving(tmp_path / "store.db") as server, grpc.aio.insecure_channel(server.address) as channel:
        experiment, stub = await server.client.create("x", **SETTINGS), ExperimentServiceStub(channel)
        for request_id, sizes in {"whole": (2_000, 37), "parts": (37, 50, 2_000)}.items():
            replies = []
            for size in sizes:
                in_parts(monkeypatch, size)
                replies.append(await stub.NextBatch(NextBatchRequest(name="x", request_id=request_id, count=300)))
            assert replies == replies[:1] * len(sizes)
        assert (await experiment.status()).pulls == 600


async def test_a_fault_in_the_last_part_refuses_the_whole(tmp_path, monkeypatch):
    in_parts(monkeypatch)
    async with serving(tmp_path / "store.db") as server, grpc.aio.insecure_channel(server.address) as channel:
        experiment, stub = await server.client.create("x", **SETTINGS), ExperimentServiceStub(channel)
        ids = (await experiment.next_batch(100)).ids
        for call in (
            stub.NextBatch(NextBatchRequest(name="x", units=[*UNITS, ""])),
            stub.NextBatch(NextBatchRequest(name="x", count=100, covariates=Covariates(values=[1] * 99))),
            stub.NextBatch(NextBatchRequest(name="x", count=100, covariates=Covariates(values=[1] * 99 + [1e999]))),
            stub.ReportBatch(ReportBatchRequest(name="x", pull_ids=ids, rewards=[1] * 99)),
        ):
            assert await call.code() == grpc.StatusCode.INVALID_ARGUMENT
        status = await experiment.status()
    assert (status.pulls, status.observations) == (100, 0)
