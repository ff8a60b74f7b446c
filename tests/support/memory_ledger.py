"""A ledger in memory. tests/server/store/test_ledgers.py holds it to the behaviour of the SQL one."""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from stoprule.server.machine.pull_records import PullState, join, layout_of, locate, new_pulls
from stoprule.wire.codecs.record_codec import epoch_to_proto


class MemoryPulls:
    def __init__(self, layout):
        self._layout = layout
        self._room = new_pulls(0, *layout)
        self._ids = np.zeros(0, dtype=np.int64)
        """Apart from the records, as searching one of their columns would copy it."""
        self._count = 0

    def add(self, pulls):
        start, self._count = self._count, self._count + len(pulls)
        if self._count > len(self._room):
            self._room = join([self._room, new_pulls(self._count, *self._layout)])
            self._ids = self._room["id"].copy()
        self._room.put(np.arange(start, self._count), pulls)
        self._ids[start : self._count] = pulls["id"]

    def find(self, ids):
        return self._room.take(self._places(ids))

    @contextmanager
    def editing(self, ids):
        places = self._places(ids)
        pulls = self._room.take(places)
        yield pulls
        self._room.put(places, pulls)

    def starting_at(self, first_id, limit):
        return join([self._from(first_id)[:limit]])

    def first_pending(self, from_id):
        pulls = self._from(from_id)
        return pulls.take(np.flatnonzero(pulls["state"] == PullState.PENDING)[:1])

    def of_epoch(self, epoch):
        pulls = self._from(epoch.first_id)
        pulls = pulls[: len(pulls) - len(self._from(epoch.last_id + 1))]
        return pulls.compress(pulls["epoch"] == epoch.number)

    def _from(self, first_id):
        return self._room[self._ids[: self._count].searchsorted(first_id) : self._count]

    def _places(self, ids):
        places = locate(self._ids[: self._count], ids)
        return np.unique(places[places >= 0])


class MemoryUnits:
    def __init__(self):
        self._ids, self._roots, self._overrides = {}, {}, {}
        self._aliases = defaultdict(set)
        self._held = {}
        """By arrival, in its order."""
        self._arrivals = defaultdict(list)

    def add(self, units, ids):
        self._ids.update(zip(units, ids, strict=True))

    def ids(self, units):
        return np.array([self._ids.get(unit, 0) for unit in units], dtype=np.int64)

    def roots(self, units):
        return [self._roots.get(unit, unit) for unit in units]

    def aliases(self, roots):
        return [unit for root in set(roots) for unit in self._aliases.get(root, ())]

    def move_roots(self, moves):
        for old, new in moves.items():
            moved = self._aliases.pop(old, set()) - {new} | {old}
            self._aliases[new] |= moved
            self._roots.pop(new, None)
            self._roots.update(dict.fromkeys(moved, new))

    def overrides(self):
        return dict(self._overrides)

    def set_overrides(self, arms):
        self._overrides = dict(arms)

    def hold(self, rewards, now):
        for arrival, held in enumerate(rewards, max(now, next(reversed(self._held), 0) + 1)):
            self._held[arrival] = held
            self._arrivals[held[0]].append(arrival)

    def take_held(self, units):
        arrivals = sorted(arrival for unit in units for arrival in self._arrivals.pop(unit, ()))
        return [self._held.pop(arrival) for arrival in arrivals]

    def drop_held(self, before):
        for arrival in [arrival for arrival in self._held if arrival < before]:
            self._arrivals[self._held.pop(arrival)[0]].remove(arrival)


class MemoryEpochs:
    def __init__(self, identity):
        self._identity = identity
        self._plans, self._summaries, self._versions, self._cohorts = {}, {}, {}, {}

    def add(self, number, plan):
        self._plans[number] = plan

    def plan(self, number):
        return self._plans[number]

    def save_cohort(self, number, epoch):
        self._summaries[number] = epoch

    def save_folded(self, number, epoch, outlook, now):
        del self._plans[number]
        self._summaries[number] = epoch

    def summary(self, number):
        return replace(self._summaries[number], pulled=None, rewards=None)

    def folded(self, start, stop):
        return [epoch_to_proto(self._summaries[number]) for number in range(start, stop)]

    def learned(self, design):
        return self._identity.new_monitor(design).restore(self._learned)

    def save_learned(self, monitor):
        self._learned = monitor.save()

    def add_version(self, version, plan):
        self._versions[version] = plan

    def version(self, version):
        return self._versions.get(version)

    def add_cohort(self, cohort, digest):
        self._cohorts[cohort] = digest

    def cohort(self, cohort):
        return self._cohorts.get(cohort)

    def has_cohorts(self):
        return bool(self._cohorts)


class MemoryLedger:
    def __init__(self, identity):
        self._layout = layout_of(identity.settings)
        self.epochs = MemoryEpochs(identity)
        self.prune()

    def hold_range(self, layer, now):
        """It has no other experiment to overlap."""

    def enrolled_elsewhere(self, layer, ids, *, aliased):
        return np.zeros(len(ids), dtype=bool)

    def trim(self, epochs):
        self.trimmed = epochs

    def prune(self):
        self.pulls = MemoryPulls(self._layout)
        self.units = MemoryUnits()
