"""Calls that are done together give what they give in turn, and leave the same experiment behind."""

import asyncio
import random
import re
from datetime import timedelta
from itertools import count

import grpc
import pytest

from stoprule.client import Binary, Bounded, Metric
from stoprule.policies.core.errors import StopruleError
from stoprule.server.api import joining
from stoprule.server.api.singles import merging
from stoprule.server.api.singles.groups import Group
from stoprule.server.api.singles.lone_calls import LoneCall
from stoprule.server.machine.engine import Experiment
from stoprule.server.runtime import repository
from stoprule.server.runtime.writer import Writer
from stoprule.v1.joining_pb2 import CallGroup, JoinCallsRequest, Refusal
from stoprule.v1.pulls_pb2 import FATE_ACCEPTED, NextRequest, NextResponse, ReportRequest
from stoprule.wire.codecs.failure_codec import refusal_to_proto
from tests.support.embedded import SETTINGS
from tests.support.joined import alone, group_of, groups_of, stubbed, together
from tests.support.results import undated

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


def codes(replies):
    return [reply.code if isinstance(reply, Refusal) else "" for reply in replies]


@pytest.fixture
def in_one_lane(monkeypatch):
    """Gives requests to the server that started last, as when stock callers send them at the same moment."""
    writers, start = [], Writer.open
    monkeypatch.setattr(Writer, "open", lambda writer, *rest: writers.append(writer) or start(writer, *rest))

    async def send(requests):
        with writers[-1].together():
            calls = [asyncio.create_task(joining.answer_one(writers[-1], LoneCall(each))) for each in requests]
            await asyncio.sleep(0)
        replies = await asyncio.gather(*calls, return_exceptions=True)
        return [refusal_to_proto(reply) if isinstance(reply, StopruleError) else reply for reply in replies]

    return send


@pytest.fixture
def unhurried(monkeypatch):
    """Where a turn ends must not depend on the machine's speed."""
    for module in (repository, merging):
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
        if isinstance(reply, NextResponse) and (pull := reply.assigned.pull_id) and pull not in self.ids:
            self.ids.append(pull)
        return re.sub(r"(?:pull|pull_id:) (\d+)", lambda found: f"#{self.ids.index(int(found[1]))}", str(reply))


def make_round(rng, number, pulls, ids, by_unit, grouped):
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
            oddities = [
                {"reward": 7},
                {"reward": float("nan") if grouped else None},
                {"unit": "nobody"},
                {"event_time": {"seconds": 10**9}},
            ]
            if rng.random() < 0.2:
                calls.append((kind, fields | {"request_id": f"r{next(ids)}"}))
                fields = fields | rng.choice([{}, {"reward": not fields["reward"]}, *oddities])
            oddities = []
        if oddities and rng.random() < 0.04:
            fields |= rng.choice(oddities)
        calls.append((kind, fields | {"request_id": f"r{next(ids)}"}))
        if rng.random() < 0.05 and not grouped:
            calls.append(rng.choice(calls))
    return calls


@pytest.mark.parametrize("by_unit", [True, False])
@pytest.mark.parametrize(("kind", "grouped"), [*((kind, True) for kind in KINDS), ("plain", False), ("kept", False)])
async def test_joined_calls_give_what_they_give_in_turn(
    tmp_path, kind, by_unit, grouped, in_one_lane, unhurried, monkeypatch
):
    if not by_unit and "traffic" in KINDS[kind]:
        pytest.skip("such pulls enter by chance")
    monkeypatch.setattr(repository.uuid, "uuid4", lambda: repository.uuid.UUID(int=1))
    rng, ids, pulls = random.Random(f"{kind}{by_unit}"), count(), []
    async with stubbed(tmp_path / "one.db") as first, stubbed(tmp_path / "other.db") as second:
        turns, joins = Side(first), Side(second)
        experiments = [await each.client.create("x", **SETTINGS | KINDS[kind]) for each in (first, second)]
        for number in range(20):
            calls = make_round(rng, number, pulls, ids, by_unit, grouped)
            if kind == "metrics" and number % 4 == 3:
                calls = [(each, fields | {"metric": "extra"}) for each, fields in calls]
            requests = [joins.request(*call) for call in calls]
            waiting = list((Group(own, set()) for own in groups_of(requests)) if grouped else map(LoneCall, requests))
            places = iter(range(len(calls)))
            places = [[next(places) for _ in each.rows] for each in waiting]
            # Calls of other shapes may pass each other, which is also an order of concurrent calls.
            order = [at for alike in merging.alike(waiting) for each in alike for at in places[each]]
            expected = {at: await alone(first.stub, turns.request(*calls[at])) for at in order}
            replies = await (together(second.stub, *groups_of(requests)) if grouped else in_one_lane(requests))
            for at in order:
                assert joins.comparable(replies[at]) == turns.comparable(expected[at]), calls[at]
                if len(turns.ids) > len(pulls):
                    pulls.append({"arm": replies[at].arm, "unit": calls[at][1].get("unit"), "due": True})
        statuses = [await experiment.status() for experiment in experiments]
    counts = [(each.pulls, each.observations, each.pending, each.late, each.duplicates) for each in statuses]
    assert counts[0] == counts[1]
    assert counts[0][1] > 10
    assert undated(statuses[0].result) == undated(statuses[1].result)
    assert statuses[0].arms == statuses[1].arms
    assert statuses[0].result or kind != "plain", "the comparison goes on through a result"


async def test_calls_for_one_unit_keep_their_order(db, unhurried):
    async with stubbed(db) as server:
        experiment = await server.client.create("x", **SETTINGS | KINDS["summed"])
        requests = [
            request
            for unit in "abcd"
            for request in (
                ReportRequest(name="x", unit=unit, reward=0.5),
                *[NextRequest(name="x", unit=unit)] * 2,
                ReportRequest(name="x", unit=unit, reward=0.25),
            )
        ]
        replies = await together(server.stub, *groups_of(requests))
        assert codes(replies) == ["NOT_FOUND", "", "", ""] * 4
        assert [reply.assigned.is_new for reply in replies[1::4] + replies[2::4]] == [True] * 4 + [False] * 4
        assert [row.reward async for row in experiment.export_pulls()] == [0.25] * 4


async def test_a_turn_with_several_experiments_knows_each_ones_units(db, unhurried):
    """PostgreSQL is asked for all of them at once, before any is enrolled."""
    async with stubbed(db) as server:
        made = {name: await server.client.create(name, **SETTINGS) for name in "xy"}
        old = await made["y"].next("old")
        await made["y"].next_batch(units=list(map(str, range(300))))  # The server no longer has "old" in memory.
        asks = [NextRequest(name=name, unit=unit) for name in "xy" for unit in ("old", "new")]
        between = [ReportRequest(name=name, unit="old", reward=1) for name in "xy"]
        again = [NextRequest(name=each.name, unit=each.unit, covariate=1) for each in asks]
        replies = await together(server.stub, *groups_of([*asks, *between, *again]))
        assert [reply.assigned.is_new for reply in replies[:4] + replies[6:]] == [True, True, False, True] + [False] * 4
        assert [reply.assigned.pull_id for reply in replies[:4]] == [reply.assigned.pull_id for reply in replies[6:]]
        assert (replies[2].assigned.pull_id, [reply.fate for reply in replies[4:6]]) == (old.id, [FATE_ACCEPTED] * 2)


async def test_a_groups_receipt_names_no_unit(tmp_path, unhurried):
    async with stubbed(tmp_path / "store.db") as server:
        await (await server.client.create("x", **SETTINGS)).next("known")
        group = CallGroup(name="x", request_id="both", units=["known", "a stranger"], rewards=[1, 1])
        assert "a stranger" in (await together(server.stub, group))[1].message
    assert b"both" in (stored := b"".join(file.read_bytes() for file in tmp_path.glob("store.db*")))
    assert b"a stranger" not in stored


def retry_of(request, group, place):
    attempt = {"request_id": group.request_id, "place": place}
    retry = type(request)(request_id=f"{group.request_id} {place}", first_attempt=attempt)
    retry.MergeFrom(request)
    return retry


async def test_a_call_counts_once_whether_its_group_or_its_retry_comes_first(db, in_one_lane, unhurried):
    pulls = [NextRequest(name="x", unit=unit) for unit in "abcq"]
    rewards = [ReportRequest(name="x", unit=unit, reward=0.25) for unit in ("a", "nobody", "b", "c")]
    async with stubbed(db) as server:
        experiment = await server.client.create("x", **SETTINGS | KINDS["summed"], overrides={"q": "a"})
        for name, requests in {"pulls": pulls, "rewards": rewards}.items():
            (group := group_of(*requests)).request_id = name
            replies = await together(server.stub, group)
            retries = [retry_of(request, group, place) for place, request in enumerate(requests)]
            assert await in_one_lane(retries * 2) == replies * 2
            assert await together(server.stub, group) == [None if isinstance(own, Refusal) else own for own in replies]
        assert codes(replies) == ["", "NOT_FOUND", "", ""]
        assert [row.reward async for row in experiment.export_pulls()] == [0.25] * 3

        group.rewards[0] = 0.5
        assert {reply.reason for reply in await together(server.stub, group)} == {"CONFLICT"}
        group.request_id = "overtaken"
        assert (await alone(server.stub, retry_of(rewards[2], group, 2))).fate == FATE_ACCEPTED
        assert await together(server.stub, group) == [None] * 4
        for reply in await in_one_lane([retry_of(rewards[3], group, 3)] * 2):
            assert reply.fate == FATE_ACCEPTED
        assert [row.reward async for row in experiment.export_pulls()] == [0.25, 0.5, 0.5]

        group.request_id = "overtaken 2"  # It is a lone call's.
        assert (await alone(server.stub, retry_of(rewards[0], group, 0))).reason == "CONFLICT"
        assert (await alone(server.stub, ReportRequest(name="x", first_attempt={}))).field == "first_attempt"


async def test_joined_pulls_are_one_batch_in_which_each_has_its_own_segments(
    tmp_path, in_one_lane, unhurried, monkeypatch
):
    sizes, batch = [], Experiment.next_batch
    monkeypatch.setattr(Experiment, "next_batch", lambda *call: sizes.append(call[1]) or batch(*call))
    requests = [
        *[NextRequest(name="x", segments={"device": "phone", "plan": "paid"})] * 4,
        *[NextRequest(name="x", segments={"device": "desk"})] * 2,
        NextRequest(name="x"),
    ]
    async with stubbed(tmp_path / "store.db") as server:
        x = await server.client.create("x", **SETTINGS, segments={"device": ["phone", "desk"], "plan": ["paid"]})
        await together(server.stub, *groups_of(requests))
        assert sizes == [7]
        replies = await together(server.stub, *groups_of([*requests, NextRequest(name="x", segments={"age": "3"})]))
        assert codes(replies) == [""] * 7 + ["INVALID_ARGUMENT"]
        await in_one_lane([NextRequest(name="x", segments={"device": "desk", "age": "3"}, ignore_undeclared=True)] * 3)
        assert sizes[-1] == 3
        found = [(row.segments["device"], row.segments["plan"]) async for row in x.export_pulls()]
    assert (
        found
        == ([("phone", "paid")] * 4 + [("desk", "other")] * 2 + [("other", "other")]) * 2 + [("desk", "other")] * 3
    )


async def test_each_joined_pull_enters_the_traffic_by_its_own_chance(tmp_path, unhurried):
    async with stubbed(tmp_path / "store.db") as server:
        await server.client.create("x", **SETTINGS, traffic=0.5)
        replies = await together(server.stub, *[CallGroup(name="x", next_count=100)] * 2)
    entered = [reply.HasField("assigned") for reply in replies]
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
        assert codes(replies) == [""] * 60 + ["INTERNAL"] + [""] * 20
        assert (await experiment.status()).pulls == 80
    assert max(sizes) > 2


async def test_what_a_turn_has_no_time_for_is_not_done(tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "TURN_SECONDS", -1)
    async with stubbed(tmp_path / "store.db") as server:
        experiment = await server.client.create("x", **SETTINGS, policy="lucb")
        replies = await together(server.stub, group := CallGroup(name="x", next_count=5, request_id="first"))
        assert [bool(reply) for reply in replies] == [True, False, False, False, False]
        assert await together(server.stub, group) == replies
        asking = CallGroup(name="x", next_count=2, units=["a", "b"])
        replies = await together(server.stub, asking, CallGroup(name="x", units=["b"], rewards=[1]))
        assert [bool(reply) for reply in replies] == [True, False, False], "the reward must not overtake its pull"
        await asyncio.gather(*(alone(server.stub, NextRequest(name="x")) for _ in range(10)))
        await asyncio.gather(*(experiment.next() for _ in range(10)))
        assert (await experiment.status()).pulls == 22


async def test_too_many_calls_a_malformed_group_or_an_unknown_field_is_refused_whole(tmp_path):
    good = CallGroup(name="x", next_count=1)
    newer = CallGroup.FromString(good.SerializeToString() + b"\xf8\x7f\x01")
    async with stubbed(tmp_path / "store.db") as server:
        experiment = await server.client.create("x", **SETTINGS)
        for bad, words in [
            (CallGroup(name="x", next_count=256), "the limit, which is 256"),
            (CallGroup(name="x", next_count=2**31 - 1), "the limit, which is 256"),
            (CallGroup(next_count=1), "name: "),
            (CallGroup(name="x"), "must each have a next_count"),
            (CallGroup(name="x", next_count=-1), "must each have a next_count"),
            (CallGroup(name="x", next_count=2, units=["a"]), "units: holds 1 items for 2 calls"),
            (CallGroup(name="x", next_count=2, segments={"plan": {}}), "segments: holds 0 items"),
            (CallGroup(name="x", next_count=1, rewards=[1]), "rewards: is not for Next"),
            (CallGroup(name="x", rewards=[1], covariates=[1]), "covariates: is not for Report"),
            (newer, r"groups\[1\]: holds field number 2047"),
        ]:
            with pytest.raises(grpc.RpcError, match=words):
                await server.stub.JoinCalls(JoinCallsRequest(groups=[good, bad]))
        assert await together(server.stub) == []
        assert (await experiment.status()).pulls == 0
