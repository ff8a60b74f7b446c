"""The few rows that each experiment has from its creation to its deletion: identity, progress and result."""

from collections.abc import Sequence
from typing import NamedTuple

from stoprule.policies.core import codec
from stoprule.policies.core.results import Result
from stoprule.server.machine.identity import Identity
from stoprule.server.machine.progress import Progress
from stoprule.server.store import catalog, schema
from stoprule.server.store.damage import readable
from stoprule.server.store.database import Database, Row, Upsert
from stoprule.v1 import result_pb2, settings_pb2
from stoprule.wire.codecs.result_codec import result_from_proto, result_to_proto
from stoprule.wire.codecs.settings_codec import settings_from_proto, settings_to_proto
from stoprule.wire.types.status import State


class Head(NamedTuple):
    """The row that changes with nearly every call. Its progress is decoded only if the revision is new."""

    key: int
    name: str
    revision: int
    state: str
    progress: bytes


_SELECT = "SELECT experiment, name, revision, state, progress FROM experiments"
_HEADS = Upsert("experiments", ("experiment",), ("name",), ("revision", "state", "due", "progress"))


class ExperimentRows:
    def __init__(self, database: Database) -> None:
        self._database = database

    def lock(self, name: str) -> Head | None:
        """The head of the experiment, locked for the rest of the transaction."""
        rows = self._database.run(f"{_SELECT} WHERE name = ? {self._database.lock_row}", name)
        return Head(*rows[0]) if rows else None

    def lock_free(self, names: Sequence[str]) -> tuple[dict[str, Head], set[str]]:
        """The heads that could be locked at once, and the names of those that another transaction holds."""
        database = self._database

        def named(select: str, names: Sequence[str], lock: str = "") -> list[Row]:
            match, value = ("= ?", names[0]) if len(names) == 1 else (database.one_of, database.listed(names))
            return database.run(f"{select} WHERE name {match} {lock}", value)

        heads = {row[1]: Head(*row) for row in named(_SELECT, names, database.lock_free_row)}
        missing = [name for name in names if name not in heads] if database.lock_free_row else []
        return heads, {name for (name,) in named("SELECT name FROM experiments", missing)} if missing else set()

    def peek(self, key: int) -> Head | None:
        rows = self._database.run(f"{_SELECT} WHERE experiment = ?", key)
        return Head(*rows[0]) if rows else None

    def key_and_uid(self, name: str, *, lock: bool) -> tuple[int, str] | None:
        rows = self._database.run(
            "SELECT experiment, uid FROM experiments JOIN identities USING (experiment)"
            f" WHERE name = ? {self._database.lock_row if lock else ''}",
            name,
        )
        return rows[0] if rows else None

    def identity(self, head: Head) -> Identity:
        sql = "SELECT uid, created, seed, policy_version, settings FROM identities WHERE experiment = ?"
        with readable(head.name):
            [(uid, created, seed, version, stored)] = self._database.run(sql, head.key)
            settings = settings_from_proto(settings_pb2.Settings.FromString(stored))
        return Identity(head.name, uid, created, seed, version, settings)

    def progress_and_result(self, head: Head) -> tuple[Progress, Result | None]:
        with readable(head.name):
            result = None
            if head.state == State.FINISHED:
                [(stored,)] = self._database.run("SELECT result FROM results WHERE experiment = ?", head.key)
                result = result_from_proto(result_pb2.Result.FromString(stored))
            return codec.decode(head.progress, Progress), result

    def add(self, identity: Identity) -> int | None:
        """The new experiment's key, or None if the name is taken."""
        added = self._database.run(
            "INSERT INTO experiments (name, revision, state, progress) VALUES (?, 0, ?, ?)"
            " ON CONFLICT (name) DO NOTHING RETURNING experiment",
            *(identity.name, State.RUNNING.value, codec.encode(Progress())),
        )
        if not added:
            return None
        [(key,)], settings = added, settings_to_proto(identity.settings).SerializeToString()
        self._database.run(
            "INSERT INTO identities (experiment, uid, created, seed, policy_version, settings)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            *(key, identity.uid, identity.created, identity.seed, identity.policy_version, settings),
        )
        self._database.run_many(
            "INSERT INTO labels (experiment, label, value) VALUES (?, ?, ?)",
            [(key, *pair) for pair in identity.settings.labels.items()],
        )
        return int(key)

    def save(self, head: Head, due: int | None) -> None:
        self._database.put(_HEADS, [(head.key, head.name, head.revision, head.state, due, head.progress)])

    def add_result(self, key: int, result: Result) -> None:
        # The counter's row stays locked until the commit, so results become visible in the order of their
        # numbers, and a watcher that resumes after one number misses none.
        [(number,)] = self._database.run("UPDATE store SET results = results + 1 RETURNING results")
        stored = result_to_proto(result).SerializeToString()
        self._database.run("INSERT INTO results (experiment, number, result) VALUES (?, ?, ?)", key, number, stored)

    def delete(self, key: int) -> None:
        """Its many other rows go later, a few at a time."""
        for table in schema.SMALL_TABLES:
            self._database.run(f"DELETE FROM {table} WHERE experiment = ?", key)
        catalog.add_to_trash(self._database, key, deleted=True)
