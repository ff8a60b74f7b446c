"""All experiments: loading, creating, saving and deleting them within a transaction."""

import secrets
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence

from stoprule.policies.core import codec
from stoprule.server.auth.access import caller
from stoprule.server.machine.engine import Experiment
from stoprule.server.machine.events import Certified, Changed, Deleted, Event, Finished, Warned, summed
from stoprule.server.machine.identity import Identity, moment_of
from stoprule.server.runtime import notices
from stoprule.server.runtime.cache import Cache, Cached
from stoprule.server.store import layer_rows
from stoprule.server.store.database import Database
from stoprule.server.store.experiment_rows import ExperimentRows, Head
from stoprule.server.store.foreseen_units import ForeseenUnits
from stoprule.server.store.history_rows import HistoryRows
from stoprule.server.store.sql_ledger import Receipts, SqlLedger, find_receipts
from stoprule.wire.types.failures import NotFoundError
from stoprule.wire.types.history import SERVER, Change
from stoprule.wire.types.settings import Settings, check_name
from stoprule.wire.types.status import State

TURN_SECONDS = 0.01
"""After this long a transaction starts no further job, and a job no further fold."""
_POSTED = Certified, Finished, Warned


class Repository:
    """One worker's view of the store. It never trusts a copy in memory whose revision is not the store's.

    If its database only reads, it locks nothing and saves nothing.
    """

    def __init__(self, database: Database, cache: Cache) -> None:
        self.database = database
        self.expiry_held_until = 0
        self.now = 0
        """The time of the job in hand."""
        self._rows = ExperimentRows(database)
        self._cache, self._era = cache, cache.era
        self._heads: dict[str, Head] = {}
        """Of the experiments that are locked, and not yet loaded."""
        self._receipts: Receipts = {}
        self._units: ForeseenUnits | None = None
        self._held: dict[str, Cached] = {}
        self._events: list[Event] = []
        self._changes: dict[str, list[Change]] = {}
        """The entries that the commit adds to each history."""

    def begin(self, calls: Sequence[tuple[str, str]], *, wait: bool) -> set[str]:
        """Start a transaction for calls, each a name and a request id. Gives the names that another has locked.

        If it may `wait`, each lock is taken only when it is needed.
        """
        self._era = self._cache.era
        self.database.begin()
        names = [name for name in dict(calls) if name and "\0" not in name]
        if wait or self.database.reading or not names:
            return set()
        self._heads, taken = self._rows.lock_free(names)
        wanted = [(self._heads[name].key, request) for name, request in calls if request and name in self._heads]
        if len(wanted) > 1:
            self._receipts.update(find_receipts(self.database, wanted))
        return taken

    def foresee(self, units: Iterable[tuple[str, str]]) -> None:
        """Each follows its experiment's name. They may be looked up soon, in a transaction that erases none."""
        if len(self._heads) > 1 and not self.database.appends_units:
            wanted = [(self._heads[name].key, unit) for name, unit in units if name in self._heads]
            self._units = ForeseenUnits(self.database, wanted)

    def commit(self) -> list[Event]:
        """Make the transaction durable, and say what happened in it."""
        if not self.database.reading:
            for cached in self._held.values():
                self._save(cached)
        self.database.commit()
        for cached in self._held.values():
            self._cache.put(cached, self._era)
        events = summed(self._events)
        self._end()
        return events

    def rollback(self, cause: Exception) -> None:
        """Undo the transaction, in memory too: memory never runs ahead of the store."""
        self.database.rollback(cause)
        self._end()

    def find(self, name: str) -> Experiment | None:
        """The experiment, locked for the rest of the transaction."""
        if name not in self._held:
            if name not in self._heads:
                check_name(name)
            if head := self._heads.pop(name, None) or self._rows.lock(name):
                self._held[name] = self._load(head)
        return self._held[name].experiment if name in self._held else None

    def open(self, name: str, uid: str = "") -> Experiment:
        """Like `find`, for an experiment that must be there and able to go on."""
        experiment = self.find(name)
        if experiment is None or uid not in ("", experiment.identity.uid):
            raise not_found(name, replaced=experiment is not None)
        until = time.perf_counter() + TURN_SECONDS
        experiment.begin_turn(self.expiry_held_until, must_yield=lambda: time.perf_counter() > until)
        return experiment

    def ledger(self, experiment: Experiment) -> SqlLedger:
        """The rows of an experiment that this transaction has locked, with its receipts and its record."""
        return self._held[experiment.identity.name].ledger

    def history(self, name: str, uid: str = "") -> HistoryRows:
        """It can be read even if the experiment's state cannot."""
        return HistoryRows(self.database, self.key_of(name, uid), name)

    def peek(self, key: int) -> Experiment | None:
        """The experiment as last saved, to look at. It is not locked, and changes to it are not saved."""
        if not (head := self._rows.peek(key)):
            return None
        if self.database.reading:
            self._heads[head.name] = head
            return self.find(head.name)
        experiment = self._construct(head).experiment
        experiment.adopt(*self._rows.progress_and_result(head))
        return experiment

    def create(
        self, name: str, settings: Settings, now: int, overrides: Mapping[str, str] | None = None
    ) -> Experiment | None:
        """A new experiment, or None if the name is taken."""
        identity = Identity.new(name, settings, uid=uuid.uuid4().hex, spare_seed=secrets.randbits(63), now=now)
        if self.find(name):
            return None
        identity.check()
        if settings.layer:
            layer_rows.check_free(self.database, name, settings.layer, now, _is_covered)
        if (key := self._rows.add(identity)) is None:
            return None
        if settings.layer:
            layer_rows.hold(self.database, key, settings.layer)
        ledger = SqlLedger(self.database, key, identity)
        experiment = Experiment.start(identity, ledger, self._announce, overrides)
        self._held[name] = Cached(experiment, ledger, revision=0)
        return experiment

    def delete(self, name: str, uid: str = "") -> None:
        """Remove an experiment, even one that cannot be read."""
        key = self.key_of(name, uid, lock=True)
        self._rows.delete(key)
        self._held.pop(name, None)
        self._heads.pop(name, None)
        self._changes.pop(name, None)
        self._cache.take(key)
        self._events.append(Deleted(name))

    def key_of(self, name: str, uid: str = "", *, lock: bool = False) -> int:
        check_name(name)
        found = self._rows.key_and_uid(name, lock=lock)
        if not found or uid not in ("", found[1]):
            raise not_found(name, replaced=bool(found))
        return found[0]

    def _announce(self, event: Event) -> None:
        self._events.append(event)
        if isinstance(event, Changed):
            actor = caller.get().name if event.by_caller else SERVER
            change = Change(moment_of(self.now), actor, event.action, event.before, event.after)
            self._changes.setdefault(event.name, []).append(change)
        if isinstance(event, _POSTED) and (held := self._held.get(event.name)):
            notices.post(self.database, held.experiment, event)

    def _end(self) -> None:
        for each in (self._heads, self._receipts, self._held, self._events, self._changes):
            each.clear()
        self._units = None

    def _load(self, head: Head) -> Cached:
        cached = self._cache.take(head.key) or self._construct(head)
        experiment = cached.experiment
        cached.ledger = cached.ledger.through(self.database, experiment.identity)
        cached.ledger.foreseen, cached.ledger.may_name = self._receipts, _is_covered
        cached.ledger.units.foreseen = self._units
        experiment.attach(cached.ledger, self._announce)
        if cached.revision != head.revision or cached.progress != head.progress:
            cached.ledger.recent.drop(everywhere=False)
            cached.experiment.adopt(*self._rows.progress_and_result(head))
            cached.revision, cached.progress = head.revision, head.progress
            cached.finished = head.state == State.FINISHED
        return cached

    def _construct(self, head: Head) -> Cached:
        identity = self._rows.identity(head)
        ledger = SqlLedger(self.database, head.key, identity)
        return Cached(Experiment(identity, ledger, self._announce), ledger)

    def _save(self, cached: Cached) -> None:
        experiment, key = cached.experiment, cached.ledger.key
        if changes := self._changes.get(experiment.identity.name):
            HistoryRows(self.database, key, experiment.identity.name).add(changes)
        progress = codec.encode(experiment.progress)
        if experiment.result and not cached.finished:
            self._rows.add_result(key, experiment.result)
            cached.finished = True
        elif progress == cached.progress and not cached.ledger.recent.changed:
            return
        if experiment.is_closed and experiment.settings.layer:
            layer_rows.release(self.database, key, self.now + experiment.lease_outlasts)
        cached.revision += 1
        cached.progress, cached.ledger.recent.changed = progress, False
        head = Head(key, experiment.identity.name, cached.revision, experiment.state.value, progress)
        self._rows.save(head, experiment.progress.clock.due)


def _is_covered(name: str) -> bool:
    return caller.get().covers(name)


def not_found(name: str, *, replaced: bool) -> NotFoundError:
    if replaced:
        return NotFoundError(f"uid: that experiment was deleted, and {name!r} now names another")
    return NotFoundError(f"name: there is no experiment {name!r}")
