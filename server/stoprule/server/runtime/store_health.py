"""Whether the store works, as the latest transactions found it."""

import time
from collections.abc import Callable
from typing import Protocol

import structlog
from prometheus_client import Counter, Gauge, Histogram

from stoprule.server.store.database import DamagedStoreError

FULL_SECONDS = 15
"""How long a disk counts as full after a write did not fit. Smaller writes may still succeed, which shows nothing."""
log = structlog.get_logger()


class Meters(Protocol):
    """Where the runtime says how it is doing."""

    queue_depth: Gauge
    commit_seconds: Histogram
    store_errors: Counter


class StoreHealth:
    """Every worker's thread reports to it."""

    def __init__(self, meters: Meters, forget: Callable[[], None]) -> None:
        self.failing = False
        """True from a failure of the store until it commits a write. A full disk can still be read."""
        self.damaged = False
        """It lasts until a restart, as the rest of a damaged file can still be written."""
        self.waiting_since: float | None = None
        """From when no transaction at all has got past the locks."""
        self._full_until = 0.0
        self._meters = meters
        self._forget = forget

    @property
    def is_full(self) -> bool:
        return time.monotonic() < self._full_until

    def note_commit(self, seconds: float, *, wrote: bool) -> None:
        self.waiting_since = None
        if wrote:
            self._meters.commit_seconds.observe(seconds)
            if self.failing:
                log.info("store recovered")
            self.failing = False

    def note_wait(self) -> None:
        self.waiting_since = self.waiting_since or time.monotonic()

    def note_failure(self, error: Exception, *, lacks_room: bool) -> None:
        if not (self.failing or self.damaged):
            log.error("store failed", error=str(error))
        self._forget()  # The store may come back from a backup, where a revision means something else.
        self._meters.store_errors.inc()
        if lacks_room:
            self._full_until = time.monotonic() + FULL_SECONDS
        if self.is_damage(error):
            self.damaged = True
        else:
            self.failing = True

    @staticmethod
    def is_damage(error: Exception) -> bool:
        return isinstance(error, DamagedStoreError)
