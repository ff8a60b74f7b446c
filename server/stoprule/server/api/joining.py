"""Handing `Next` and `Report` to the writer, whether they come one by one or several in one request."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.server.api.single_calls import Outcome, Request, perform
from stoprule.server.api.steps import finish_folds
from stoprule.server.runtime.repository import TURN_SECONDS
from stoprule.server.runtime.writer import Writer
from stoprule.v1.joining_pb2 import JoinCallsRequest, JoinCallsResponse
from stoprule.v1.pulls_pb2 import NextResponse, ReportResponse
from stoprule.wire.codecs.failure_codec import refusal_to_proto
from stoprule.wire.types.replies import MAX_JOINED

LINGER_SECONDS = 2 * TURN_SECONDS
"""Once one experiment of a request has answered, the next has this long, or as long as the first took."""
_MOST_LINGERS = 8
_Job: TypeAlias = asyncio.Future[list[Outcome | None]]


def requests_in(joined: JoinCallsRequest) -> list[Request]:
    if len(joined.calls) > MAX_JOINED:
        raise InvalidArgumentError("calls", f"holds {len(joined.calls):,} items, and the limit is {MAX_JOINED}")
    try:
        return [getattr(call, call.WhichOneof("request") or "") for call in joined.calls]
    except AttributeError:
        raise InvalidArgumentError("calls", "must each hold a request") from None


async def answer_one(writer: Writer, request: Request) -> Any:
    [outcome] = await _submit(writer, [request])
    assert outcome, "a job is done only once one of its calls is"
    reply, place = outcome
    if isinstance(reply, StopruleError):
        raise reply
    if place and place.opened:
        await finish_folds(writer, request.name, place)
    return reply


async def answer_all(writer: Writer, joined: JoinCallsRequest) -> JoinCallsResponse:
    requests, places = requests_in(joined), defaultdict[str, list[int]](list)
    for place, request in enumerate(requests):
        places[request.name].append(place)
    jobs: dict[str, _Job] = {}
    try:
        with writer.together():
            for name, own in places.items():
                jobs[name] = _submit(writer, [requests[place] for place in own])
        if len(jobs) > 1:
            await _finish_the_quick(writer, jobs)
        elif jobs:
            await _finish(writer, *next(iter(jobs.items())))
    finally:
        for job in jobs.values():
            job.cancel()
    response = JoinCallsResponse()
    replies = [response.replies.add() for _ in requests]
    for name, job in jobs.items():
        if not (job.cancelled() or job.exception()):
            for place, outcome in zip(places[name], job.result(), strict=True):
                if outcome is None:
                    continue
                if isinstance(reply := outcome[0], NextResponse):
                    replies[place].next.CopyFrom(reply)
                elif isinstance(reply, ReportResponse):
                    replies[place].report.CopyFrom(reply)
                else:
                    replies[place].refusal.CopyFrom(refusal_to_proto(reply))
    return response


def _submit(writer: Writer, requests: Sequence[Request]) -> _Job:
    return writer.join(requests[0].name, perform, requests, [request.request_id for request in requests])


async def _finish_the_quick(writer: Writer, jobs: Mapping[str, _Job]) -> None:
    """It waits for as long as answers keep coming. The calls that have none by then, or that failed, are put off."""
    started = time.monotonic()
    _, waiting = await asyncio.wait(jobs.values(), return_when=asyncio.FIRST_COMPLETED)
    linger = max(LINGER_SECONDS, time.monotonic() - started)
    for _ in range(_MOST_LINGERS if waiting else 0):
        done, waiting = await asyncio.wait(waiting, timeout=linger)
        if not (done and waiting):
            break
    for job in waiting:
        job.cancel()
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            for name, job in jobs.items():
                if not (job.cancelled() or job.exception()):
                    await _finish(writer, name, job)


async def _finish(writer: Writer, name: str, job: _Job) -> None:
    for place in {outcome[1] for outcome in await job if outcome and outcome[1] and outcome[1].opened}:
        await finish_folds(writer, name, place)
