"""A store that any release left behind opens whole, on either database, and its experiments go on."""

import json

import grpc
import pytest

from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.release.checks import thaw, verified, within
from tests.release.freezing import FROZEN_AT, facts, play, rewards
from tests.release.pins import FOLDER
from tests.release.scenarios.traffic import expose
from tests.support.embedded import serving

NEWEST_RELEASED = 2
FROZEN = range(1, NEWEST_RELEASED + 1)


@pytest.fixture(params=FROZEN)
def expected(request, db, tmp_path):
    """Thaws the store of each format into `db`, and gives what it held."""
    name = FOLDER / f"format-{request.param}"
    thaw(name.with_suffix(".db.xz"), db, tmp_path)
    return json.loads(name.with_suffix(".json").read_text())


@pytest.mark.faults
async def test_a_frozen_store_opens_whole_and_goes_on(expected, db, tmp_path):
    async with serving(db, lambda: FROZEN_AT + 10**9) as server, grpc.aio.insecure_channel(server.address) as channel:
        client = server.client
        found = await facts(client)
        assert found.keys() == expected["facts"].keys()
        assert within(found, expected["facts"]) == expected["facts"]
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
            result = verified(await (await client.experiment(status.name)).export(), tmp_path)
            assert (result["outcome"], result["certificate"]["claim"]) == (
                f"OUTCOME_{status.result.outcome.name}",
                status.result.certificate.claim,
            )
        await expose(ExperimentServiceStub(channel), "leased", ["early"])
        assert (await (await client.experiment("leased")).status()).observations == 1
