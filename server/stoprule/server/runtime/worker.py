"""A thread that runs turns. Each is one short transaction, and its jobs are done only once that is durable."""

import copy
import queue
import threading
import time
from collections.abc import Callable

import structlog

from stoprule.policies.core.errors import StopruleError
from stoprule.server.machine.events import Event
from stoprule.server.runtime.lanes import Job, Pace, Turn, joined
from stoprule.server.runtime.repository import TURN_SECONDS, Repository
from stoprule.server.runtime.store_health import StoreHealth
from stoprule.server.store.database import StoreError
from stoprule.wire.types.failures import DataLossError, UnavailableError

SLOW_SECONDS = 0.005
PATIENCE_SECONDS = 12
"""How long a job waits for its experiment's lock. A frozen replica has lost that by then."""
log = structlog.get_logger()


class Worker:
    def __init__(
        self,
        repository: Repository,
        health: StoreHealth,
        clock: Callable[[], int],
        finished: Callable[["Worker", Turn, list[Event]], object],
    ) -> None:
        self.database = repository.database
        self._repository = repository
        self._health = health
        self._clock = clock
        self._finished = finished
        self._turns: queue.SimpleQueue[Turn | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="worker", daemon=True)
        self._thread.start()

    def start(self, turn: Turn) -> None:
        self._turns.put(turn)

    def stop(self) -> None:
        """It must have no turn."""
        self._turns.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while turn := self._turns.get():
            self._finished(self, turn, self._transact(turn))
            del turn  # It holds requests, which may be large.
        self.database.close()

    def _transact(self, turn: Turn) -> list[Event]:
        repository, database, performed = self._repository, self.database, list[Job]()
        for job in turn.jobs:
            job.done = job.future.cancelled()
        jobs = suspects = [job for job in turn.jobs if not job.done]
        try:
            if turn.pace is Pace.BLOCKED:
                database.end_frozen_peers()
            calls = [(job.name, request_id) for job in jobs for request_id in job.request_ids or [""]]
            taken = repository.begin(calls, wait=turn.pace is Pace.BLOCKED)
            if len(jobs) > 1 and all(job.call for job in jobs):
                repository.foresee((job.name, unit) for job in jobs if job.call for unit in job.call.units)
            turn.paces = dict.fromkeys(taken, Pace.BLOCKED)
            changes, until = database.changes, time.perf_counter() + TURN_SECONDS
            for run in joined(jobs):
                if (job := run[0]).name not in taken:
                    suspects, started = run, time.perf_counter()
                    performed += self._perform(run)
                    ended = time.perf_counter()
                    turn.paces[job.name] = Pace.SLOW if ended - started > SLOW_SECONDS else Pace.QUICK
                    if ended > until:
                        break
            suspects, started = performed or jobs, time.perf_counter()
            events = repository.commit()
            self._health.note_commit(time.perf_counter() - started, wrote=database.changes != changes)
        except Exception as error:
            repository.rollback(error)
            self._blame(turn, suspects, error)
            return []
        for job in performed:
            job.done = True
        return events

    def _perform(self, run: list[Job]) -> list[Job]:
        """Gives the jobs that it got to."""
        job = run[0]
        try:
            now = self._repository.now = self._clock() + self.database.skew
            if job.call:
                return self._perform_calls(run, now)
            job.value, job.error = job.context.run(job.work, self._repository, now), None
        except (DataLossError, StoreError):
            raise  # It may come halfway through a change.
        except StopruleError as refusal:
            for each in run:
                each.error = copy.copy(refusal)  # The original's traceback would tie the request into a cycle.
        return run

    def _perform_calls(self, run: list[Job], now: int) -> list[Job]:
        """The lock comes first, so that a caller who gave up during the wait for it leaves nothing behind."""
        self._repository.find(run[0].name)
        if wanted := [job for job in run if not job.future.cancelled()]:
            outcomes = wanted[0].context.run(wanted[0].work, [job.call for job in wanted], self._repository, now)
            for job, outcome in zip(wanted, outcomes, strict=True):
                job.value = outcome
        return [job for job in run if job.future.cancelled() or job.value]

    def _blame(self, turn: Turn, suspects: list[Job], error: Exception) -> None:
        """The other jobs of a turn that was rolled back are run again."""
        database, names = self.database, {job.name for job in suspects}
        failure: StopruleError
        if isinstance(error, database.waits):
            self._health.note_wait()
            turn.paces |= dict.fromkeys(names, Pace.BLOCKED)
            suspects = [job for job in suspects if time.monotonic() - job.queued > PATIENCE_SECONDS]
            failure = UnavailableError(f"the store kept this call waiting for {PATIENCE_SECONDS} s; it may be retried")
        elif isinstance(error, database.failures):
            self._health.note_failure(error, lacks_room=database.lacks_room(error))
            failure = UnavailableError(f"the store is failing, and the call may be retried: {error}")
            suspects = suspects if self._health.is_damage(error) and len(names) == 1 else turn.jobs
        elif len(names) > 1:  # Each goes alone, to find out whose fault it was.
            turn.paces |= dict.fromkeys(names, Pace.BLOCKED)
            return
        elif isinstance(error, DataLossError):
            log.error("unreadable state", error=str(error))
            failure = error
        elif together := [job for job in suspects if job.call and not job.alone and len(suspects) > 1]:
            for job in together:
                job.alone = True
            return
        else:
            log.error("crash", exc_info=error)
            failure = StopruleError("the server hit a bug, and nothing was changed; its log has the details")
        for job in suspects:
            job.done, job.error = True, copy.copy(failure)
