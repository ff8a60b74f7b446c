"""No caller can fill a server's memory, or keep the other experiments waiting."""

import asyncio
import sys
import uuid
from pathlib import Path

import grpc
import pytest

from stoprule.client import Client, InvalidArgumentError, NotFoundError
from stoprule.server.api import steps
from stoprule.server.runtime import watchers
from stoprule.v1.pulls_pb2 import NextBatchRequest, NextRequest, ReportBatchRequest
from stoprule.v1.service_pb2 import WatchRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.wire.transport.channel import CLIENT_OPTIONS
from stoprule.wire.transport.rpc_status import from_rpc_error
from tests.server.faults.traffic import Traffic
from tests.support.embedded import SETTINGS, health_is, serving
from tests.support.servers import ServerProcess

pytestmark = pytest.mark.faults
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
TEN_ARMS = SETTINGS | {"arms": list("abcdefghij"), "max_backlog": 10**6}


def refusal(server, body):
    with pytest.raises(grpc.RpcError) as caught:
        server.channel.unary_unary("/stoprule.v1.ExperimentService/ReportBatch")(body, timeout=60)
    return from_rpc_error(caught.value)


@needs_linux
def test_refused_requests_leave_no_memory_behind_and_a_huge_one_is_never_parsed(own_server):
    body = ReportBatchRequest(name="absent", units=["u" * 256] * 17_000, rewards=[1] * 17_000).SerializeToString()
    memory = []
    for _ in range(40):
        assert isinstance(refusal(own_server, body), NotFoundError)
        memory.append(own_server.megabytes())
    assert memory[-1] - memory[9] < 50, "each holds over 4 MB"
    ids = b"\x22\x80\x80\x80\x1c" + b"\x81\x01" * 28 * 2**20
    for field, huge in {"pull_ids": ids, "units": b"\x32\x01u" * 18 * 2**20}.items():
        error = refusal(own_server, ReportBatchRequest(name="absent").SerializeToString() + huge)
        assert (type(error), error.field) == (InvalidArgumentError, field)
    assert own_server.megabytes("VmHWM") - memory[-1] < 300, "the request itself is held two or three times"


async def test_others_are_served_in_the_middle_of_large_batches(db, monkeypatch):
    monkeypatch.setattr(steps, "SERIAL_SECONDS", 0.5)
    async with serving(db) as server, Traffic(server.address) as traffic:
        large = [await server.client.create(f"large-{number}", **TEN_ARMS) for number in range(2)]
        serial = await server.client.create("serial", **TEN_ARMS, policy="track-and-stop")
        experiments = [*large, serial]
        batches = asyncio.gather(*(experiment.next_batch(100_000) for experiment in experiments))
        await traffic.progress(5)
        assert not batches.done()
        assert await health_is(server, True)
        batches = await batches
        assert [(await each.status()).pulls for each in experiments] == list(map(len, batches))
    *whole, short = batches
    assert all(len(set(batch.ids)) == 100_000 and not batch.wait for batch in whole)
    assert 0 < len(short) < 100_000
    assert "ask again" in short.wait.message


async def test_a_large_result_is_encoded_once_for_its_watchers_and_sent_once_to_a_caller(tmp_path, monkeypatch):
    encoded, encode = [], watchers.announcement_to_proto
    monkeypatch.setattr(watchers, "announcement_to_proto", lambda each: encoded.append(each) or encode(each))
    async with serving(tmp_path / "store.db") as server, grpc.aio.insecure_channel(server.address) as channel:
        stub = ExperimentServiceStub(channel)
        experiment = await server.client.create("wide", **SETTINGS | {"arms": map(str, range(2_000))})
        streams = [stub.Watch(WatchRequest()) for _ in range(200)]
        result = (await experiment.cancel()).result
        heard = await asyncio.gather(*(stream.read() for stream in streams))
        assert {len(each.result.certificate.counts) for each in heard} == {2_000}
        assert len(encoded) == 1
        full, brief = [await stub.Next(NextRequest(name="wide", has_result=known)) for known in (False, True)]
        assert (full.result, full.arm) == (heard[0].result, brief.arm)
        assert brief.HasField("result")
        assert brief.ByteSize() < 20
        first, second, batch = await experiment.next(), await experiment.next(), await experiment.next_batch(5)
        assert result == first.result is second.result is batch.result


@needs_linux
def test_large_receipts_cost_other_experiments_nothing(tmp_path):
    def bytes_moved():
        """By 50 pairs, with nothing in SQLite's cache at first."""

        def so_far():
            return sum(int(line.split()[1]) for line in Path(f"/proc/{pid}/io").read_text().splitlines()[:2])

        pid = server.restart().process.pid
        small.status()
        before = so_far()
        for _ in range(50):
            small.report(small.next().id, 0)
        return so_far() - before

    with ServerProcess(tmp_path) as server, Client(server.address) as client:
        large, small = (client.create(name, **TEN_ARMS) for name in ("large", "small"))
        usual = bytes_moved()
        units = [str(uuid.uuid4()) for _ in range(30_000)]
        with grpc.insecure_channel(server.address, CLIENT_OPTIONS) as channel:
            ExperimentServiceStub(channel).NextBatch(NextBatchRequest(name=large.name, request_id="r", units=units))
        server.stop()  # It empties the log of changes, which the next start would read.
        assert bytes_moved() < 1.5 * usual


async def test_a_burst_just_under_the_limit_is_served(tmp_path):
    async with serving(tmp_path / "store.db") as server, grpc.aio.insecure_channel(server.address) as channel:
        experiment, stub = await server.client.create("x", **TEN_ARMS), ExperimentServiceStub(channel)
        await channel.channel_ready()
        calls = [stub.Next(NextRequest(name="x")) for _ in range(1_900)]
        assert {await call.code() for call in calls} == {grpc.StatusCode.OK}
        assert (await experiment.status()).pulls == 1_900
