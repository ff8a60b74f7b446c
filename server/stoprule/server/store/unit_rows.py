"""One experiment's units, and the rewards that are held for units whose exposures have not arrived."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.server.machine.ledger import Held
from stoprule.server.store.database import Database

_DROPPED_AT_ONCE = 20_000


class UnitRows:
    def __init__(self, database: Database, key: int) -> None:
        self._database = database
        self._key = key

    def add(self, units: Sequence[str], ids: Sequence[int]) -> None:
        if units:
            self._database.insert("units", ("experiment", "unit", "pull"), zip(repeat(self._key), units, ids))

    def ids(self, units: Sequence[str]) -> Ints:
        found = dict[str, int](
            self._database.find("units", ("unit", "pull"), self._key, "unit", units) if units else []
        )
        return np.fromiter(map(found.get, units, repeat(0)), np.int64, len(units))

    def hold(self, rewards: Sequence[Held], now: int) -> None:
        if rewards:
            [(last,)] = self._database.run("SELECT max(arrival) FROM held WHERE experiment = ?", self._key)
            rows = [(self._key, arrival, *held) for arrival, held in enumerate(rewards, max(now, (last or 0) + 1))]
            self._database.insert("held", ("experiment", "arrival", *Held._fields), rows)

    def take_held(self, units: Sequence[str]) -> list[Held]:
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
