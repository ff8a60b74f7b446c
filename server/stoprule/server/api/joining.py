"""Handing `Next` and `Report` to the writer, whether they come one by one or several in one request."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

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
"""Once one experiment of a request has answered, the others have this long. Their calls are then put off."""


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
    jobs: dict[str, asyncio.Future[list[Outcome | None]]] = {}
    try:
        with writer.together():
            for name, own in places.items():
                jobs[name] = _submit(writer, [requests[place] for place in own])
        if len(jobs) > 1:
            await asyncio.wait(jobs.values(), return_when=asyncio.FIRST_COMPLETED)
            with suppress(TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    for name, job in jobs.items():
                        with suppress(StopruleError):  # Its calls are put off, and meet the failure on their own.
                            await _finish(writer, name, job)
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


def _submit(writer: Writer, requests: Sequence[Request]) -> asyncio.Future[list[Outcome | None]]:
    return writer.join(requests[0].name, perform, requests, [request.request_id for request in requests])


async def _finish(writer: Writer, name: str, job: asyncio.Future[list[Outcome | None]]) -> None:
    for place in {outcome[1] for outcome in await job if outcome}:
        if place and place.opened:
            await finish_folds(writer, name, place)
