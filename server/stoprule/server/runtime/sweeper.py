"""The work that no call asks for: what falls due by the clock, and clearing out deleted experiments."""

import asyncio
from contextlib import suppress

from stoprule.policies.core.errors import StopruleError
from stoprule.server.machine.lifecycle import attend
from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import catalog
from stoprule.wire.types.failures import NotFoundError, UnavailableError

IDLE_SECONDS = 0.1
RETRY_NANOSECONDS = 60 * 10**9
_EXPERIMENTS_AT_ONCE = 100
_ROWS_AT_ONCE = 5_000
_LAST = chr(0x10FFFF)
"""Sorts after every name, since the row of the table `store` is always the last to be locked."""


async def sweep(writer: Writer) -> None:
    """Runs until cancelled. Each step is a short transaction, so that calls get through between them."""
    while True:
        busy = False
        with suppress(StopruleError):  # The writer has logged it.
            if not writer.healthy:
                await writer.run(_LAST, _probe)
            due, busy = await writer.run("", _survey)
            for name in due:
                await _attend(writer, name)
        if not busy:
            await asyncio.sleep(IDLE_SECONDS)


def _probe(repository: Repository, _: int) -> None:
    """A failed store must be seen to recover even when no call reaches this server."""
    catalog.touch(repository.database)


def _survey(repository: Repository, now: int) -> tuple[list[str], bool]:
    due = catalog.due(repository.database, now, _EXPERIMENTS_AT_ONCE)
    return due, catalog.empty_trash(repository.database, _ROWS_AT_ONCE) or bool(due)


async def _attend(writer: Writer, name: str) -> None:
    try:
        await writer.run(name, lambda repository, now: attend(repository.open(name), now))
    except (NotFoundError, UnavailableError):
        raise
    except StopruleError:  # A broken experiment must not keep the others waiting.
        await writer.run(
            name, lambda repository, now: catalog.postpone(repository.database, name, now + RETRY_NANOSECONDS)
        )
