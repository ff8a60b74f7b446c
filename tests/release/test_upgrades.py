"""A store that any release left behind opens whole, on either database, and its experiments go on."""

import json
import lzma

import grpc
import pytest
from google.protobuf import json_format

from stoprule.server.store import copying, schema
from stoprule.v1.record_pb2 import Record
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.wire.verifying import verify_record
from tests.release.freezing import FOLDER, FROZEN_AT, expose, facts, play, rewards
from tests.support.embedded import serving


@pytest.fixture(params=range(1, len(schema.MIGRATIONS) + 1))
def expected(request, db, tmp_path):
    """Thaws the store of each format into `db`, and gives what it held."""
    name, file = FOLDER / f"format-{request.param}", tmp_path / "stoprule.db"
    file.write_bytes(lzma.decompress(name.with_suffix(".db.xz").read_bytes()))
    if db != str(file):
        copying.transfer(file, db)
    return json.loads(name.with_suffix(".json").read_text())


async def test_a_frozen_store_opens_whole_and_goes_on(expected, db):
    async with serving(db, lambda: FROZEN_AT + 10**9) as server, grpc.aio.insecure_channel(server.address) as channel:
        client = server.client
        assert await facts(client) == expected["facts"]
        for name, pulls in expected["pending"].items():
            experiment, (ids, arms) = await client.experiment(name), zip(*pulls, strict=True)
            assert (await experiment.next(unit="u")).id == ids[0]
            assert await experiment.report_batch(ids, rewards(arms)) == ["accepted"] * 2
            for _ in range(3):
                await play(experiment, 300)
            status = await experiment.status()
            assert (status.result or (await experiment.cancel()).result).arm in ("b", None)
            assert status.result or name not in ("auto", "fixed", "threshold", "window", "hdoc")
        async for status in client.list(state="finished"):
            record = json_format.Parse(await (await client.experiment(status.name)).export(), Record())
            assert verify_record(record) == status.result
        await expose(ExperimentServiceStub(channel), "early")
        assert (await (await client.experiment("leased")).status()).observations == 1
