"""Handing `Next` and `Report` to the writer, whether they come one by one or in groups."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.server.api.singles.groups import Group
from stoprule.server.api.singles.merging import Answer, Calls, perform
from stoprule.server.api.steps import finish_folds
from stoprule.server.runtime.repository import TURN_SECONDS
from stoprule.server.runtime.writer import Writer
from stoprule.v1.joining_pb2 import GroupReply, JoinCallsRequest, JoinCallsResponse
from stoprule.wire.types.replies import MAX_JOINED

LINGER_SECONDS = 2 * TURN_SECONDS
"""Once one experiment of a request has answered, the next has this long, or as long as the first took."""
_MOST_LINGERS = 8
_PUT_OFF = GroupReply(put_off=True)
_Job: TypeAlias = asyncio.Future[Answer]


async def answer_one(writer: Writer, call: Calls) -> Any:
    reply, folds = await writer.join(perform, call)
    if isinstance(reply, StopruleError):
        raise reply
    if folds:
        await finish_folds(writer, call.name, folds)
    return reply


async def answer_all(writer: Writer, joined: JoinCallsRequest) -> JoinCallsResponse:
    groups, jobs = _groups_in(joined), dict[_Job, str]()
    try:
        with writer.together():
            for group in groups:
                jobs[writer.join(perform, group)] = group.name
        if len(set(jobs.values())) > 1:
            await _finish_the_quick(writer, jobs)
        else:
            for job in jobs:
                await job
            await _finish_folds(writer, jobs)
    finally:
        for job in jobs:
            job.cancel()
    replies: list[Any] = [job.result()[0] if _is_answered(job) else _PUT_OFF for job in jobs]
    return JoinCallsResponse(replies=replies)


def _groups_in(joined: JoinCallsRequest) -> list[Group]:
    groups, room, cut_short = [], MAX_JOINED, set[str]()
    for group in joined.groups:
        if (room := room - max(group.next_count, len(group.rewards))) < 0:
            raise InvalidArgumentError("groups", f"hold more calls than the limit, which is {MAX_JOINED}")
        groups.append(Group(group, cut_short))
    return groups


async def _finish_the_quick(writer: Writer, jobs: Mapping[_Job, str]) -> None:
    """It waits for as long as answers keep coming. The groups that have none by then, or that failed, are put off."""
    started = time.monotonic()
    _, waiting = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
    linger = max(LINGER_SECONDS, time.monotonic() - started)
    for _ in range(_MOST_LINGERS if waiting else 0):
        done, waiting = await asyncio.wait(waiting, timeout=linger)
        if not (done and waiting):
            break
    for job in waiting:
        job.cancel()
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            await _finish_folds(writer, jobs)


async def _finish_folds(writer: Writer, jobs: Mapping[_Job, str]) -> None:
    """Groups that were done together have the same folds left."""
    for name, folds in dict.fromkeys((name, job.result()[1]) for job, name in jobs.items() if _is_answered(job)):
        if folds:
            await finish_folds(writer, name, folds)


def _is_answered(job: _Job) -> bool:
    return not (job.cancelled() or job.exception())
