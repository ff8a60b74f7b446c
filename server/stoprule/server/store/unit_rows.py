"""One experiment's units, their aliases and overrides, and the rewards that are held until their exposures arrive."""

from collections.abc import Mapping, Sequence
from itertools import repeat

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.server.machine.ledger import Held
from stoprule.server.store import fresh_units
from stoprule.server.store.database import Database, Row, Upsert
from stoprule.server.store.foreseen_units import ForeseenUnits
from stoprule.server.store.recent_rows import RecentRows

_DROPPED_AT_ONCE = 2_000
_MOST_PUT = 64
"""So few are written with the transaction's other rows. More are worth a statement of their own."""
_UNITS = Upsert("units", ("experiment", "unit"), ("pull",))


class UnitRows:
    def __init__(self, database: Database, key: int, recent: RecentRows, *, appends: bool = False) -> None:
        """Unless it `appends`, it knows only the index, and no `fresh_units`."""
        self._appends = appends and database.appends_units
        self._database = database
        self._key = key
        self._recent = recent
        self.foreseen: ForeseenUnits | None = None

    def add(self, units: Sequence[str], ids: Sequence[int]) -> None:
        if not units:
            return
        self._recent.note_units(added := dict(zip(units, ids, strict=True)))
        if self.foreseen:
            self.foreseen.note_added(self._key, added.items())
        if self._appends and fresh_units.add(self._database, self._key, self._fresh, added):
            return
        if len(units) <= _MOST_PUT:
            self._database.put(_UNITS, [(self._key, *pair) for pair in added.items()])
        else:
            self._database.insert_numbers("units", "pull", self._key, "unit", added)

    def ids(self, units: Sequence[str]) -> Ints:
        if all(map((recent := self._recent.units).__contains__, units)):
            return np.fromiter(map(recent.__getitem__, units), np.int64, len(units))
        if self.foreseen and (foreseen := self.foreseen.ids(self._key, units)):
            return np.array(foreseen, dtype=np.int64)
        if self._appends and (fresh := self._fresh.ids):
            ids = np.fromiter(map(fresh.get, units, repeat(0)), np.int64, len(units))
            if ids.all():
                return ids
        else:
            ids = np.zeros(len(units), dtype=np.int64)
        if len(units) == 1:
            [ids[0]] = next(iter(self._database.find("units", ("pull",), self._key, "unit", units)), (0,))
        else:
            places, found = self._database.find_numbers("units", "pull", self._key, "unit", units)
            ids[np.fromstring(places, np.int64, sep=",")] = np.fromstring(found, np.int64, sep=",")
        return ids

    def page(self, after: str, limit: int) -> list[Row]:
        """Units and their pulls' ids, in the store's order of text."""
        sql = "SELECT unit, pull FROM units WHERE experiment = ? AND unit > ? ORDER BY unit LIMIT ?"
        rows = self._database.run(sql, self._key, after, limit)
        if not self._appends:
            return rows
        fresh = fresh_units.between(self._database, self._key, after, rows[-1][0] if len(rows) == limit else None)
        return sorted((dict(rows) | fresh).items())[:limit]

    @property
    def _fresh(self) -> fresh_units.Fresh:
        if self._recent.fresh is None:
            self._recent.fresh = fresh_units.read(self._database, self._key)
        return self._recent.fresh

    def roots(self, units: Sequence[str]) -> list[str]:
        found = dict[str, str](self._find_aliases("unit", units))
        return list(map(found.get, units, units))

    def aliases(self, roots: Sequence[str]) -> list[str]:
        return [unit for unit, _ in self._find_aliases("root", roots)]

    def move_roots(self, moves: Mapping[str, str]) -> None:
        rows = [(new, self._key, old) for old, new in moves.items()]
        self._database.run_many("DELETE FROM aliases WHERE unit = ? AND experiment = ?", [row[:2] for row in rows])
        self._database.run_many("UPDATE aliases SET root = ? WHERE experiment = ? AND root = ?", rows)
        self._database.insert("aliases", ("root", "experiment", "unit"), rows)

    def _find_aliases(self, column: str, values: Sequence[str]) -> list[Row]:
        return self._database.find("aliases", ("unit", "root"), self._key, column, values) if values else []

    def overrides(self) -> dict[str, str]:
        return dict[str, str](self._database.run("SELECT unit, arm FROM overrides WHERE experiment = ?", self._key))

    def set_overrides(self, arms: Mapping[str, str]) -> None:
        self._database.run("DELETE FROM overrides WHERE experiment = ?", self._key)
        if arms:
            rows = [(self._key, *pair) for pair in arms.items()]
            self._database.insert("overrides", ("experiment", "unit", "arm"), rows)

    def hold(self, rewards: Sequence[Held], now: int) -> None:
        if rewards:
            [(last,)] = self._database.run("SELECT max(arrival) FROM held WHERE experiment = ?", self._key)
            rows = [(self._key, arrival, *held) for arrival, held in enumerate(rewards, max(now, (last or 0) + 1))]
            self._database.insert("held", ("experiment", "arrival", *Held._fields), rows)

    def take_held(self, units: Sequence[str]) -> list[Held]:
        if not self._database.run("SELECT max(arrival) FROM held WHERE experiment = ?", self._key)[0][0]:
            return []
        columns = ("arrival", *Held._fields)
        rows = self._database.find("held", columns, self._key, "unit", units) if units else []
        sql = "DELETE FROM held WHERE experiment = ? AND arrival = ?"
        self._database.run_many(sql, [(self._key, arrival) for arrival, *_ in rows])
        return [Held(*held) for _, *held in sorted(rows)]

    def drop_held(self, before: int) -> None:
        """Forget rewards that arrived this long ago. Their units were never in the experiment."""
        self._database.run(
            "DELETE FROM held WHERE experiment = ? AND arrival IN"
            " (SELECT arrival FROM held WHERE experiment = ? AND arrival < ? ORDER BY arrival LIMIT ?)",
            *(self._key, self._key, before, _DROPPED_AT_ONCE),
        )
