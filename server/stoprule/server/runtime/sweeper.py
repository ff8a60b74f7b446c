"""The work that no call asks for: what falls due by the clock, and clearing out rows that are of no more use."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from stoprule.policies.core.errors import StopruleError
from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import catalog
from stoprule.wire.types.failures import NotFoundError, UnavailableError

IDLE_SECONDS = 0.1
RETRY_NANOSECONDS = 60 * 10**9
HELD_NANOSECONDS = 60 * 10**9
"""How often held rewards are looked at."""
_EXPERIMENTS_AT_ONCE = 100
_ROWS_AT_ONCE = 1_000
_PROBE, _TRASH, _HELD = "\0probe", "\0trash", "\0held"
"""Lanes that no experiment can be named after."""


async def sweep(writer: Writer) -> None:
    """Runs until cancelled. Each chore is a task, so that one experiment's lock keeps no other waiting."""
    chores: dict[str, asyncio.Task[None]] = {}
    again, held_at = asyncio.Event(), 0

    async def do(name: str, chore: Callable[[], Awaitable[object]]) -> None:
        try:
            with suppress(StopruleError):  # The worker has logged it.
                await chore()
                again.set()
        finally:
            del chores[name]

    def start(name: str, chore: Callable[[], Awaitable[object]]) -> None:
        if name not in chores:
            chores[name] = tasks.create_task(do(name, chore))

    async with asyncio.TaskGroup() as tasks:
        while True:
            again.clear()
            if writer.failing:  # A failed store must be seen to recover even when no call reaches this server.
                start(_PROBE, partial(writer.run, _PROBE, lambda repository, _: catalog.touch(repository.database)))
            with suppress(StopruleError):
                now, due, has_trash = await writer.read(_PROBE, _survey)
                for name in due:
                    start(name, partial(_attend, writer, name))
                if has_trash:
                    start(_TRASH, partial(_empty_trash, writer))
                if abs(now - held_at) > HELD_NANOSECONDS:
                    held_at = now
                    start(_HELD, partial(_drop_held, writer))
            with suppress(TimeoutError):
                async with asyncio.timeout(IDLE_SECONDS):
                    await again.wait()


async def catch_up(writer: Writer) -> int | None:
    """Do all that is due by a clock that stands still, and say when something next is."""

    def survey(repository: Repository, now: int) -> tuple[list[str], int | None, list[str]]:
        store = repository.database
        return catalog.due(store, now, _EXPERIMENTS_AT_ONCE), catalog.next_due(store), catalog.holding_rewards(store)

    while True:
        due, soonest, holding = await writer.read(_PROBE, survey)
        if not due:
            break
        for name in due:
            with suppress(NotFoundError):
                await _attend(writer, name)
    if holding:
        await _drop_held(writer)
    return soonest


def _survey(repository: Repository, now: int) -> tuple[int, list[str], bool]:
    return now, catalog.due(repository.database, now, _EXPERIMENTS_AT_ONCE), catalog.has_trash(repository.database)


async def _attend(writer: Writer, name: str) -> None:
    try:
        await writer.run(name, lambda repository, now: repository.open(name).attend(now))
    except (NotFoundError, UnavailableError):
        raise
    except StopruleError:  # A broken experiment must not keep the others waiting.
        await writer.run(
            name, lambda repository, now: catalog.postpone(repository.database, name, now + RETRY_NANOSECONDS)
        )


async def _empty_trash(writer: Writer) -> None:
    while await writer.run(_TRASH, lambda repository, _: catalog.empty_trash(repository.database, _ROWS_AT_ONCE)):
        pass
    await asyncio.sleep(IDLE_SECONDS)  # Another replica may be at what is left.


async def _drop_held(writer: Writer) -> None:
    """Forget the rewards whose exposures can no longer come, whether or not anyone still asks for a lease."""

    def drop(name: str, repository: Repository, now: int) -> bool:
        experiment, before = repository.open(name), repository.database.changes
        experiment.drop_held_rewards(now)
        return repository.database.changes != before

    for name in await writer.read(_HELD, lambda repository, _: catalog.holding_rewards(repository.database)):
        with suppress(StopruleError):
            while await writer.run(name, partial(drop, name)):
                pass
