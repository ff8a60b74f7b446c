"""Group commit: one thread runs whatever work is queued in one transaction, and replies once that is durable."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import structlog
from prometheus_client import Counter, Gauge, Histogram

from stoprule.policies.core.errors import StopruleError
from stoprule.server.machine.events import Event
from stoprule.server.runtime.repository import Repository
from stoprule.server.store.database import Database
from stoprule.wire.types.failures import DataLossError, UnavailableError

T = TypeVar("T")
Work = Callable[[Repository, int], T]
"""Takes the repository and the time. It may be run again after a rollback."""

JOBS_PER_COMMIT = 256
GATHER_SECONDS, LONGEST_GATHER = 0.00025, 0.004
"""Waiting this long for each job in the last commit lets more callers share the next. A lone caller never waits."""
STALL_SECONDS = 10
"""A store that holds up one transaction for this long counts as failing."""
log = structlog.get_logger()


class Meters(Protocol):
    """Where the writer says how it is doing."""

    queue_depth: Gauge
    commit_seconds: Histogram
    store_errors: Counter


@dataclass
class _Job:
    name: str
    work: Work[Any]
    future: asyncio.Future[Any]
    context: Context = field(default_factory=copy_context)
    value: Any = None
    error: StopruleError | None = None


class Writer:
    def __init__(self, database: Database, metrics: Meters, clock: Callable[[], int], hold_expiry: float = 0) -> None:
        self.listeners: list[Callable[[Event], None]] = []
        """Called on the event loop for each event that is durable."""
        self._failing = False
        """True from a failure of the store until it commits a write. A full disk can still be read."""
        self._busy_since: float | None = None
        self._repository = Repository(database)
        self._repository.expiry_held_until = clock() + round(hold_expiry * 1e9) if hold_expiry else 0
        self._metrics = metrics
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="writer", daemon=True)
        self._thread.start()
        metrics.queue_depth.set_function(self._queue.qsize)

    @property
    def healthy(self) -> bool:
        return not (self._failing or self._stalled)

    @property
    def _stalled(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > STALL_SECONDS

    def run(self, name: str, work: Work[T]) -> asyncio.Future[T]:
        """Queue work that locks no experiment but `name`."""
        if self._stalled:
            raise UnavailableError(f"the store has not answered for {STALL_SECONDS} s, and the call may be retried")
        job = _Job(name, work, self._loop.create_future())
        self._queue.put(job)
        return job.future

    async def close(self) -> None:
        """Finish what is queued, and stop."""
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        taken: list[_Job | None] = []
        while True:
            crowd, taken = len(taken), [self._queue.get()]
            if crowd > 2:
                time.sleep(min(crowd * GATHER_SECONDS, LONGEST_GATHER))
            while len(taken) < JOBS_PER_COMMIT and not self._queue.empty():
                taken.append(self._queue.get())
            # Taking locks in the order of names keeps replicas from deadlocking.
            jobs = sorted((job for job in taken if job and not job.future.cancelled()), key=lambda job: job.name)
            self._busy_since = time.monotonic()
            events = self._transact(jobs.copy())
            self._busy_since = None
            self._loop.call_soon_threadsafe(self._reply, jobs, events)
            if None in taken:
                return

    def _transact(self, jobs: list[_Job]) -> list[Event]:
        """Run the jobs and commit. One that crashes is rolled back alone: the others are run again without it."""
        repository = self._repository
        while jobs:
            running = None
            try:
                repository.database.begin()
                changes = repository.database.changes
                for running in jobs:
                    self._perform(running)
                running = None
                return self._commit(changes)
            except Exception as error:
                repository.rollback()
                culprits = [running] if running and not isinstance(error, repository.database.failures) else jobs
                failure = self._explain(error)
                for job in culprits:
                    job.error = failure
                jobs = [] if culprits is jobs else [job for job in jobs if job is not running]
        return []

    def _perform(self, job: _Job) -> None:
        try:
            job.value, job.error = job.context.run(job.work, self._repository, self._clock()), None
        except DataLossError:
            raise  # It may come halfway through a change.
        except StopruleError as refusal:
            job.error = refusal

    def _commit(self, changes_before: int) -> list[Event]:
        started = time.perf_counter()
        events = self._repository.commit()
        if self._repository.database.changes != changes_before:
            self._metrics.commit_seconds.observe(time.perf_counter() - started)
            if self._failing:
                log.info("store recovered")
            self._failing = False
        return events

    def _explain(self, error: Exception) -> StopruleError:
        if isinstance(error, self._repository.database.failures):
            if not self._failing:
                log.error("store failed", error=str(error))
            self._failing = True
            self._forget()
            self._metrics.store_errors.inc()
            return UnavailableError(f"the store is failing, and the call may be retried: {error}")
        if isinstance(error, DataLossError):
            log.error("unreadable state", error=str(error))
            return error
        log.error("crash", exc_info=error)
        return StopruleError("the server hit a bug, and nothing was changed; its log has the details")

    def _forget(self) -> None:
        """Keep nothing in memory. The store may come back from a backup, where a revision means something else."""
        old, self._repository = self._repository, Repository(self._repository.database)
        self._repository.expiry_held_until = old.expiry_held_until

    def _reply(self, jobs: list[_Job], events: list[Event]) -> None:
        for job in jobs:
            if job.future.cancelled():
                continue
            if job.error:
                job.future.set_exception(job.error)
            else:
                job.future.set_result(job.value)
        for event in events:
            for listener in self.listeners:
                listener(event)
