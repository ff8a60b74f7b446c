"""All experiments: loading, creating, saving and deleting them within a transaction."""

import secrets
import uuid
from collections import OrderedDict
from dataclasses import dataclass

from stoprule.policies.core import codec
from stoprule.policies.core.results import Result
from stoprule.policies.monitoring.monitor import Monitor
from stoprule.policies.registry import create_policy
from stoprule.server.machine.controls import check_new
from stoprule.server.machine.description import state_of
from stoprule.server.machine.events import Created, Deleted, Event
from stoprule.server.machine.identity import Identity
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.progress import Progress
from stoprule.server.machine.state import Experiment
from stoprule.server.store import catalog, schema
from stoprule.server.store.database import Database
from stoprule.server.store.sql_ledger import Ledger, readable
from stoprule.v1 import result_pb2, settings_pb2
from stoprule.wire.codecs.result_codec import result_from_proto, result_to_proto
from stoprule.wire.codecs.settings_codec import settings_from_proto, settings_to_proto
from stoprule.wire.types.failures import NotFoundError
from stoprule.wire.types.settings import Settings, check_name
from stoprule.wire.types.status import State

CACHED_EXPERIMENTS = 20_000


@dataclass
class _Cached:
    """An experiment, and what the store holds of it."""

    experiment: Experiment
    revision: int = -1
    progress: bytes = b""
    finished: bool = False


class Repository:
    """Keeps experiments in memory between transactions, and never trusts a copy whose revision is not the store's."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.expiry_held_until = 0
        self._cache: OrderedDict[int, _Cached] = OrderedDict()
        self._held: dict[str, _Cached] = {}
        self._events: list[Event] = []

    def commit(self) -> list[Event]:
        """Make the transaction durable, and say what happened in it."""
        for cached in self._held.values():
            self._save(cached)
        self.database.commit()
        events = self._events.copy()
        self._held.clear()
        self._events.clear()
        while len(self._cache) > CACHED_EXPERIMENTS:
            self._cache.popitem(last=False)
        return events

    def rollback(self) -> None:
        """Undo the transaction, in memory too: memory never runs ahead of the store."""
        self.database.rollback()
        for cached in self._held.values():
            self._cache.pop(cached.experiment.ledger.key, None)
        self._held.clear()
        self._events.clear()

    def find(self, name: str) -> Experiment | None:
        """The experiment, locked for the rest of the transaction."""
        if name not in self._held:
            check_name(name)
            sql = (
                f"SELECT experiment, revision, state, progress FROM experiments WHERE name = ? {self.database.lock_row}"
            )
            for key, *stored in self.database.run(sql, name):
                self._held[name] = self._load(key, name, *stored)
        return self._held[name].experiment if name in self._held else None

    def open(self, name: str, uid: str = "") -> Experiment:
        """Like `find`, for an experiment that must be there and able to go on."""
        experiment = self.find(name)
        if experiment is None or uid not in ("", experiment.identity.uid):
            raise not_found(name, replaced=experiment is not None)
        experiment.expiry_held_until = self.expiry_held_until
        if not experiment.result:
            _ = experiment.policy  # Unreadable state stops it now, not at its next fold.
        return experiment

    def peek(self, key: int) -> Experiment | None:
        """The experiment as last saved, to look at. It is not locked, so changes to it are lost."""
        for name, state, progress in self.database.run(
            "SELECT name, state, progress FROM experiments WHERE experiment = ?", key
        ):
            experiment = self._construct(key, name)
            self._adopt(experiment, state, progress)
            return experiment
        return None

    def create(self, name: str, settings: Settings, now: int) -> Experiment | None:
        """A new experiment, or None if the name is taken."""
        check_name(name)
        seed = secrets.randbits(63) if settings.seed is None else settings.seed
        policy = create_policy(settings, seed)
        identity = Identity(name, uuid.uuid4().hex, now, seed, policy.version, settings)
        if self.find(name):
            return None
        check_new(identity, policy)
        added = self.database.run(
            "INSERT INTO experiments (name, revision, state, progress) VALUES (?, 0, ?, ?)"
            " ON CONFLICT (name) DO NOTHING RETURNING experiment",
            *(name, State.RUNNING.value, codec.encode(Progress())),
        )
        if not added:
            return None
        [(key,)] = added
        self.database.run(
            "INSERT INTO identities (experiment, uid, created, seed, policy_version, settings)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            *(key, identity.uid, now, seed, policy.version, settings_to_proto(settings).SerializeToString()),
        )
        self.database.run_many(
            "INSERT INTO labels (experiment, label, value) VALUES (?, ?, ?)",
            [(key, *pair) for pair in settings.labels.items()],
        )
        experiment = Experiment(identity, Ledger(self.database, key), self._events.append)
        self._held[name] = self._cache[key] = _Cached(experiment, revision=0)
        experiment.monitor = Monitor(policy)
        experiment.remember()
        advance(experiment, now)
        self._events.append(Created(name))
        return experiment

    def delete(self, name: str, uid: str = "") -> None:
        """Remove an experiment, even one that cannot be read. Its many rows go later, a few at a time."""
        key = self.key_of(name, uid, lock=True)
        for table in schema.SMALL_TABLES:
            self.database.run(f"DELETE FROM {table} WHERE experiment = ?", key)
        catalog.add_to_trash(self.database, key, deleted=True)
        self._held.pop(name, None)
        self._cache.pop(key, None)
        self._events.append(Deleted(name))

    def key_of(self, name: str, uid: str = "", *, lock: bool = False) -> int:
        check_name(name)
        rows = self.database.run(
            "SELECT experiment, uid FROM experiments JOIN identities USING (experiment)"
            f" WHERE name = ? {self.database.lock_row if lock else ''}",
            name,
        )
        if not rows or uid not in ("", rows[0][1]):
            raise not_found(name, replaced=bool(rows))
        return int(rows[0][0])

    def _load(self, key: int, name: str, revision: int, state: str, progress: bytes) -> _Cached:
        cached = self._cache.pop(key, None) or _Cached(self._construct(key, name))
        if cached.revision != revision:
            self._adopt(cached.experiment, state, progress)
            cached = _Cached(cached.experiment, revision, progress, state == State.FINISHED)
        self._cache[key] = cached
        return cached

    def _construct(self, key: int, name: str) -> Experiment:
        sql = "SELECT uid, created, seed, policy_version, settings FROM identities WHERE experiment = ?"
        with readable(name):
            [(uid, created, seed, version, stored)] = self.database.run(sql, key)
            settings = settings_from_proto(settings_pb2.Settings.FromString(stored))
        identity = Identity(name, uid, created, seed, version, settings)
        return Experiment(identity, Ledger(self.database, key), self._events.append)

    def _adopt(self, experiment: Experiment, state: str, progress: bytes) -> None:
        with readable(experiment.identity.name):
            result = self._result(experiment.ledger.key) if state == State.FINISHED else None
            experiment.adopt(codec.decode(progress, Progress), result)

    def _result(self, key: int) -> Result:
        [(stored,)] = self.database.run("SELECT result FROM results WHERE experiment = ?", key)
        return result_from_proto(result_pb2.Result.FromString(stored))

    def _save(self, cached: _Cached) -> None:
        experiment = cached.experiment
        key, progress = experiment.ledger.key, codec.encode(experiment.progress)
        if experiment.result and not cached.finished:
            # The counter's row stays locked until the commit, so results become visible in the order of their
            # numbers, and a watcher that resumes after one number misses none.
            [(number,)] = self.database.run("UPDATE store SET results = results + 1 RETURNING results")
            stored = result_to_proto(experiment.result).SerializeToString()
            self.database.run("INSERT INTO results (experiment, number, result) VALUES (?, ?, ?)", key, number, stored)
            cached.finished = True
        elif progress == cached.progress:
            return
        cached.revision += 1
        cached.progress = progress
        self.database.run(
            "UPDATE experiments SET revision = ?, state = ?, due = ?, progress = ? WHERE experiment = ?",
            *(cached.revision, state_of(experiment).value, experiment.progress.due, progress, key),
        )


def not_found(name: str, *, replaced: bool) -> NotFoundError:
    if replaced:
        return NotFoundError(f"uid: that experiment was deleted, and {name!r} now names another")
    return NotFoundError(f"name: there is no experiment {name!r}")
