"""One experiment's epochs, what it has learned from them, its leased weights and its cohorts."""

from stoprule.policies.core import codec
from stoprule.policies.core.epochs import Plan
from stoprule.server.store.database import Database, Row
from stoprule.v1 import record_pb2


class EpochRows:
    def __init__(self, database: Database, key: int) -> None:
        self._database = database
        self._key = key

    def add(self, number: int, plan: Plan) -> None:
        self._run("INSERT INTO epochs (experiment, number, plan) VALUES (?, ?, ?)", number, codec.encode(plan))

    def plan(self, number: int) -> Plan:
        [(plan,)] = self._run("SELECT plan FROM epochs WHERE experiment = ? AND number = ?", number)
        return codec.decode(plan, Plan)

    def save_cohort(self, number: int, epoch: record_pb2.Epoch) -> None:
        """The sums of an epoch that waits its turn to be folded."""
        sql = "UPDATE epochs SET summary = ? WHERE experiment = ? AND number = ?"
        self._database.run(sql, epoch.SerializeToString(), self._key, number)

    def save_folded(self, number: int, epoch: record_pb2.Epoch) -> None:
        sql = "UPDATE epochs SET plan = NULL, summary = ? WHERE experiment = ? AND number = ?"
        self._database.run(sql, epoch.SerializeToString(), self._key, number)

    def folded(self, start: int, stop: int, step: int = 1) -> list[record_pb2.Epoch]:
        """The summaries of the epochs with these numbers, in order."""
        rows = self._database.find("epochs", ("number", "summary"), self._key, "number", range(start, stop, step))
        return [record_pb2.Epoch.FromString(summary) for _, summary in sorted(rows)]

    def learned(self) -> bytes:
        [(state,)] = self._run("SELECT state FROM learned WHERE experiment = ?")
        return bytes(state)

    def save_learned(self, state: bytes) -> None:
        self._run(
            "INSERT INTO learned (experiment, state) VALUES (?, ?)"
            " ON CONFLICT (experiment) DO UPDATE SET state = excluded.state",
            state,
        )

    def add_version(self, version: int, plan: Plan) -> None:
        self._run("INSERT INTO versions (experiment, version, plan) VALUES (?, ?, ?)", version, codec.encode(plan))

    def version(self, version: int) -> Plan | None:
        rows = self._run("SELECT plan FROM versions WHERE experiment = ? AND version = ?", version)
        return codec.decode(rows[0][0], Plan) if rows else None

    def add_cohort(self, cohort: str, digest: bytes) -> None:
        self._run("INSERT INTO cohorts (experiment, cohort, digest) VALUES (?, ?, ?)", cohort, digest)

    def cohort(self, cohort: str) -> bytes | None:
        """The digest of what was reported under this name."""
        rows = self._run("SELECT digest FROM cohorts WHERE experiment = ? AND cohort = ?", cohort)
        return bytes(rows[0][0]) if rows else None

    def has_cohorts(self) -> bool:
        return bool(self._run("SELECT 1 FROM cohorts WHERE experiment = ? LIMIT 1"))

    def _run(self, sql: str, *parameters: object) -> list[Row]:
        return self._database.run(sql, self._key, *parameters)
