"""A ledger in memory. tests/server/store/test_ledgers.py holds it to the behaviour of the SQL one."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import count, repeat

import numpy as np

from stoprule.server.machine.ledger import PullRow, PullState

_to_pull = partial(tuple.__new__, PullRow)  # PullRow._make, without a Python call for each.


class MemoryPulls:
    def __init__(self):
        self._rows = {}
        self._ids = []
        self._by_epoch = defaultdict(list)

    def add(self, first_id, first_number, epoch, arms, now):
        ids = list(range(first_id, first_id + len(arms)))
        alike = map(repeat, (now, PullState.PENDING.value, None, 0))
        rows = map(_to_pull, zip(ids, count(first_number), repeat(epoch), arms, *alike, strict=False))
        self._rows.update(zip(ids, rows, strict=True))
        self._ids += ids
        self._by_epoch[epoch] += ids

    def set_shown(self, ids, shown):
        for pull_id, time in zip(ids, shown, strict=True):
            self._rows[pull_id] = _to_pull((*self._rows[pull_id][:-1], time))

    def change(self, changes):
        rows = self._rows
        for pull_id, (state, reward) in changes.items():
            _, number, epoch, arm, issued, _, _, shown = rows[pull_id]
            rows[pull_id] = _to_pull((pull_id, number, epoch, arm, issued, state, reward, shown))

    def find(self, ids):
        rows = self._rows
        return {pull_id: rows[pull_id] for pull_id in ids if pull_id in rows}

    def starting_at(self, first_id, limit):
        start = bisect_left(self._ids, first_id)
        return [self._rows[pull_id] for pull_id in self._ids[start : start + limit]]

    def first_pending(self, from_id):
        later = (self._rows[self._ids[place]] for place in range(bisect_left(self._ids, from_id), len(self._ids)))
        return next((pull for pull in later if pull.state == PullState.PENDING), None)

    def outcomes(self, epoch):
        rows = [self._rows[pull_id] for pull_id in self._by_epoch[epoch.number]]
        return (
            np.array([pull.arm for pull in rows], dtype=np.int64),
            np.array([pull.state for pull in rows], dtype=np.int64),
            np.array([pull.reward for pull in rows], dtype=float),
        )


class MemoryUnits:
    def __init__(self, pulls):
        self._pulls = pulls
        self._ids = {}
        self._held = {}
        """By arrival, in its order."""
        self._arrivals = defaultdict(list)

    def add(self, pull_ids):
        self._ids.update(pull_ids)

    def pulls(self, units):
        ids = {unit: self._ids[unit] for unit in units if unit in self._ids}
        pulls = self._pulls.find(ids.values())
        return {unit: pulls[pull_id] for unit, pull_id in ids.items()}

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

    def learned(self):
        return self._identity.new_monitor().restore(self._learned)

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
        self.epochs = MemoryEpochs(identity)
        self.prune()

    def prune(self):
        self.pulls = MemoryPulls()
        self.units = MemoryUnits(self.pulls)
