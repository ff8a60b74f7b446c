"""The experiments that stay in memory between transactions: those last used, up to a size."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

from stoprule.server.machine.engine import Experiment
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
            len(experiment.identity.columns) * (_BYTES_A_METRIC + arms * _BYTES_AN_ARM)
            + self.ledger.epochs.learned_bytes * _UNPACKED
            + self.ledger.recent.size
            + len(experiment.progress.epochs.open) * (_BYTES_AN_EPOCH + arms * 8)
            + experiment.bytes_of_draws
        )


class Cache:
    """A transaction takes an experiment out, and puts it back only if it commits. So no two threads share one."""

    def __init__(self, size: int) -> None:
        self.era = 0
        """Rises when all is forgotten."""
        self._lock = threading.Lock()
        self._size = self._room = size
        self._kept: OrderedDict[int, tuple[Cached, int]] = OrderedDict()
        """Each with its size, and the one last used at the end."""

    def take(self, key: int) -> Cached | None:
        with self._lock:
            cached, size = self._kept.pop(key, (None, 0))
            self._room += size
            return cached

    def put(self, cached: Cached, era: int) -> None:
        """The `era` is that in which its transaction began. One that is too large for the cache has it alone."""
        size = cached.size
        with self._lock:
            if era == self.era and cached.ledger.key not in self._kept:
                self._room -= size
                while self._room < 0 and self._kept:
                    self._room += self._kept.popitem(last=False)[1][1]
                self._kept[cached.ledger.key] = cached, size

    def clear(self) -> None:
        with self._lock:
            self.era, self._room = self.era + 1, self._size
            self._kept.clear()
