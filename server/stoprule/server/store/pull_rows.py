"""One experiment's pulls."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import repeat

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.server.machine.ledger import PullRow
from stoprule.server.machine.progress import OpenEpoch
from stoprule.server.store.database import Database, Row

_SELECT = f"SELECT {', '.join(PullRow._fields)} FROM pulls WHERE experiment = ?"
_to_pull: Callable[[Row], PullRow] = partial(tuple.__new__, PullRow)  # PullRow._make, without a Python call for each.


class PullRows:
    def __init__(self, database: Database, key: int) -> None:
        self._database = database
        self._key = key

    def add(self, first_id: int, first_number: int, epoch: int, arms: Sequence[int], now: int) -> None:
        """Pending pulls with consecutive ids. The database counts them off three times as fast as it takes rows."""
        self._database.run(
            "INSERT INTO pulls (experiment, id, number, epoch, arm, issued, state, shown)"
            f" SELECT ?, ? + key, ? + key, ?, value, ?, 0, 0 FROM {self._database.each}",
            *(self._key, first_id, first_number, epoch, now, self._database.listed(arms)),
        )

    def set_shown(self, ids: Sequence[int], shown: Sequence[int]) -> None:
        self._database.update("pulls", ("shown",), ("experiment", "id"), zip(shown, repeat(self._key), ids))

    def change(self, changes: Mapping[int, tuple[int, float | None]]) -> None:
        if changes:
            rows = [(int(state), reward, self._key, pull_id) for pull_id, (state, reward) in changes.items()]
            self._database.update("pulls", ("state", "reward"), ("experiment", "id"), rows)

    def find(self, ids: Sequence[int]) -> dict[int, PullRow]:
        rows = self._database.find("pulls", PullRow._fields, self._key, "id", ids) if ids else []
        return {pull.id: pull for pull in map(_to_pull, rows)}

    def starting_at(self, first_id: int, limit: int) -> list[PullRow]:
        rows = self._database.run(f"{_SELECT} AND id >= ? ORDER BY id LIMIT ?", self._key, first_id, limit)
        return list(map(_to_pull, rows))

    def first_pending(self, from_id: int) -> PullRow | None:
        rows = self._database.run(f"{_SELECT} AND id >= ? AND state = 0 ORDER BY id LIMIT 1", self._key, from_id)
        return _to_pull(rows[0]) if rows else None

    def outcomes(self, epoch: OpenEpoch) -> tuple[Ints, Ints, Floats]:
        rows = self._database.run(
            "SELECT arm, state, reward FROM pulls"
            " WHERE experiment = ? AND id BETWEEN ? AND ? AND epoch = ? ORDER BY id",
            *(self._key, epoch.first_id, epoch.last_id, epoch.number),
        )
        arms, states, rewards = np.array(rows, dtype=float).reshape(-1, 3).T
        return arms.astype(np.int64), states.astype(np.int64), rewards
