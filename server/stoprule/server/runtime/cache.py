"""The experiments that stay in memory between transactions: those last used, up to a size."""

import threading
from dataclasses import dataclass

from cachetools import LRUCache

from stoprule.server.machine.state import Experiment
from stoprule.server.store.sql_ledger import SqlLedger

_BYTES_A_METRIC, _BYTES_AN_ARM, _BYTES_AN_EPOCH = 25_000, 500, 1_000
_UNPACKED = 3
"""What has been learned takes about this many times the room that it does in the store."""


@dataclass
class Cached:
    """An experiment, and what the store holds of it."""

    experiment: Experiment
    ledger: SqlLedger
    revision: int = -1
    progress: bytes = b""
    finished: bool = False

    @property
    def size(self) -> int:
        """An estimate, in bytes."""
        experiment, arms = self.experiment, len(self.experiment.settings.arms)
        return (
            len(experiment.columns) * (_BYTES_A_METRIC + arms * _BYTES_AN_ARM)
            + self.ledger.epochs.learned_bytes * _UNPACKED
            + len(experiment.progress.open) * (_BYTES_AN_EPOCH + arms * 8)
            + sum(drawn.nbytes for _, drawn in experiment.draws.values())
        )


class Cache:
    """A transaction takes an experiment out, and puts it back only if it commits. So no two threads share one."""

    def __init__(self, size: int) -> None:
        self.era = 0
        """Rises when all is forgotten."""
        self._lock = threading.Lock()
        self._kept: LRUCache[int, Cached] = LRUCache(size, lambda cached: min(cached.size, size))

    def take(self, key: int) -> Cached | None:
        with self._lock:
            return self._kept.pop(key, None)

    def put(self, cached: Cached, era: int) -> None:
        """The `era` is that in which its transaction began."""
        with self._lock:
            if era == self.era:
                self._kept[cached.ledger.key] = cached

    def clear(self) -> None:
        with self._lock:
            self.era += 1
            self._kept.clear()
