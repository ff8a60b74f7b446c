"""A clock for rehearsals and tests."""

import threading
from datetime import UTC, datetime, timedelta
from typing import Protocol
from weakref import WeakSet

from stoprule.client.calls import arguments
from stoprule.client.transport.clock import Clock
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.wire.codecs.time_codec import microseconds, nanoseconds
from stoprule.wire.types.settings import LATEST

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST = datetime(1971, 1, 1, tzinfo=UTC)


class Follower(Protocol):
    def flush(self) -> None:
        """Send what is queued in the SDK, and renew its leases."""

    def catch_up(self) -> int | None:
        """Do all that is due by now, and say when something next is."""


class ManualClock(Clock):
    """It stands at `start`, which is by default the present, until `advance` moves it. Clients may share one.

    Leases and the times of events follow it, but time-outs are in real seconds. An assigner does nothing in the
    background, so a rehearsal with a `seed` gives the same result each time.
    """

    runs_by_itself = False

    def __init__(self, start: datetime | None = None) -> None:
        start = datetime.now(UTC).replace(microsecond=0) if start is None else arguments.moment("start", start)
        if not _EARLIEST <= start <= LATEST:
            raise InvalidArgumentError("start", f"must be between {_EARLIEST.year} and {LATEST.year}, not {start}")
        self._start = self._now = 1_000 * microseconds(start)
        self._lock = threading.Lock()
        self._followers: WeakSet[Follower] = WeakSet()

    def now(self) -> datetime:
        """The time that it shows, in UTC."""
        return _EPOCH + timedelta(microseconds=self._now // 1_000)

    def advance(self, duration: timedelta) -> None:
        """Let time pass. Windows close, periods end and deadlines come, each at its own moment, before it returns.

        Assigners send their queues before the time moves, and have new leases after it.
        """
        if not isinstance(duration, timedelta):
            raise InvalidArgumentError("duration", f"must be a timedelta, such as timedelta(days=1), not {duration!r}")
        with self._lock:
            if not timedelta(0) <= duration <= LATEST - self.now():
                raise InvalidArgumentError("duration", f"must not be negative or lead past {LATEST.year}: {duration}")
            end, followers = self._now + nanoseconds(duration), list(self._followers)
            for follower in followers:
                follower.flush()
            while True:
                dues = [due for follower in followers if (due := follower.catch_up()) is not None]
                if self._now == end:
                    break
                self._now = max(self._now, min([end, *dues]))
            for follower in followers:
                follower.flush()

    def time_ns(self) -> int:
        return self._now

    def monotonic(self) -> float:
        return (self._now - self._start) / 1e9

    def _lead(self, follower: Follower) -> None:
        with self._lock:
            self._followers.add(follower)

    def __repr__(self) -> str:
        return f"<ManualClock at {self.now().isoformat()}>"
