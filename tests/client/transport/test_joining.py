"""Concurrent calls leave together, and each caller still gets its own reply, error and deadline."""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from types import SimpleNamespace

import psycopg
import pytest
from openfeature.evaluation_context import EvaluationContext

from stoprule.client import (
    AsyncClient,
    Bounded,
    Client,
    DeadlineExceededError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
    UnusableClientError,
)
from stoprule.client.calls import pull_calls
from stoprule.client.calls.call import Target
from stoprule.client.openfeature import StopruleProvider
from stoprule.client.transport import parties
from stoprule.client.transport.connection import Connection
from stoprule.server.api import joining
from stoprule.server.runtime.scheduler import Scheduler
from tests.support.embedded import SETTINGS, serving, soon

SUMMED = SETTINGS | {"reward": Bounded(0, 1), "combine": "sum", "window": timedelta(hours=1), "missing": 0}


@pytest.fixture(params=["threads", "tasks"])
def connect(request):
    """Gives a client's experiments, whose `next` and `report` are awaited whichever kind it is."""

    @asynccontextmanager
    async def with_tasks(address, *names, **options):
        async with AsyncClient(address, **options) as client:
            yield [await client.experiment(name) for name in names]

    @asynccontextmanager
    async def with_threads(address, *names, **options):
        with ThreadPoolExecutor(64) as pool, Client(address, **options) as client:

            def run(method, *args, **kwargs):
                return asyncio.wrap_future(pool.submit(method, *args, **kwargs))

            experiments = [await run(client.experiment, name) for name in names]
            yield [SimpleNamespace(next=partial(run, e.next), report=partial(run, e.report)) for e in experiments]

    return with_tasks if request.param == "tasks" else with_threads


@pytest.fixture
def joined(monkeypatch):
    """The names in each joined request that a server got. Its `failure` replaces the reply, once the work is done."""
    seen, answer = SimpleNamespace(names=[], failure=None), joining.answer_all

    async def noting(writer, request):
        seen.names.append([own.name for own in request.groups for _ in range(own.next_count or len(own.rewards))])
        reply = await answer(writer, request)
        if seen.failure:
            raise seen.failure
        return reply

    monkeypatch.setattr(joining, "answer_all", noting)
    return seen


@pytest.fixture
def waiting(monkeypatch):
    """Counts the single calls that a server has been given, and has neither done nor dropped."""
    jobs, submit = [], Scheduler.submit

    def noting(scheduler, name, work, request_ids, call, **options):
        jobs.append((submit(scheduler, name, work, request_ids, call, **options), len(call.rows) if call else 0))
        return jobs[-1][0]

    monkeypatch.setattr(Scheduler, "submit", noting)
    return lambda: sum(calls for job, calls in jobs if not job.done())


@contextmanager
def locked(url, name):
    with psycopg.connect(url) as connection:
        connection.execute("SELECT 1 FROM experiments WHERE name = %s FOR UPDATE", [name])
        yield


async def test_a_lone_call_goes_as_it_is_and_concurrent_ones_get_their_own_replies(tmp_path, connect, joined):
    async with serving(tmp_path / "store.db") as server:
        made = [await server.client.create(name, **SETTINGS) for name in "xy"]
        async with connect(server.address, "x", "y") as (x, y):
            await x.report((await x.next()).id, 1)
            assert joined.names == []
            askers = [(experiment, f"u{number}") for number in range(20) for experiment in (x, y)]
            pulls = await asyncio.gather(*(experiment.next(unit) for experiment, unit in askers))
            reports = [x.report(unit=f"u{number}", reward=0) for number in range(10)]
            reports[3:3] = x.report(unit="u15", reward=7), x.report(unit="nobody", reward=1)
            fates = await asyncio.gather(*reports, return_exceptions=True)
            for (experiment, unit), pull in zip(askers, pulls, strict=True):
                assert (pull.is_new, (await experiment.next(unit)).id) == (True, pull.id)
        assert fates[:3] + fates[5:] == ["accepted"] * 10
        for error, kind, unit, reward in (
            (fates[3], InvalidArgumentError, "u15", 7),
            (fates[4], NotFoundError, "nobody", 1),
        ):
            with pytest.raises(kind) as alone:
                await made[0].report(unit=unit, reward=reward)
            assert (type(error), error.args) == (kind, alone.value.args)
    assert any(set(names) == {"x", "y"} for names in joined.names)


async def test_when_a_joined_reply_is_lost_each_call_counts_once(db, connect, joined):
    joined.failure = UnavailableError("the reply was lost")
    async with serving(db) as server:
        made = await server.client.create("x", **SUMMED)
        async with connect(server.address, "x") as [x]:
            pulls = await asyncio.gather(*(x.next() for _ in range(20)))
            assert await asyncio.gather(*(x.report(pull.id, 0.25) for pull in pulls)) == ["accepted"] * 20
        assert {row.pull_id: row.reward async for row in made.export_pulls()} == {pull.id: 0.25 for pull in pulls}
    assert joined.names


async def test_a_gateway_that_refuses_its_own_second_attempt_doubles_nothing(tmp_path, connect, joined, monkeypatch):
    joined.failure = NotFoundError("no route")
    monkeypatch.setattr("stoprule.client.transport.joining.is_blocked", lambda _: True)
    async with serving(tmp_path / "store.db") as server:
        made = await server.client.create("x", **SETTINGS)
        async with connect(server.address, "x") as [x]:
            pulls = await asyncio.gather(*(x.next() for _ in range(20)))
        assert sorted(pull.id for pull in pulls) == [row.pull_id async for row in made.export_pulls()]
    assert joined.names


async def test_behind_a_gateway_that_blocks_joined_calls_they_go_alone(tmp_path, connect, monkeypatch):
    tried, method = [], Connection._method

    def blocking(connection, name):
        if name != "JoinCalls":
            return method(connection, name)
        tried.append(name)
        return connection._channel.unary_unary("/no.Such/Method", lambda request: b"")

    monkeypatch.setattr(Connection, "_method", blocking)
    async with serving(tmp_path / "store.db") as server:
        await server.client.create("x", **SETTINGS)
        async with connect(server.address, "x") as [x]:
            assert len({pull.id for pull in await asyncio.gather(*(x.next() for _ in range(20)))}) == 20
            before = len(tried)
            assert len({pull.id for pull in await asyncio.gather(*(x.next() for _ in range(20)))}) == 20
    assert 0 < before == len(tried)


async def test_a_locked_experiment_delays_no_other_on_the_same_client(postgres, connect, joined):
    async with serving(url := postgres.new_store()) as server:
        made = [await server.client.create(name, **SETTINGS) for name in ("slow", "quick")]
        async with connect(server.address, "slow", "quick", timeout=120) as (slow, quick):
            with locked(url, "slow"):
                first = [asyncio.ensure_future(each.next()) for each in [quick, slow] * 8]
                await asyncio.gather(*first[::2])
                for _ in range(5):
                    first.append(asyncio.ensure_future(slow.next()))
                    await asyncio.gather(*(quick.next() for _ in range(8)))
                stuck = first[1:16:2] + first[16:]
                assert not any(call.done() for call in stuck)
            assert len({pull.id for pull in await asyncio.gather(*stuck)}) == 13
        assert [(await each.status()).pulls for each in made] == [13, 48]
    assert any("quick" in names for names in joined.names)


async def test_each_caller_has_its_own_deadline_and_one_that_passed_leaves_no_pull(postgres, connect, waiting):
    async def timed(experiment, delay):
        await asyncio.sleep(delay)
        started = time.monotonic()
        with pytest.raises(DeadlineExceededError, match="did not reply within 1 s"):
            await experiment.next()
        return time.monotonic() - started

    async with serving(url := postgres.new_store()) as server:
        made = await server.client.create("x", **SETTINGS)
        async with connect(server.address, "x", timeout=1) as [x]:
            with locked(url, "x"):
                assert min(await asyncio.gather(*(timed(x, number / 100) for number in range(12)))) >= 1
                await soon(lambda: waiting() == 0)
        assert (await made.next()).is_new
        assert (await made.status()).pulls == 1


async def test_a_cancelled_caller_leaves_no_pull_and_touches_no_other(postgres, joined, waiting, monkeypatch):
    monkeypatch.setattr(parties, "LONGEST_WAIT", 0.5)
    async with serving(url := postgres.new_store()) as server:
        x = await server.client.create("x", **SETTINGS)
        with locked(url, "x"):
            calls = {"a": asyncio.create_task(x.next("a"))}
            await soon(lambda: waiting() == 1)
            calls |= {unit: asyncio.create_task(x.next(unit)) for unit in "bcdefgh"}
            await asyncio.sleep(0)
            for unit in "bd":  # They have not been sent, and "b" would have sent the others.
                calls.pop(unit).cancel()
            await soon(lambda: waiting() == 6)
            calls.pop("f").cancel()
            await soon(lambda: waiting() == 5)
            calls.pop("e").cancel()
            await soon(lambda: waiting() == 4)
        assert all(pull.is_new for pull in await asyncio.gather(*calls.values()))
        assert sorted([row.unit async for row in x.export_pulls()]) == list("acgh")
    assert len(joined.names[0]) == 5


async def test_closing_the_client_fails_those_who_wait(postgres, waiting):
    async with serving(url := postgres.new_store()) as server:
        await server.client.create("x", **SETTINGS)
        client = AsyncClient(server.address)
        x = await client.experiment("x")
        with locked(url, "x"):
            calls = [asyncio.create_task(x.next()) for _ in range(5)]
            await soon(lambda: waiting() == 5)
            await client.close()
            assert {type(error) for error in await asyncio.gather(*calls, return_exceptions=True)} == {
                UnusableClientError
            }


async def test_a_providers_concurrent_evaluations_leave_together(tmp_path, joined):
    async with serving(tmp_path / "store.db") as server:
        made, units = await server.client.create("x", **SETTINGS), [f"u{number}" for number in range(60)]
        provider = StopruleProvider(client := Client(server.address))
        evaluations = (provider.resolve_string_details_async("x", "", EvaluationContext(unit)) for unit in units)
        served = await asyncio.gather(*evaluations)
        await asyncio.to_thread(client.close)
        assert [each.value for each in served] == (await made.next_batch(units=units)).arms
    assert joined.names


@pytest.mark.parametrize(("usual", "lane"), [(0.002, "x"), (0.2, "")], ids=["near", "far"])
def test_an_experiment_counts_as_slow_only_beside_how_long_answers_usually_take(monkeypatch, usual, lane):
    clock, lanes = SimpleNamespace(now=1.0), parties.Parties(30, lambda _: None)
    monkeypatch.setattr(parties, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def board(name):
        return lanes.board(parties.Seat(pull_calls.next_(Target(name)), math.inf, None), apart=False)

    def land(party, seconds):
        lanes.depart(party)
        clock.now += seconds
        lanes.land(party)
        for _ in party.seats:
            lanes.leave(party)

    for _ in range(5):
        pair, _ = board("x"), board("y")
        land(pair, usual)
    land(board("x"), 10)  # One experiment's time says nothing of the server.
    lanes.depart(board("x"))
    clock.now += 0.2
    assert (board("x").lane, board("y").lane) == (lane, "")


async def test_a_retry_gets_the_result_though_another_handle_in_its_group_had_heard_it(tmp_path, joined):
    async with serving(tmp_path / "store.db") as server:
        knowing = await server.client.create("x", **SETTINGS, after_result="keep")
        while not (batch := await knowing.next_batch(50)).result:
            await knowing.report_batch(batch.ids, [arm == "b" for arm in batch.arms])
        fresh, joined.failure = await server.client.experiment("x"), UnavailableError("the reply was lost")
        pulls = await asyncio.gather(knowing.next(), fresh.next())
    assert ([pull.result for pull in pulls], joined.names) == ([batch.result] * 2, [["x", "x"]])


async def test_a_time_that_cannot_be_sent_fails_only_its_own_call(tmp_path):
    async with serving(tmp_path / "store.db") as server:
        x = await server.client.create("x", **SETTINGS)
        ids, never = (await x.next_batch(2)).ids, datetime.min.replace(tzinfo=timezone(timedelta(hours=1)))

        async def report(pull_id, moment):
            return await x.report(pull_id, 1, event_time=moment)

        fates = await asyncio.gather(*map(report, ids, [datetime.now(UTC), never]), return_exceptions=True)
    assert (fates[0], type(fates[1])) == ("accepted", InvalidArgumentError)


async def test_a_call_made_while_cleaning_up_is_not_ended_by_the_cancelling_of_another(postgres, waiting):
    async def clean_up():
        asyncio.current_task().cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        others.append(asyncio.create_task(x.next("other")))
        return await x.report(pull.id, 1)

    async with serving(url := postgres.new_store()) as server:
        pull, others = await (x := await server.client.create("x", **SETTINGS)).next(), []
        with locked(url, "x"):
            reporting = asyncio.create_task(clean_up())
            await soon(lambda: waiting() == 2)
            others[0].cancel()
            await soon(lambda: waiting() < 2)
        await asyncio.wait([reporting])
        assert not reporting.cancelled()
        assert reporting.result() == "accepted"
