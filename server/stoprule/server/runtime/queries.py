"""Reading experiments for a scrape or a page, in jobs so short that calls get through between them."""

import time
from collections.abc import Sequence
from functools import partial

from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.wire.types.failures import DataLossError
from stoprule.wire.types.status import Status

JOB_SECONDS = 0.005


async def brief_statuses(writer: Writer, keys: Sequence[int]) -> list[Status | None]:
    """A status for each key, or None if that experiment is gone or cannot be read. Nothing is locked."""
    statuses: list[Status | None] = []
    while len(statuses) < len(keys):
        statuses += await writer.read("", partial(_first_few, keys[len(statuses) :]))
    return statuses


async def full_status(writer: Writer, name: str, uid: str) -> Status:
    return await writer.read(name, lambda repository, now: repository.open(name, uid).status(now))


def _first_few(keys: Sequence[int], repository: Repository, now: int) -> list[Status | None]:
    statuses: list[Status | None] = []
    until = time.perf_counter() + JOB_SECONDS
    for key in keys:
        try:
            experiment = repository.peek(key)
            statuses.append(experiment.status(now, brief=True) if experiment else None)
        except DataLossError:  # It must not hide the others.
            statuses.append(None)
        if time.perf_counter() > until:
            break
    return statuses
