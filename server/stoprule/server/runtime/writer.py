"""The way to the store. Writes take turns by experiment and share commits, and reads go by a way of their own."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from stoprule.server.machine.events import Event
from stoprule.server.runtime.cache import Cache
from stoprule.server.runtime.lanes import Joinable
from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.scheduler import Scheduler
from stoprule.server.runtime.store_health import Meters, StoreHealth
from stoprule.server.store.database import READERS, Database
from stoprule.wire.types.failures import UnavailableError

C = TypeVar("C", bound=Joinable)
T = TypeVar("T")
Work = Callable[[Repository, int], T]
"""Takes the repository and the time. It must be short, and may be run again after a rollback."""

STALL_SECONDS = 10
"""A store that lets nothing through for this long counts as failing."""
WRITERS_CACHE_BYTES, READERS_CACHE_BYTES = 512 * 2**20, 64 * 2**20
_WATCH_SECONDS = 0.5


class Writer:
    def __init__(self, database: Database, metrics: Meters, clock: Callable[[], int], hold_expiry: float = 0) -> None:
        self.listeners: list[Callable[[Event], None]] = []
        """Called on the event loop for each event that is durable."""
        self.is_open = False
        """Until `open`, the store may be half migrated, and all work is refused."""
        self._caches = Cache(WRITERS_CACHE_BYTES), Cache(READERS_CACHE_BYTES)
        self._health = StoreHealth(metrics, self._forget)
        self._clock, self._hold_expiry = clock, hold_expiry
        self._database = database
        self._repositories: list[Repository] = []

        def scheduler(workers: int, cache: Cache, *, reading: bool) -> Scheduler:
            repositories = [Repository(database.another(reading=reading), cache) for _ in range(workers)]
            self._repositories += repositories
            return Scheduler(repositories, self._health, clock, self._announce)

        self._writes = scheduler(database.writers, self._caches[0], reading=False)
        self._reads = scheduler(READERS, self._caches[1], reading=True)
        self._watchdog = asyncio.create_task(self._watch())
        metrics.queue_depth.set_function(lambda: self._writes.lanes.waiting + self._reads.lanes.waiting)

    @property
    def healthy(self) -> bool:
        health = self._health
        return self.is_open and not (health.failing or health.is_full or health.damaged or self._stalled(self._writes))

    @property
    def failing(self) -> bool:
        """Whether only a write can show that the store has recovered."""
        return self._health.failing

    async def open(self, first: Work[object] | None = None) -> None:
        """Start to take work, once the store is migrated. `first` is durable before any other work starts."""
        if self._hold_expiry:  # It counts from now, as no reward could be reported during the migration.
            until = self._clock() + self._database.skew + round(self._hold_expiry * 1e9)
            for repository in self._repositories:
                repository.expiry_held_until = until
        if first:
            await self._writes.submit("", first, [""], None, slow=False)
        self.is_open = True

    def run(self, name: str, work: Work[T], request_id: str = "", *, slow: bool = False) -> asyncio.Future[T]:
        """Queue work that locks no experiment but `name`. The receipts that a turn needs are looked up together.

        Work that is known to be `slow` does not wait among the quick to be found out.
        """
        return self._submit(self._writes, name, work, [request_id], slow=slow)

    def join(self, work: Callable[[Sequence[C], Repository, int], list[T | None]], call: C) -> asyncio.Future[T]:
        """As `run`, for a call that the work may be given together with others that wait in its lane.

        The work gives an outcome for each call, or None if it had no time for it. That call then waits again.
        """
        return self._submit(self._writes, call.name, work, call.request_ids, call)

    def together(self) -> AbstractContextManager[None]:
        """No turn starts until all the work of this block is queued."""
        return self._writes.together()

    def read(self, name: str, work: Work[T]) -> asyncio.Future[T]:
        """Queue work that writes nothing. It sees all that has been acknowledged, and waits for no write."""
        return self._submit(self._reads, name, work, [""])

    async def close(self) -> None:
        self._watchdog.cancel()
        await asyncio.gather(self._reads.close(), self._writes.close())

    def _submit(
        self,
        scheduler: Scheduler,
        name: str,
        work: Callable[..., Any],
        request_ids: Sequence[str],
        call: Joinable | None = None,
        *,
        slow: bool = False,
    ) -> asyncio.Future[Any]:
        if not self.is_open:
            raise UnavailableError("the server is migrating its store, and the call may be retried")
        if scheduler.lanes and self._stalled(scheduler):
            raise UnavailableError(f"the store has not answered for {STALL_SECONDS} s, and the call may be retried")
        return scheduler.submit(name, work, request_ids, call, slow=slow)

    def _stalled(self, scheduler: Scheduler) -> bool:
        since = self._health.waiting_since or scheduler.stuck_since
        return since is not None and time.monotonic() - since > STALL_SECONDS

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self._writes.hang_up_on_silence()
            self._reads.hang_up_on_silence()

    def _announce(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    def _forget(self) -> None:
        for cache in self._caches:
            cache.clear()
