"""Whose turn it is. Each experiment's jobs wait in a lane of their own, and the lanes take turns."""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol

from stoprule.policies.core.errors import StopruleError

JOBS_A_TURN = 256


class Pace(IntEnum):
    """How a lane's latest job went. Only lanes of one pace share a turn."""

    QUICK = 0
    SLOW = 1
    BLOCKED = 2
    """It met a lock that another holds, or a statement that ran out of time."""


class Joinable(Protocol):
    """A call that can share its work with others. It erases nothing, and says which rows it will look up."""

    name: str
    request_ids: Sequence[str]

    @property
    def units(self) -> Iterable[str]: ...


@dataclass(eq=False, slots=True)
class Job:
    name: str
    work: Callable[..., Any]
    request_ids: Sequence[str]
    future: asyncio.Future[Any]
    call: Joinable | None = None
    """If it has one, its work takes a list of calls first, which may hold those of the lane's next jobs too."""
    alone: bool = False
    """It was joined with others in a turn that hit a bug, which may not have been its own."""
    context: Context = field(default_factory=copy_context)
    queued: float = field(default_factory=time.monotonic)
    done: bool = False
    value: Any = None
    error: StopruleError | None = None


@dataclass(eq=False, slots=True)
class Turn:
    """The jobs that may share one transaction. Those that it leaves undone go back to their lanes."""

    pace: Pace
    jobs: list[Job]
    started: float = field(default_factory=time.monotonic)
    paces: dict[str, Pace] = field(default_factory=dict)
    """How it went, for each lane that it got to."""


class Lanes:
    """A lane is in one turn at a time, so an experiment's jobs run in the order in which they came."""

    def __init__(self) -> None:
        self.waiting = 0
        """The jobs that are in no turn."""
        self.ready: dict[Pace, OrderedDict[str, None]] = {pace: OrderedDict() for pace in Pace}
        """The lanes that wait for a turn, in order."""
        self._jobs: dict[str, deque[Job]] = {}
        self._slow: set[str] = set()
        """It outlasts a lane, as the caller of a large batch sends the next one only after the reply."""

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, job: Job, *, slow: bool = False) -> None:
        if job.name not in self._jobs:
            self._jobs[job.name] = deque()
            self.ready[Pace.SLOW if slow or job.name in self._slow else Pace.QUICK][job.name] = None
        self._jobs[job.name].append(job)
        self.waiting += 1

    def take_only(self, job: Job) -> Turn:
        """As `add` and `take`, when there is no other job."""
        self._jobs[job.name] = deque()
        return Turn(Pace.SLOW if job.name in self._slow else Pace.QUICK, [job], job.queued)

    def take(self, pace: Pace) -> Turn:
        """Quick lanes go together, a job from each in rotation. Any other lane goes alone."""
        ready, jobs = self.ready[pace], list[Job]()
        count = min(len(ready), JOBS_A_TURN if pace is Pace.QUICK else 1)
        lanes = deque(self._jobs[ready.popitem(last=False)[0]] for _ in range(count))
        while lanes and len(jobs) < JOBS_A_TURN:
            lane = lanes.popleft()
            jobs.append(lane.popleft())
            if lane:
                lanes.append(lane)
        self.waiting -= len(jobs)
        return Turn(pace, jobs)

    def give_back(self, turn: Turn) -> None:
        for job in reversed(turn.jobs):
            if not job.done:
                self._jobs[job.name].appendleft(job)
                self.waiting += 1
        for name in reversed(dict.fromkeys(job.name for job in turn.jobs)):
            pace = turn.paces.get(name, turn.pace)
            (self._slow.add if pace is Pace.SLOW else self._slow.discard)(name)
            if self._jobs[name]:
                self.ready[pace][name] = None
                self.ready[pace].move_to_end(name, last=name in turn.paces)  # One that was not reached goes first.
            else:
                del self._jobs[name]


def joined(jobs: Sequence[Job]) -> list[list[Job]]:
    """A turn's jobs, with those together that follow each other in a lane and can share their work."""
    runs: list[list[Job]] = []
    latest: dict[str, list[Job]] = {}
    for job in jobs:
        run = latest.get(job.name)
        if run and job.call and run[0].work is job.work and not (job.alone or run[0].alone):
            run.append(job)
        else:
            latest[job.name] = run = [job]
            runs.append(run)
    return runs
