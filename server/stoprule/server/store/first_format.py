"""What is left of format 1, which had a row for each pull, and its receipts in a clustered table.

Those rows are never converted, so the migration takes no longer for a large store. They are read and changed where
they are, until their experiment is pruned or deleted. Nothing is added to them.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import repeat

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.server.machine.ledger import Pulls
from stoprule.server.machine.progress_parts import OpenEpoch
from stoprule.server.machine.pull_records import PullRecords, join, new_pulls
from stoprule.server.store.database import Database, Row

_COLUMNS = ("id", "number", "epoch", "issued", "arm", "state", "reward", "shown")
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM old_pulls WHERE experiment = ?"


class OldRows:
    """Whatever one experiment has of them. Most have none, and then cost one query."""

    def __init__(self, database: Database, key: int) -> None:
        self._database = database
        self._key = key

    def through(self, database: Database) -> "OldRows":
        """The same rows for another transaction, with no need to look at their extent again."""
        other = copy.copy(self)
        other._database = database
        return other

    def before(self, later: Pulls) -> Pulls:
        """All the experiment's pulls."""
        last_id, _ = self._extent
        return _Spliced(self._database, self._key, last_id, later) if last_id else later

    def receipt(self, request_id: str) -> tuple[bytes, bytes] | None:
        _, has_receipts = self._extent
        sql = "SELECT digest, reply FROM old_receipts WHERE experiment = ? AND request_id = ?"
        return next(iter(self._database.run(sql, self._key, request_id)), None) if has_receipts else None

    @cached_property
    def _extent(self) -> Row:
        return self._database.run(
            "SELECT (SELECT max(id) FROM old_pulls WHERE experiment = ?),"
            " EXISTS (SELECT 1 FROM old_receipts WHERE experiment = ?)",
            *(self._key, self._key),
        )[0]


class _Spliced:
    """The pulls up to `last_id` have a row each, and the later ones are packed."""

    def __init__(self, database: Database, key: int, last_id: int, later: Pulls) -> None:
        self._database = database
        self._key = key
        self._last_id = last_id
        self._later = later

    def add(self, pulls: PullRecords) -> None:
        self._later.add(pulls)

    def find(self, ids: Ints) -> PullRecords:
        return join([self._find(ids), self._later.find(ids[ids > self._last_id])])

    @contextmanager
    def editing(self, ids: Ints) -> Iterator[PullRecords]:
        old = self._find(ids)
        with self._later.editing(ids[ids > self._last_id]) as later:
            pulls = join([old, later])
            yield pulls
            later[:] = pulls[len(old) :]
        edited = pulls[: len(old)]
        edited = edited.compress(edited.view(f"V{old.itemsize}") != old.view(f"V{old.itemsize}"))
        rewards = np.where(np.isnan(edited["reward"]), None, edited["reward"]).tolist()  # type: ignore[call-overload]
        rows = zip(edited["state"].tolist(), rewards, repeat(self._key), edited["id"].tolist())
        self._database.update("old_pulls", ("state", "reward"), ("experiment", "id"), rows)

    def starting_at(self, first_id: int, limit: int) -> PullRecords:
        old = self._select("id >= ? ORDER BY id LIMIT ?", first_id, limit)
        return old if len(old) == limit else join([old, self._later.starting_at(first_id, limit - len(old))])

    def first_pending(self, from_id: int) -> PullRecords:
        old = self._select("id >= ? AND state = 0 ORDER BY id LIMIT 1", from_id)
        return old if len(old) else self._later.first_pending(from_id)

    def of_epoch(self, epoch: OpenEpoch) -> PullRecords:
        old = self._select("id BETWEEN ? AND ? AND epoch = ? ORDER BY id", epoch.first_id, epoch.last_id, epoch.number)
        return join([old, self._later.of_epoch(epoch)])

    def _find(self, ids: Ints) -> PullRecords:
        old = ids[ids <= self._last_id].tolist()
        return _records(sorted(self._database.find("old_pulls", _COLUMNS, self._key, "id", old)) if old else [])

    def _select(self, condition: str, *parameters: int) -> PullRecords:
        return _records(self._database.run(f"{_SELECT} AND {condition}", self._key, *parameters))


def _records(rows: Sequence[Row]) -> PullRecords:
    """A reward that is NULL becomes NaN, and a column that format 1 lacked is as in a new pull."""
    return new_pulls(len(rows), 0, **dict(zip(_COLUMNS, zip(*rows, strict=True), strict=False)))
