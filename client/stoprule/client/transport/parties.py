"""Which concurrent `next` and `report` calls leave together. There is no I/O here.

A call that finds its lane free leaves at once. Those that come meanwhile form a party, which its first caller sends
when the lane is free again.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any

from stoprule.client.calls.joinable import Joinable
from stoprule.v1.pulls_pb2 import GroupPlace

FULL = 128
"""A party of this many leaves at once, so that the client and the server can work at the same time."""
LONGEST_WAIT = 0.05
"""The most seconds that a party waits for the one ahead, whose experiments then count as slow."""
USUAL_FLIGHTS, MOST_STRETCH = 3, 10
"""If the server is far or busy, no experiment is to blame. The wait is then so many usual flights, within a limit."""
REFUSED_SECONDS = 60
"""After a gateway has turned a party away, calls go alone for this long."""
_SHARED = ""


class Redo(Enum):
    """What a caller does if its party brought it no answer."""

    AGAIN = auto()
    APART = auto()
    """Again, but its experiment is slow, and must not hold up the calls of others."""


class Seat:
    """One call's place in a party."""

    __slots__ = ("call", "deadline", "first_attempt", "gave_up", "outcome", "signal")

    def __init__(self, call: Joinable[Any], deadline: float, signal: Any) -> None:
        self.call, self.deadline = call, deadline
        self.signal = signal
        """What its caller waits on. The first caller waits for the lane, and the others for their outcomes."""
        self.outcome: object = _AGAIN
        self.first_attempt: GroupPlace | None = None
        """If the call may have counted: where it was. It then goes alone, and says so."""
        self.gave_up = False


_AGAIN = Redo.AGAIN


class Party:
    def __init__(self, lane: str, first: Seat) -> None:
        self.lane, self.seats = lane, [first]
        self.present = 1
        """The callers that have not gone on yet. They hold the lane, so that their next calls can leave together."""
        self.wait = 0.0
        """The most seconds that the first caller waits before it sends."""
        self.departed = 0.0
        self.has_landed = self.is_overdue = False
        self.slow = set[str]()
        """The experiments that count as slow until it lands."""
        self.abort: Callable[[], object] | None = None


class Parties:
    """All experiments share one lane, but a slow one has a lane of its own. Any thread may call."""

    def __init__(self, timeout: float, wake: Callable[[Any], None]) -> None:
        """`wake` ends the wait on a seat's signal. It is called at most once for each."""
        self._timeout, self._wake = timeout, wake
        self._usual_flight = 0.0
        self._note_flight(0)
        self._lock = threading.Lock()
        self._forming: dict[str, Party] = {}
        self._ahead: dict[str, Party] = {}
        """The party that left each lane last, while it holds the lane."""
        self._slow = Counter[str]()
        self._refused_until = 0.0

    def note_refused(self) -> None:
        self._refused_until = time.monotonic() + REFUSED_SECONDS

    def board(self, seat: Seat, *, apart: bool) -> Party | None:
        """If the seat is the party's first, its caller must `depart` and `land`. Every caller must `leave`.

        There is no party while a gateway refuses them.
        """
        if self._refused_until and time.monotonic() < self._refused_until:
            return None
        name = seat.call.target.name
        with self._lock:
            if _SHARED not in self._forming and (ahead := self._ahead.get(_SHARED)):
                self._mark_if_overdue(ahead)
            lane = name if apart or name in self._slow else _SHARED
            if party := self._forming.get(lane):
                party.seats.append(seat)
                party.present += 1
                if len(party.seats) == FULL:
                    self._call_first(self._forming.pop(lane))
            else:
                party = self._forming[lane] = Party(lane, seat)
                if ahead := self._ahead.get(lane):
                    party.wait = max(0, self._left_to_wait(ahead))
            if apart:
                self._mark(party, {name})
        return party

    def depart(self, party: Party) -> list[Seat]:
        """Take no more calls, and give the seats to send."""
        with self._lock:
            if self._forming.get(party.lane) is party:
                del self._forming[party.lane]
            if ahead := self._ahead.get(party.lane):
                self._mark_if_overdue(ahead)
            self._ahead[party.lane], party.departed = party, time.monotonic()
        return [seat for seat in party.seats if not seat.gave_up]

    @contextmanager
    def slowed_by(self, seat: Seat) -> Iterator[None]:
        """If its call was put off, its experiment counts as slow while it goes alone."""
        names = Counter([seat.call.target.name] if seat.outcome is Redo.APART else [])
        with self._lock:
            self._slow += names
        try:
            yield
        finally:
            with self._lock:
                self._slow -= names

    def land(self, party: Party) -> None:
        """Each seat has its outcome, or else is to try again."""
        with self._lock:
            if self._forming.get(party.lane) is party:
                del self._forming[party.lane]
            party.has_landed, party.abort = True, None
            if party.departed and party.seats[0].call.target.name != party.seats[-1].call.target.name:
                # The server puts off a slow experiment's calls among others, so this time is not one experiment's.
                self._note_flight(time.monotonic() - party.departed)
            if party.slow:
                self._slow -= Counter(party.slow)
        for seat in party.seats[1:]:
            self._wake(seat.signal)

    def leave(self, party: Party) -> None:
        with self._lock:
            party.present -= 1
            if not party.present and self._ahead.get(party.lane) is party:
                del self._ahead[party.lane]
                if waiting := self._forming.get(party.lane):
                    self._call_first(waiting)

    def _note_flight(self, seconds: float) -> None:
        most = min(MOST_STRETCH * LONGEST_WAIT, self._timeout / 10)
        self._usual_flight += (min(seconds, most) - self._usual_flight) / 4
        self._longest_wait = min(max(LONGEST_WAIT, USUAL_FLIGHTS * self._usual_flight), most)

    def _call_first(self, party: Party) -> None:
        if party.wait:
            party.wait = 0
            self._wake(party.seats[0].signal)

    def _left_to_wait(self, ahead: Party) -> float:
        return ahead.departed + self._longest_wait - time.monotonic()

    def _mark_if_overdue(self, party: Party) -> None:
        # A timer may end a little early.
        if not (party.has_landed or party.is_overdue) and self._left_to_wait(party) < self._longest_wait / 10:
            party.is_overdue = True
            self._mark(party, {seat.call.target.name for seat in party.seats})

    def _mark(self, party: Party, names: set[str]) -> None:
        self._slow.update(names - party.slow)
        party.slow |= names
