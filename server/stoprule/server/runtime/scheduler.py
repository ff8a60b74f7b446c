"""Hands turns to workers, and their outcomes to those who wait. All of it runs on the event loop."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from stoprule.server.machine.events import Event
from stoprule.server.runtime.lanes import Job, Joinable, Lanes, Pace, Turn
from stoprule.server.runtime.repository import TURN_SECONDS, Repository
from stoprule.server.runtime.store_health import StoreHealth
from stoprule.server.runtime.worker import Worker

GATHER_SECONDS, LONGEST_GATHER = 0.0005, 0.008
"""Waiting this long for each job in the last commit lets more callers share the next. The wait ends once as many
have come, and a lone caller never waits."""
OVERTAKE_SECONDS = 2 * TURN_SECONDS
"""Jobs wait this long for a turn of their pace to end, and then get another worker. Fewer commits cost less."""
_CLOSE_SECONDS = 2


class Scheduler:
    """The paces go in rotation. Neither slow lanes nor blocked ones get more than a third of the workers."""

    def __init__(
        self,
        repositories: Sequence[Repository],
        health: StoreHealth,
        clock: Callable[[], int],
        announce: Callable[[Event], None],
    ) -> None:
        self.lanes = Lanes()
        self._loop = asyncio.get_running_loop()
        self._announce = announce
        self._idle = [Worker(repository, health, clock, self._hand_over) for repository in repositories]
        self._busy: dict[Worker, Turn] = {}
        self._share = max(1, len(repositories) // 3)
        self._paces = list(Pace)
        self._gathers = not repositories[0].database.reading
        self._gathered, self._expected = 0.0, 0
        self._timer: asyncio.TimerHandle | None = None
        self._alarm = 0.0
        self._holding = False

    @property
    def stuck_since(self) -> float | None:
        """From when every worker has been in one turn."""
        return None if self._idle else max(turn.started for turn in self._busy.values())

    def submit(
        self, name: str, work: Callable[..., Any], request_ids: Sequence[str], call: Joinable | None, *, slow: bool
    ) -> asyncio.Future[Any]:
        job = Job(name, work, request_ids, self._loop.create_future(), call)
        if self._holding:
            self.lanes.add(job, slow=slow)
        elif self.lanes or slow or self._gathered > job.queued or not self._paces:
            self.lanes.add(job, slow=slow)
            self._dispatch()
        else:
            self._start(self.lanes.take_only(job))
        return job.future

    @contextmanager
    def together(self) -> Iterator[None]:
        """The jobs that are submitted within it can share a turn. They are gathered already, and wait for no more."""
        self._holding = True
        try:
            yield
        finally:
            self._holding, self._gathered = False, 0
            self._dispatch()

    def hang_up_on_silence(self) -> None:
        for worker in self._busy:
            worker.database.hang_up_if_silent()

    async def close(self) -> None:
        """Finish what is queued, unless the store keeps that waiting. A transaction that is left open is lost whole."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                while self.lanes:
                    await asyncio.sleep(0.001)
        self._paces.clear()
        for worker in self._idle:
            worker.stop()

    def _dispatch(self) -> None:
        now, soonest = time.monotonic(), None
        for pace in self._paces.copy():
            if self._idle and self.lanes.ready[pace] and (start := self._start_of(pace)) is not None:
                if start <= now:
                    self._start(self.lanes.take(pace))
                    start = now + OVERTAKE_SECONDS
                if self.lanes.ready[pace]:
                    soonest = min(start, soonest or start)
        if soonest and not (self._timer and self._alarm <= soonest):
            if self._timer:
                self._timer.cancel()
            self._alarm, self._timer = soonest, self._loop.call_later(max(soonest - now, 0.001), self._wake)

    def _start(self, turn: Turn) -> None:
        self._paces.remove(turn.pace)
        self._paces.append(turn.pace)
        self._busy[worker := self._idle.pop()] = turn
        worker.start(turn)

    def _start_of(self, pace: Pace) -> float | None:
        """When the next turn of this pace may start, or None if one must end first."""
        running = [turn.started for turn in self._busy.values() if turn.pace is pace]
        if not running:
            return self._gathered if pace is Pace.QUICK and self.lanes.waiting < self._expected else 0
        return max(running) + OVERTAKE_SECONDS if pace is Pace.QUICK or len(running) < self._share else None

    def _wake(self) -> None:
        self._timer = None
        self._dispatch()

    def _hand_over(self, worker: Worker, turn: Turn, events: list[Event]) -> None:
        """It is called on the worker's thread, which may outlive the loop."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._finish, worker, turn, events)

    def _finish(self, worker: Worker, turn: Turn, events: list[Event]) -> None:
        del self._busy[worker]
        self._idle.append(worker)
        self.lanes.give_back(turn)
        done = [job for job in turn.jobs if job.done]
        if self._gathers and turn.pace is Pace.QUICK and 2 < len(done) == len(turn.jobs):
            self._gathered = time.monotonic() + min(len(done) * GATHER_SECONDS, LONGEST_GATHER)
            self._expected = len(done) + self.lanes.waiting
        for job in done:
            if job.future.cancelled():
                continue
            if job.error:
                job.future.set_exception(job.error)
            else:
                job.future.set_result(job.value)
        if self.lanes.waiting:
            self._dispatch()
        if not self._paces:  # It was still at work when the others were stopped.
            worker.stop()
        for event in events:
            self._announce(event)
