"""The units that a SQLite store has appended, and not yet put into their index.

Random ids fall all over the index, so each would rewrite a page of its own. A batch is therefore appended as one row,
and found again in memory. Once these units are a tenth of the experiment, they move to the index in sorted order, where
several share each page. A row goes only when all of its units have moved, so a move that is cut short starts again.

Whatever reads or erases units must look in both places.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stoprule.server.store.database import Database, Upsert

SMALLEST_BATCH = 8
MOST = 200_000
"""So many start a move, however large the experiment. It bounds the memory, and the time to read them after a start."""
_PART_OF_THE_PULLS = 10
_MOVED_FOR_EACH_NEW, _FEWEST_MOVED = 4, 64
_BYTES_A_UNIT = 130
"""Beside its text."""
_SELECT = "SELECT number, units, pulls FROM fresh_units WHERE experiment = ?"
_REPLACING = Upsert("units", ("experiment", "unit"), (), ("pull",))
HOLDS = "instr(units, ?) > 0"
"""Whether a row has the unit that `packed` made into this parameter. Only SQLite knows this function."""


@dataclass
class Fresh:
    """What the rows hold, in memory."""

    ids: dict[str, int] = field(default_factory=dict)
    """Each unit's pull. Those that have moved are left out."""
    rows: int = 0
    """The number of the last row."""
    moving: list[str] = field(default_factory=list)
    """Those that the move has yet to reach, sorted."""
    moving_rows: int = 0
    length: int = 0
    """That of a typical unit."""

    @property
    def size(self) -> int:
        """An estimate, in bytes."""
        return len(self.ids) * (_BYTES_A_UNIT + self.length)

    def note(self, number: int, ids: Mapping[str, int], text: bytes) -> None:
        self.ids.update(ids)
        self.rows, self.length = number, len(text) // len(ids)


def read(database: Database, key: int) -> Fresh:
    fresh = Fresh()
    for number, units, pulls in database.run(f"{_SELECT} ORDER BY number", key):
        fresh.note(number, _unpacked(units, pulls), units)
    return fresh


def add(database: Database, key: int, fresh: Fresh, ids: Mapping[str, int]) -> bool:
    """False if the index should take these itself: they are few, or so many that they share its pages."""
    if fresh.moving:
        _move(database, key, fresh, max(_MOVED_FOR_EACH_NEW * len(ids), _FEWEST_MOVED))
    if len(ids) < SMALLEST_BATCH:
        return False
    last = database.run("SELECT number FROM blocks WHERE experiment = ? ORDER BY id DESC LIMIT 1", key)
    if len(ids) >= (most := min(last[0][0] // _PART_OF_THE_PULLS, MOST) if last else 0):
        return False
    ordered = {unit: ids[unit] for unit in sorted(ids)}
    fresh.note(fresh.rows + 1, ordered, units := packed(ordered))
    sql = "INSERT INTO fresh_units (experiment, number, units, pulls) VALUES (?, ?, ?, ?)"
    database.run(sql, key, fresh.rows, units, _pulls(ordered))
    if not fresh.moving and len(fresh.ids) >= most:
        fresh.moving, fresh.moving_rows = sorted(fresh.ids), fresh.rows
    return True


def between(database: Database, key: int, after: str, last: str | None) -> dict[str, int]:
    """The pulls of the units that sort after one, and up to another if that is given."""
    found: dict[str, int] = {}
    for _, text, pulls in database.run(_SELECT, key):
        units = _units(text)
        start, stop = bisect_right(units, after), len(units) if last is None else bisect_right(units, last)
        found.update(zip(units[start:stop], np.frombuffer(pulls, "<i8")[start:stop].tolist(), strict=True))
    return found


def erase(database: Database, key: int, units: Sequence[str]) -> set[int]:
    """Gives the pulls that they had. Any copy in memory must be dropped."""
    erased = set()
    for unit in units:
        for number, text, pulls in database.run(f"{_SELECT} AND {HOLDS}", key, packed([unit])):
            ids, where = _unpacked(text, pulls), "WHERE experiment = ? AND number = ?"
            erased.add(ids.pop(unit))
            if ids:
                sql = f"UPDATE fresh_units SET units = ?, pulls = ? {where}"
                database.run(sql, packed(ids), _pulls(ids), key, number)
            else:
                database.run(f"DELETE FROM fresh_units {where}", key, number)
    return erased


def index_all(database: Database) -> None:
    """Move every experiment's at once, in a store of a kind that never looks for them."""
    for (key,) in database.run("SELECT DISTINCT experiment FROM fresh_units"):
        database.put(_REPLACING, [(key, *pair) for pair in read(database, key).ids.items()])
        database.run("DELETE FROM fresh_units WHERE experiment = ?", key)


def packed(units: Iterable[str]) -> bytes:
    """No unit holds a NUL, so one on each side marks a whole unit."""
    return "\0".join(["", *units, ""]).encode()


def _move(database: Database, key: int, fresh: Fresh, count: int) -> None:
    units = fresh.moving[-count:]
    del fresh.moving[-count:]
    database.insert_numbers("units", "pull", key, "unit", dict(zip(units, map(fresh.ids.pop, units), strict=True)))
    if not fresh.moving:
        database.run("DELETE FROM fresh_units WHERE experiment = ? AND number <= ?", key, fresh.moving_rows)


def _units(text: bytes) -> list[str]:
    return text[1:-1].decode().split("\0")


def _pulls(ids: Mapping[str, int]) -> bytes:
    return np.fromiter(ids.values(), "<i8", len(ids)).tobytes()


def _unpacked(text: bytes, pulls: bytes) -> dict[str, int]:
    return dict(zip(_units(text), np.frombuffer(pulls, "<i8").tolist(), strict=True))
