"""All experiments: loading, creating, saving and deleting them within a transaction."""

import secrets
import uuid
from collections import OrderedDict
from dataclasses import dataclass

from stoprule.policies.core import codec
from stoprule.server.machine import creation
from stoprule.server.machine.description import state_of
from stoprule.server.machine.events import Deleted, Event, Finished, Warned
from stoprule.server.machine.state import Experiment
from stoprule.server.runtime import notices
from stoprule.server.store.database import Database
from stoprule.server.store.experiment_rows import ExperimentRows, Head
from stoprule.server.store.sql_ledger import SqlLedger
from stoprule.wire.types.failures import NotFoundError
from stoprule.wire.types.settings import Settings, check_name
from stoprule.wire.types.status import State

CACHED_EXPERIMENTS = 20_000


@dataclass
class _Cached:
    """An experiment, and what the store holds of it."""

    experiment: Experiment
    ledger: SqlLedger
    revision: int = -1
    progress: bytes = b""
    finished: bool = False


class Repository:
    """Keeps experiments in memory between transactions, and never trusts a copy whose revision is not the store's."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.expiry_held_until = 0
        self._rows = ExperimentRows(database)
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
            self._cache.pop(cached.ledger.key, None)
        self._held.clear()
        self._events.clear()

    def find(self, name: str) -> Experiment | None:
        """The experiment, locked for the rest of the transaction."""
        if name not in self._held:
            check_name(name)
            if head := self._rows.lock(name):
                self._held[name] = self._load(head)
        return self._held[name].experiment if name in self._held else None

    def open(self, name: str, uid: str = "") -> Experiment:
        """Like `find`, for an experiment that must be there and able to go on."""
        experiment = self.find(name)
        if experiment is None or uid not in ("", experiment.identity.uid):
            raise not_found(name, replaced=experiment is not None)
        experiment.expiry_held_until = self.expiry_held_until
        if not experiment.is_closed:
            _ = experiment.policy  # Unreadable state stops it now, not at its next fold.
        return experiment

    def ledger(self, experiment: Experiment) -> SqlLedger:
        """The rows of an experiment that this transaction has locked, with its receipts and its record."""
        return self._held[experiment.identity.name].ledger

    def peek(self, key: int) -> Experiment | None:
        """The experiment as last saved, to look at. It is not locked, so changes to it are lost."""
        if not (head := self._rows.peek(key)):
            return None
        experiment = self._construct(head).experiment
        experiment.adopt(*self._rows.progress_and_result(head))
        return experiment

    def create(self, name: str, settings: Settings, now: int) -> Experiment | None:
        """A new experiment, or None if the name is taken."""
        draft = creation.Draft(name, settings, uid=uuid.uuid4().hex, spare_seed=secrets.randbits(63), now=now)
        if self.find(name):
            return None
        draft.check()
        if (key := self._rows.add(draft.identity)) is None:
            return None
        ledger = SqlLedger(self.database, key, draft.identity)
        experiment = draft.start(ledger, self._announce)
        self._held[name] = self._cache[key] = _Cached(experiment, ledger, revision=0)
        return experiment

    def delete(self, name: str, uid: str = "") -> None:
        """Remove an experiment, even one that cannot be read."""
        key = self.key_of(name, uid, lock=True)
        self._rows.delete(key)
        self._held.pop(name, None)
        self._cache.pop(key, None)
        self._events.append(Deleted(name))

    def key_of(self, name: str, uid: str = "", *, lock: bool = False) -> int:
        check_name(name)
        found = self._rows.key_and_uid(name, lock=lock)
        if not found or uid not in ("", found[1]):
            raise not_found(name, replaced=bool(found))
        return found[0]

    def _announce(self, event: Event) -> None:
        self._events.append(event)
        if isinstance(event, Finished | Warned) and (held := self._held.get(event.name)):
            notices.post(self.database, held.experiment, event)

    def _load(self, head: Head) -> _Cached:
        cached = self._cache.pop(head.key, None) or self._construct(head)
        if cached.revision != head.revision:
            cached.experiment.adopt(*self._rows.progress_and_result(head))
            cached.revision, cached.progress = head.revision, head.progress
            cached.finished = head.state == State.FINISHED
        self._cache[head.key] = cached
        return cached

    def _construct(self, head: Head) -> _Cached:
        identity = self._rows.identity(head)
        ledger = SqlLedger(self.database, head.key, identity)
        return _Cached(Experiment(identity, ledger, self._announce), ledger)

    def _save(self, cached: _Cached) -> None:
        experiment, key = cached.experiment, cached.ledger.key
        progress = codec.encode(experiment.progress)
        if experiment.result and not cached.finished:
            self._rows.add_result(key, experiment.result)
            cached.finished = True
        elif progress == cached.progress:
            return
        cached.revision += 1
        cached.progress = progress
        self._rows.save(key, cached.revision, state_of(experiment), experiment.progress.due, progress)


def not_found(name: str, *, replaced: bool) -> NotFoundError:
    if replaced:
        return NotFoundError(f"uid: that experiment was deleted, and {name!r} now names another")
    return NotFoundError(f"name: there is no experiment {name!r}")
