"""Calls that are done together give what they give in turn, and leave the same experiment behind."""

import asyncio
import random
import re
from contextlib import asynccontextmanager
from datetime import timedelta
from itertools import count

import grpc
import pytest

from stoprule.client import Binary, Bounded, Metric
from stoprule.server.api import single_calls
from stoprule.server.machine.engine import Experiment
from stoprule.server.runtime import repository
from stoprule.v1.joining_pb2 import JoinCallsRequest, JoinedCall, JoinedReply
from stoprule.v1.pulls_pb2 import NextRequest, ReportRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.wire.codecs.failure_codec import refusal_to_proto
from stoprule.wire.transport.rpc_status import from_rpc_error
from tests.support.embedded import SETTINGS, serving
from tests.support.results import undated

NOW = 1_800_000_000 * 10**9
WINDOW = {"window": timedelta(hours=1), "missing": 0}
KINDS = {
    "plain": {},
    "budget": {"max_pulls": 70},
    "backlog": {"max_backlog": 25},
    "targeted": {"traffic": 0.5, "overrides": {"u3": "a", "u20": "b"}},
    "excluding": {"traffic": 0.5},
    "kept": {"after_result": "keep"},
    "summed": WINDOW | {"reward": Bounded(0, 1), "combine": "sum"},
    "metrics": {"metrics": {"extra": Metric(Binary())}},
    "published": {"policy": "lucb"},
}


@asynccontextmanager
async def stubbed(db):
    async with serving(db, lambda: NOW) as server, grpc.aio.insecure_channel(server.address) as channel:
        server.stub = ExperimentServiceStub(channel)
        yield server


def field_of(request):
    return "next" if isinstance(request, NextRequest) else "report"


async def alone(stub, request):
    try:
        reply = await (stub.Next if isinstance(request, NextRequest) else stub.Report)(request)
    except grpc.RpcError as failure:
        return JoinedReply(refusal=refusal_to_proto(from_rpc_error(failure)))
    return JoinedReply(**{field_of(request): reply})


async def together(stub, requests):
    calls = [JoinedCall(**{field_of(request): request}) for request in requests]
    return list((await stub.JoinCalls(JoinCallsRequest(calls=calls))).replies)


@pytest.fixture
def unhurried(monkeypatch):
    """Where a turn ends must not depend on the machine's speed."""
    for module in (repository, single_calls):
        monkeypatch.setattr(module, "TURN_SECONDS", 60)


class Side:
    """One of two stores with the same experiment. Pulls' ids differ between them, so each is known by its rank."""

    def __init__(self, server):
        self.server, self.ids = server, []

    def request(self, kind, fields):
        if "rank" in fields:
            fields = fields | {"pull_id": self.ids[fields["rank"]]}
        return kind(name="x", **{name: value for name, value in fields.items() if name != "rank"})

    def comparable(self, reply):
        if (pull := reply.next.assigned.pull_id) and pull not in self.ids:
            self.ids.append(pull)
        return re.sub(r"(?:pull|pull_id:) (\d+)", lambda found: f"#{self.ids.index(int(found[1]))}", str(reply))


def make_round(rng, number, pulls, ids, by_unit):
    """Pulls and rewards by turns. A few are repeats, retries, or bad in one of several ways."""
    calls = []
    for _ in range(rng.randint(3, 30)):
        if number % 2 == 0 or not pulls:
            kind, fields = NextRequest, {"has_result": number % 4 == 0}
            if by_unit:
                fields["unit"] = f"u{rng.randrange(10 * number + 20)}"
            oddities = [{"covariate": rng.random()}, {"covariate": float("nan")}, {"unit": ""}, {"uid": "gone"}]
        else:
            rank = next((rank for rank, pull in enumerate(pulls) if pull["due"]), rng.randrange(len(pulls)))
            pulls[rank]["due"] = False
            kind, fields = ReportRequest, {"reward": pulls[rank]["arm"] == "b"}
            fields |= {"unit": pulls[rank]["unit"]} if by_unit else {"rank": rank}
            oddities = [{"reward": 7}, {"reward": None}, {"unit": "nobody"}, {"event_time": {"seconds": 10**9}}]
            if rng.random() < 0.2:
                calls.append((kind, fields | {"request_id": f"r{next(ids)}"}))
                fields = fields | rng.choice([{}, {"reward": not fields["reward"]}, *oddities])
            oddities = []
        if oddities and rng.random() < 0.04:
            fields |= rng.choice(oddities)
        calls.append((kind, fields | {"request_id": f"r{next(ids)}"}))
        if rng.random() < 0.05:
            calls.append(rng.choice(calls))
    return calls


@pytest.mark.parametrize("by_unit", [True, False])
@pytest.mark.parametrize("kind", KINDS)
async def test_joined_calls_give_what_they_give_in_turn(tmp_path, kind, by_unit, unhurried, monkeypatch):
    if not by_unit and "traffic" in KINDS[kind]:
        pytest.skip("such pulls enter by chance")
    monkeypatch.setattr(repository.uuid, "uuid4", lambda: repository.uuid.UUID(int=1))
    rng, ids, pulls = random.Random(f"{kind}{by_unit}"), count(), []
    async with stubbed(tmp_path / "one.db") as first, stubbed(tmp_path / "other.db") as second:
        turns, joins = Side(first), Side(second)
        experiments = [await each.client.create("x", **SETTINGS | KINDS[kind]) for each in (first, second)]
        for number in range(20):
            calls = make_round(rng, number, pulls, ids, by_unit)
            if kind == "metrics" and number % 4 == 3:
                calls = [(each, fields | {"metric": "extra"}) for each, fields in calls]
            # Calls of other shapes may pass each other, which is also an order of concurrent calls.
            order = [at for group in single_calls._groups([turns.request(*call) for call in calls]) for at in group]
            expected = {at: await alone(first.stub, turns.request(*calls[at])) for at in order}
            replies = await together(second.stub, [joins.request(*call) for call in calls])
            for at in order:
                assert joins.comparable(replies[at]) == turns.comparable(expected[at]), calls[at]
                if len(turns.ids) > len(pulls):
                    pulls.append({"arm": replies[at].next.arm, "unit": calls[at][1].get("unit"), "due": True})
        statuses = [await experiment.status() for experiment in experiments]
    counts = [(each.pulls, each.observations, each.pending, each.late, each.duplicates) for each in statuses]
    assert counts[0] == counts[1]
    assert counts[0][1] > 10
    assert undated(statuses[0].result) == undated(statuses[1].result)
    assert statuses[0].arms == statuses[1].arms
    assert statuses[0].result or kind != "plain", "the comparison goes on through a result"


async def test_calls_for_one_unit_keep_their_order_and_a_retry_counts_once_in_any_company(db, unhurried):
    async with stubbed(db) as server:
        experiment = await server.client.create("x", **SETTINGS | KINDS["summed"])
        requests = [
            request
            for unit in "abcd"
            for request in (
                ReportRequest(name="x", unit=unit, reward=0.5, request_id=f"early {unit}"),
                NextRequest(name="x", unit=unit, request_id=f"first {unit}"),
                NextRequest(name="x", unit=unit, request_id=f"second {unit}"),
                ReportRequest(name="x", unit=unit, reward=0.25, request_id=f"reward {unit}"),
            )
        ]
        replies = await together(server.stub, requests)
        assert [reply.refusal.code for reply in replies] == ["NOT_FOUND", "", "", ""] * 4
        assert [reply.next.assigned.is_new for reply in replies] == [False, True, False, False] * 4
        assert await together(server.stub, requests[1::4] + requests[3::4]) == replies[1::4] + replies[3::4]
        assert await alone(server.stub, requests[3]) == replies[3]
        requests[3].reward = 1
        assert (await together(server.stub, requests[3::4]))[0].refusal.reason == "CONFLICT"
        assert [row.reward async for row in experiment.export_pulls()] == [0.25] * 4


async def test_joined_pulls_are_one_batch_in_which_each_has_its_own_segments(tmp_path, unhurried, monkeypatch):
    sizes, batch = [], Experiment.next_batch
    monkeypatch.setattr(Experiment, "next_batch", lambda *call: sizes.append(call[1]) or batch(*call))
    requests = [
        *[NextRequest(name="x", segments={"device": "phone", "plan": "paid"})] * 4,
        *[NextRequest(name="x", segments={"device": "desk", "age": "3"}, ignore_undeclared=True)] * 2,
        NextRequest(name="x"),
    ]
    async with stubbed(tmp_path / "store.db") as server:
        x = await server.client.create("x", **SETTINGS, segments={"device": ["phone", "desk"], "plan": ["paid"]})
        await together(server.stub, requests)
        assert sizes == [7]
        replies = await together(server.stub, [*requests, NextRequest(name="x", segments={"age": "3"})])
        assert [reply.refusal.code for reply in replies] == [""] * 7 + ["INVALID_ARGUMENT"]
        found = [(row.segments["device"], row.segments["plan"]) async for row in x.export_pulls()]
    assert found == ([("phone", "paid")] * 4 + [("desk", "other")] * 2 + [("other", "other")]) * 2


async def test_each_joined_pull_enters_the_traffic_by_its_own_chance(tmp_path, unhurried):
    async with stubbed(tmp_path / "store.db") as server:
        await server.client.create("x", **SETTINGS, traffic=0.5)
        replies = await together(server.stub, [NextRequest(name="x")] * 200)
    entered = [reply.next.HasField("assigned") for reply in replies]
    assert 30 < sum(entered[:100]) < 70
    assert 30 < sum(entered[100:]) < 70


async def test_stock_calls_that_wait_are_one_batch_and_a_bug_fails_only_its_own_call(tmp_path, monkeypatch, unhurried):
    sizes, for_units = [], Experiment.next_for_units

    def noting(experiment, units, *rest):
        sizes.append(len(units))
        if "cursed" in units:
            raise ZeroDivisionError
        return for_units(experiment, units, *rest)

    monkeypatch.setattr(Experiment, "next_for_units", noting)
    async with stubbed(tmp_path / "store.db") as server:
        experiment = await server.client.create("x", **SETTINGS)
        units = [*map(str, range(60)), "cursed", *map(str, range(60, 80))]
        replies = await asyncio.gather(*(alone(server.stub, NextRequest(name="x", unit=unit)) for unit in units))
        assert [reply.refusal.code for reply in replies] == [""] * 60 + ["INTERNAL"] + [""] * 20
        assert (await experiment.status()).pulls == 80
    assert max(sizes) > 2


async def test_what_a_turn_has_no_time_for_is_put_off_and_not_done(tmp_path, monkeypatch):
    monkeypatch.setattr(single_calls, "TURN_SECONDS", -1)
    async with stubbed(tmp_path / "store.db") as server:
        experiment = await server.client.create("x", **SETTINGS, policy="lucb")
        replies = await together(server.stub, [NextRequest(name="x")] * 5)
        assert [reply.WhichOneof("reply") for reply in replies] == ["next", None, None, None, None]
        await asyncio.gather(*(alone(server.stub, NextRequest(name="x")) for _ in range(10)))
        await asyncio.gather(*(experiment.next() for _ in range(10)))
        assert (await experiment.status()).pulls == 21


async def test_too_many_calls_an_empty_one_or_an_unknown_field_is_refused_whole(tmp_path):
    newer = NextRequest.FromString(NextRequest(name="x").SerializeToString() + b"\xf8\x7f\x01")
    good = JoinedCall(next=NextRequest(name="x"))
    async with stubbed(tmp_path / "store.db") as server:
        experiment = await server.client.create("x", **SETTINGS)
        for calls, words in [
            ([good] * 257, "the limit is 256"),
            ([good, JoinedCall()], "must each hold a request"),
            ([good, JoinedCall(next=newer)], r"calls\[1\].next: holds field number 2047"),
        ]:
            with pytest.raises(grpc.RpcError, match=words):
                await server.stub.JoinCalls(JoinCallsRequest(calls=calls))
        assert await together(server.stub, []) == []
        assert (await experiment.status()).pulls == 0
