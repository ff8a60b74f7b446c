"""Streams of results."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from stoprule.policies.core.errors import StopruleError
from stoprule.server.auth.access import caller
from stoprule.server.machine.events import Deleted, Event, Finished
from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import catalog
from stoprule.server.store.damage import readable
from stoprule.v1.result_pb2 import Result
from stoprule.wire.codecs.result_codec import result_from_proto
from stoprule.wire.codecs.status_codec import announcement_to_proto
from stoprule.wire.types.failures import ResourceExhaustedError, UnavailableError
from stoprule.wire.types.status import Announcement

POLL_SECONDS = 0.25
_PAGE = 50


class Encoded(NamedTuple):
    name: str
    number: int
    message: bytes
    """A WatchResponse."""


@dataclass(eq=False)
class _Watcher:
    name: str
    alarm: asyncio.Event = field(default_factory=asyncio.Event)
    key: int | None = None
    """The experiment that had the name at the last look."""


class Watchers:
    """Each watcher reads its results from the store. An event only tells it when to look, so none can be missed."""

    def __init__(self, writer: Writer, limit: int) -> None:
        self._writer = writer
        self._limit = limit
        self._watchers: set[_Watcher] = set()
        self._closed = False

    def notice(self, event: Event) -> None:
        if isinstance(event, Finished | Deleted):
            for watcher in self._watchers:
                if watcher.name in ("", event.name):
                    watcher.alarm.set()

    async def poll(self) -> None:
        """Runs until cancelled. It finds what gave no event here: another replica's work, or a commit in doubt."""
        results = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self._watchers:
                with suppress(StopruleError):  # The writer has logged it.
                    results = await self._wake_since(results)

    async def _wake_since(self, results_before: int | None) -> int:
        keys = {watcher.key for watcher in self._watchers if watcher.key is not None}
        results, running = await self._writer.read("", lambda repository, _: _survey(repository, list(keys)))
        ended = keys - running
        for watcher in self._watchers:
            if watcher.key in ended if watcher.name else results != results_before:
                watcher.alarm.set()
        return results

    def close(self) -> None:
        """End every stream in a way that tells its client to reconnect."""
        self._closed = True
        for watcher in self._watchers:
            watcher.alarm.set()

    async def watch(self, name: str, uid: str, after: int) -> AsyncGenerator[Encoded, None]:
        """The result of the experiment `name`, or, with no name, every result numbered above `after`."""

        def look(repository: Repository, _: int) -> tuple[int | None, list[Encoded]]:
            if name:
                key = repository.key_of(name, uid)
                return key, [_message(*row) for row in catalog.results(repository.database, 0, 1, key)]
            return None, [_message(*row) for row in catalog.results(repository.database, after, _PAGE)]

        if len(self._watchers) >= self._limit:
            raise ResourceExhaustedError(f"the server is at its limit of {self._limit:,} watchers (--max-watchers)")
        watcher, grant = _Watcher(name), caller.get()
        self._watchers.add(watcher)
        try:
            while not self._closed:
                watcher.alarm.clear()
                watcher.key, found = await self._writer.read("", look)
                for announcement in found:
                    if announcement.number > after:
                        after = announcement.number
                        if grant.covers(announcement.name):
                            yield announcement
                if name and found:
                    return
                if len(found) < _PAGE:
                    await watcher.alarm.wait()
            raise UnavailableError("the server is stopping")
        finally:
            self._watchers.remove(watcher)


@lru_cache(maxsize=_PAGE)
def _message(name: str, uid: str, stored: bytes, number: int) -> Encoded:
    """All watchers share it. Going by way of the record checks that the stored result can be read."""
    with readable(name):
        result = result_from_proto(Result.FromString(stored))
    message = announcement_to_proto(Announcement(name, uid, result, str(number)))
    return Encoded(name, number, message.SerializeToString())


def _survey(repository: Repository, keys: list[int]) -> tuple[int, set[int]]:
    """How many results there have been, and which of the experiments are still going."""
    return catalog.results_so_far(repository.database), catalog.unfinished(repository.database, keys)
