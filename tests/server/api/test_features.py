"""A caller is kept from the experiments that need a feature which it has not declared."""

from contextlib import aclosing
from datetime import timedelta

import grpc
import pytest

from stoprule.client import AsyncClient, FailedPreconditionError, Fate, State
from stoprule.client.transport import connection
from stoprule.server.api import features
from stoprule.server.api.features import Feature, Use
from stoprule.v1 import local_pb2, service_pb2
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.support.embedded import SETTINGS, finish, serving

NOVEL = SETTINGS | {"labels": {"novel": ""}}
LEASED = SETTINGS | {"window": timedelta(hours=1), "missing": 0, "lease": timedelta(minutes=1)}
UPGRADE = "uses novel, which this client does not know; upgrade .* `stoprule-features: novel`"


@pytest.fixture
async def server(tmp_path, monkeypatch):
    """Its `client` declares nothing, and its `current` declares everything."""
    table = [
        Feature("novel", Use.READ, lambda experiment: "novel" in experiment.settings.labels),
        Feature("gated", Use.ASSIGN, lambda experiment: "gated" in experiment.settings.labels),
    ]
    monkeypatch.setattr(features, "FEATURES", table)
    async with serving(tmp_path / "store.db") as server:
        monkeypatch.setattr(connection, "UNDERSTOOD", ("novel", "gated"))
        async with AsyncClient(server.address) as server.current, grpc.aio.insecure_channel(server.address) as channel:
            server.stub = ExperimentServiceStub(channel)
            yield server


def test_the_sdk_declares_every_feature_of_its_own_server():
    assert set(connection.UNDERSTOOD) == {feature.name for feature in features.FEATURES}


async def test_lists_and_watches_leave_out_what_the_caller_cannot_read(server):
    for name, settings in {"new": NOVEL, "plain": SETTINGS}.items():
        await finish(await server.current.create(name, **settings))
    for client, names in ((server.client, ["plain"]), (server.current, ["new", "plain"])):
        assert [status.name async for status in client.list()] == names
        async with aclosing(client.watch()) as results:
            assert [(await anext(results)).name for _ in names] == names


async def test_by_name_it_is_refused_and_unchanged_but_its_rewards_still_count(server):
    old = await server.client.create("new", **NOVEL)
    current = await server.current.experiment("new")
    attach, find = lambda: server.client.create("new", **NOVEL), lambda: server.client.experiment("new")
    for call in (attach, find, old.next, old.pause, old.cancel, old.export, old.wait):
        with pytest.raises(FailedPreconditionError, match=UPGRADE):
            await call()
    assert await old.report((await current.next()).id, 1) is Fate.ACCEPTED
    status = await current.status()
    assert (status.state, status.pulls, status.observations) == (State.RUNNING, 1, 1)


async def test_a_feature_of_assignment_refuses_only_the_lease(server):
    await server.current.create("gate", **LEASED, labels={"gated": ""})
    assert [status.name async for status in server.client.list()] == ["gate"]
    await server.stub.GetExperiment(service_pb2.GetExperimentRequest(name="gate"))
    request = local_pb2.LeaseWeightsRequest(name="gate")
    with pytest.raises(grpc.RpcError, match="uses gated"):
        await server.stub.LeaseWeights(request, metadata=[("stoprule-features", "novel")])
    for values in (["gated"], ["unheard-of, gated"], ["gated", "novel"]):
        assert (await server.stub.LeaseWeights(request, metadata=[("stoprule-features", v) for v in values])).version
