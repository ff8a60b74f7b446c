"""One experiment's units, and the rewards that are held for units whose exposures have not arrived."""

from collections.abc import Mapping, Sequence

from stoprule.server.machine.ledger import Held, PullRow
from stoprule.server.store.database import Database
from stoprule.server.store.pull_rows import PullRows

_DROPPED_AT_ONCE = 20_000


class UnitRows:
    def __init__(self, database: Database, key: int, pulls: PullRows) -> None:
        self._database = database
        self._key = key
        self._pulls = pulls

    def add(self, pull_ids: Mapping[str, int]) -> None:
        if pull_ids:
            rows = [(self._key, unit, pull_id) for unit, pull_id in pull_ids.items()]
            self._database.insert("units", ("experiment", "unit", "pull"), rows)

    def pulls(self, units: Sequence[str]) -> dict[str, PullRow]:
        rows = self._database.find("units", ("unit", "pull"), self._key, "unit", units) if units else []
        ids: dict[str, int] = dict(rows)
        pulls = self._pulls.find(list(ids.values()))
        return {unit: pulls[pull_id] for unit, pull_id in ids.items() if pull_id in pulls}

    def hold(self, rewards: Sequence[Held], now: int) -> None:
        if rewards:
            [(last,)] = self._database.run("SELECT max(arrival) FROM held WHERE experiment = ?", self._key)
            rows = [(self._key, arrival, *held) for arrival, held in enumerate(rewards, max(now, (last or 0) + 1))]
            self._database.insert("held", ("experiment", "arrival", "unit", "reward", "happened"), rows)

    def take_held(self, units: Sequence[str]) -> list[Held]:
        columns = ("arrival", "unit", "reward", "happened")
        rows = self._database.find("held", columns, self._key, "unit", units) if units else []
        sql = "DELETE FROM held WHERE experiment = ? AND arrival = ?"
        self._database.run_many(sql, [(self._key, arrival) for arrival, *_ in rows])
        return [(unit, reward, happened) for _, unit, reward, happened in sorted(rows)]

    def drop_held(self, before: int) -> None:
        """Forget rewards that arrived this long ago. Their units were never in the experiment."""
        self._database.run(
            "DELETE FROM held WHERE experiment = ? AND arrival IN"
            " (SELECT arrival FROM held WHERE experiment = ? AND arrival < ? ORDER BY arrival LIMIT ?)",
            *(self._key, self._key, before, _DROPPED_AT_ONCE),
        )
