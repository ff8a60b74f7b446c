"""An experiment with many arms and metrics keeps no other waiting while its status is made."""

import asyncio
import threading

import grpc

from stoprule.client import BeatsControl, Binary, Metric, NoWorseThan
from stoprule.server.machine.engine import Experiment
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.v1.steering_pb2 import PauseExperimentRequest
from tests.server.store.test_formats import direct
from tests.support.embedded import SETTINGS, serving, soon

GUARDED = Metric(Binary(), NoWorseThan("0", by=0.01, tolerance=0.005))
WIDE = SETTINGS | {
    "arms": list(map(str, range(100))),
    "goal": BeatsControl("0", tolerance=0.01),
    "metrics": {f"metric-{number}": GUARDED for number in range(20)},
}


async def test_its_receipts_are_small_and_a_retry_is_not_applied_again(tmp_path):
    async with (
        serving(db := str(tmp_path / "store.db")) as server,
        grpc.aio.insecure_channel(server.address) as channel,
    ):
        experiment = await server.client.create("wide", **WIDE, overrides={"qa": "1"})
        pause, request = (
            ExperimentServiceStub(channel).PauseExperiment,
            PauseExperimentRequest(name="wide", request_id="r"),
        )
        paused = (await pause(request)).experiment
        assert (len(paused.metrics["metric-19"].arms), dict(paused.overrides)) == (100, {"qa": "1"})
        assert (await experiment.status()).state == "paused"
        await experiment.resume()
        assert len((await pause(request)).experiment.arms) == 100
        assert (await experiment.status()).state == "running"
        [(receipts, largest)] = direct(db, "SELECT count(*), max(length(reply)) FROM receipts")
        assert (receipts, largest < 100) == (3, True)


async def test_others_are_served_while_its_status_is_made(tmp_path, monkeypatch):
    status, describing, served = Experiment.status, threading.Event(), threading.Event()

    def slow_status(experiment, *arguments, **options):
        describing.set()
        assert served.wait(30)
        return status(experiment, *arguments, **options)

    async def beside(call):
        describing.clear()
        served.clear()
        slow = asyncio.ensure_future(call)
        await soon(describing.is_set)
        assert (await other.next()).id
        served.set()
        return await slow

    async with serving(tmp_path / "store.db") as server:
        other = await server.client.create("other", **SETTINGS)
        monkeypatch.setattr(Experiment, "status", slow_status)
        wide = await beside(server.client.create("wide", **WIDE))
        assert (await beside(wide.pause())).state == "paused"
