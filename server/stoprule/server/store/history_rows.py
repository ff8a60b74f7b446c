"""An experiment's history. Its entries are numbered from 1, in the order of their commits, and never change."""

from collections.abc import Sequence
from itertools import accumulate

from stoprule.policies.core import codec
from stoprule.server.store.damage import readable
from stoprule.server.store.database import Database
from stoprule.wire.types.history import Change

_BYTES_AT_ONCE = 2**18
"""A read ends with the entry that passes this size. The weights of a wide experiment make a large one."""


class HistoryRows:
    def __init__(self, database: Database, key: int, name: str) -> None:
        self._database, self._key, self._name = database, key, name

    def count(self) -> int:
        sql = "SELECT number FROM history WHERE experiment = ? ORDER BY number DESC LIMIT 1"
        return next((number for (number,) in self._database.run(sql, self._key)), 0)

    def add(self, changes: Sequence[Change]) -> None:
        """The experiment must be locked."""
        rows = [(self._key, number, codec.encode(change)) for number, change in enumerate(changes, self.count() + 1)]
        self._database.insert("history", ("experiment", "number", "entry"), rows)

    def after(self, number: int, limit: int) -> list[Change]:
        """The next entries. There may be fewer than `limit` even if more follow."""
        return self._read(number + 1, number + limit, "ASC")

    def latest(self, limit: int) -> list[Change]:
        """The newest first. There may be fewer than `limit` even if there are more."""
        last = self.count()
        return self._read(last - limit + 1, last, "DESC")

    def _read(self, first: int, last: int, order: str) -> list[Change]:
        where = f"FROM history WHERE experiment = ? AND number BETWEEN ? AND ? ORDER BY number {order}"
        sizes = [size for (size,) in self._database.run(f"SELECT length(entry) {where}", self._key, first, last)]
        fitting = 1 + sum(total <= _BYTES_AT_ONCE for total in accumulate(sizes))
        rows = self._database.run(f"SELECT entry {where} LIMIT ?", self._key, first, last, fitting)
        with readable(self._name):
            return [codec.decode(entry, Change) for (entry,) in rows]
