"""One experiment's epochs, what it has learned from them, its leased weights and its cohorts."""

from stoprule.policies.core import codec
from stoprule.policies.core.epochs import Epoch, Plan
from stoprule.policies.core.readings import Outlook
from stoprule.policies.design.design import Design
from stoprule.policies.monitor import Monitor
from stoprule.server.machine.identity import Identity
from stoprule.server.store.damage import readable
from stoprule.server.store.database import Database, Row
from stoprule.v1 import record_pb2
from stoprule.wire.codecs.record_codec import epoch_from_proto, epoch_to_proto


class EpochRows:
    def __init__(self, database: Database, key: int, identity: Identity) -> None:
        self._database = database
        self._key = key
        self._identity = identity
        self.learned_bytes = 0
        """The size of what was last read or saved of it."""

    def add(self, number: int, plan: Plan) -> None:
        self._run(
            "INSERT INTO epochs (experiment, number, plan) VALUES (?, ?, ?)"
            " ON CONFLICT (experiment, number) DO UPDATE SET plan = excluded.plan",
            *(number, codec.encode(plan)),
        )

    def plan(self, number: int) -> Plan:
        with readable(self._identity.name):
            [(plan,)] = self._run("SELECT plan FROM epochs WHERE experiment = ? AND number = ?", number)
            return codec.decode(plan, Plan)

    def save_cohort(self, number: int, epoch: Epoch) -> None:
        sql = "UPDATE epochs SET summary = ? WHERE experiment = ? AND number = ?"
        self._database.run(sql, epoch_to_proto(epoch).SerializeToString(), self._key, number)

    def save_folded(self, number: int, epoch: Epoch, outlook: Outlook, now: int) -> None:
        message = epoch_to_proto(epoch)
        message.fold_time.FromNanoseconds(now)
        for name in ("towards_arm", "towards_none"):
            if (value := getattr(outlook, name)) is not None:
                setattr(message, name, value)
        sql = "UPDATE epochs SET plan = NULL, summary = ? WHERE experiment = ? AND number = ?"
        self._database.run(sql, message.SerializeToString(), self._key, number)

    def summary(self, number: int) -> Epoch:
        with readable(self._identity.name):
            [message] = self.folded(number, number + 1)
            return epoch_from_proto(message, self._identity.places, segments=len(self._identity.settings.segmentation))

    def folded(self, start: int, stop: int, step: int = 1) -> list[record_pb2.Epoch]:
        """The epochs with these numbers, in order, as the record has them."""
        rows = self._database.find("epochs", ("number", "summary"), self._key, "number", range(start, stop, step))
        with readable(self._identity.name):
            return [record_pb2.Epoch.FromString(summary) for _, summary in sorted(rows)]

    def learned(self, design: Design) -> Monitor:
        with readable(self._identity.name):
            [(state,)] = self._run("SELECT state FROM learned WHERE experiment = ?")
            self.learned_bytes = len(state)
            return self._identity.new_monitor(design).restore(bytes(state))

    def save_learned(self, monitor: Monitor) -> None:
        self.learned_bytes = len(state := monitor.save())
        self._run(
            "INSERT INTO learned (experiment, state) VALUES (?, ?)"
            " ON CONFLICT (experiment) DO UPDATE SET state = excluded.state",
            state,
        )

    def add_version(self, version: int, plan: Plan) -> None:
        self._run("INSERT INTO versions (experiment, version, plan) VALUES (?, ?, ?)", version, codec.encode(plan))

    def version(self, version: int) -> Plan | None:
        rows = self._run("SELECT plan FROM versions WHERE experiment = ? AND version = ?", version)
        with readable(self._identity.name):
            return codec.decode(rows[0][0], Plan) if rows else None

    def add_cohort(self, cohort: str, digest: bytes) -> None:
        self._run("INSERT INTO cohorts (experiment, cohort, digest) VALUES (?, ?, ?)", cohort, digest)

    def cohort(self, cohort: str) -> bytes | None:
        rows = self._run("SELECT digest FROM cohorts WHERE experiment = ? AND cohort = ?", cohort)
        return bytes(rows[0][0]) if rows else None

    def has_cohorts(self) -> bool:
        return bool(self._run("SELECT 1 FROM cohorts WHERE experiment = ? LIMIT 1"))

    def _run(self, sql: str, *parameters: object) -> list[Row]:
        return self._database.run(sql, self._key, *parameters)
