"""Local assignment: enrolling the units that callers have served.

Nobody can know that all of a version's exposures have arrived. So each exposure joins an epoch for its version when
it does arrive, and is judged by the weights that it was really drawn with.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Plan
from stoprule.server.machine.context import Context
from stoprule.server.machine.enrolment.leases import Leases, bounds_of
from stoprule.server.machine.enrolment.register import Register
from stoprule.server.machine.enrolment.units import Audience
from stoprule.server.machine.epochs.periods import RUNNING, Timekeeper
from stoprule.server.machine.epochs.planning import MOST_PENDING, Planner
from stoprule.server.machine.fates import first_that_applies, named, repeats
from stoprule.server.machine.inputs import are_in_lifetime, are_units, check_columns, given_columns, storable
from stoprule.server.machine.pull_records import Given, locate
from stoprule.wire.types.lease import bucket
from stoprule.wire.types.replies import Fate


class Exposed(NamedTuple):
    units: Sequence[str]
    versions: Sequence[int]
    arms: Sequence[int]
    times: Sequence[int] = ()
    covariates: Floats | None = None
    segments: Mapping[str, Sequence[str]] | None = None


class _Batch(NamedTuple):
    units: Sequence[str]
    versions: Ints
    arms: Ints
    shown: Ints
    """In nanoseconds, or 0 if the caller did not say."""
    given: Given

    def names(self, chosen: Bools) -> list[str]:
        return list(map(self.units.__getitem__, chosen.nonzero()[0].tolist()))


@dataclass(frozen=True)
class Exposures:
    context: Context
    planner: Planner
    timekeeper: Timekeeper
    register: Register
    audience: Audience
    leases: Leases

    def take(self, exposed: Exposed, now: int) -> tuple[list[Fate], list[str]]:
        """Each exposure's fate, and the units that were enrolled."""
        self.leases.duration()
        units, versions, arms, times, covariates, segments = exposed
        check_columns(
            "units", units, versions=versions, arm_indexes=arms, time_micros=times or units, covariates=covariates
        )
        context, progress, count = self.context, self.context.progress, len(units)
        micros = np.array(times, dtype=np.int64) if times else np.zeros(count, dtype=np.int64)
        timely, fit = are_in_lifetime(micros, context.identity.created, now), are_units(units)
        numbers = np.array(versions, dtype=np.int64), np.array(arms, dtype=np.int64), micros * timely * 1_000
        batch = _Batch(units, *numbers, given_columns(context.settings, count, covariates, segments))
        leased = sorted(version for version in set(versions) if 0 < version <= progress.leases.version)
        plans = {version: plan for version in leased if (plan := context.ledger.epochs.version(version))}
        hashed = _hashed(context.salt, batch, plans)
        valid = fit & timely & (hashed >= 0) & (batch.arms == hashed)
        first_arms = self._enrolled_arms(storable(units, fit))
        last_places = dict(zip(units, range(count), strict=True))
        keys = np.fromiter(map(last_places.__getitem__, units), np.int64, count)
        excluded = self.audience.are_overridden(units) | ~self.audience.are_inside(units, ever=True)
        if context.settings.layer and not self.audience.are_in_layer(batch.names(valid & excluded)).all():
            progress.units.note_outsider()
        new = valid & ~excluded & (first_arms < 0) & (batch.versions >= self.leases.first_version)
        self.timekeeper.keep_time(now)
        new = self._admitted(batch, new & ~repeats(keys, new)[0], now)
        repeated, firsts = repeats(keys, new)
        first_arms[repeated] = batch.arms[firsts[repeated]]
        known = first_arms >= 0
        if not context.result:
            conflicts, refused = valid & known & (first_arms != batch.arms), (hashed >= 0) & ~valid
            progress.units.count_exposures(conflicts=int(conflicts.sum()), refused=int(refused.sum()))
        if new.any():
            new = self._enrol_all(batch, new, plans, now)
            self.timekeeper.note_pulls(int(new.sum()), now, np.where(batch.shown, batch.shown, now)[new])
        if (crossed := valid & known & (first_arms != batch.arms)).any():
            context.note_crossed(np.unique(context.ledger.units.ids(batch.names(crossed))).repeat(2), now)
        cases = (hashed < 0, Fate.UNKNOWN), (~valid, Fate.INVALID), (known, Fate.DUPLICATE), (new, Fate.ACCEPTED)
        return named(first_that_applies(count, Fate.LATE, *cases, (excluded, Fate.EXCLUDED))), batch.names(new)

    def _enrolled_arms(self, units: Sequence[str]) -> Ints:
        """-1 for a unit that is not enrolled."""
        ids = self.context.ledger.units.ids(units)
        pulls = self.context.ledger.pulls.find(ids[ids > 0])
        return np.append(pulls["arm"], -1).astype(np.int64)[locate(pulls["id"], ids)]

    def _admitted(self, batch: _Batch, new: Bools, now: int) -> Bools:
        """Those that there is room for, and stragglers. A pause does not apply: these units have been served."""
        left = min(self.context.budget_left or len(new), MOST_PENDING - self.context.progress.pulls.pending)
        fits = new.cumsum() <= (left if self._takes_units(now) else 0)
        return np.asarray(new & (fits | (self.timekeeper.past_periods(batch.shown) != RUNNING)))

    def _takes_units(self, now: int) -> bool:
        return self.context.is_enrolling(now) and not self.context.progress.standing.blocked

    def _enrol_all(self, batch: _Batch, new: Bools, plans: dict[int, Plan], now: int) -> Bools:
        """Put each exposure in the period in which it was shown. Gives those whose periods still waited."""
        progress, late = self.context.progress, np.zeros(len(new), dtype=bool)
        if not progress.pulls.issued:
            first = int(np.where(batch.shown, batch.shown, now)[new].min())
            self.timekeeper.start(min(max(first, self.context.identity.created), now))
            self.timekeeper.keep_time(now)
        periods, awaited = self.timekeeper.past_periods(batch.shown), progress.epochs.awaited
        for version, plan in plans.items():
            theirs = new & (batch.versions == version)
            for period in np.unique(periods[theirs]).tolist():
                chosen = theirs & (periods == period)
                if key := version if period == RUNNING else awaited.get((period, version)):
                    self._enrol(key, plan, batch, chosen, now)
                    continue
                late |= chosen
                # They get released pulls. Otherwise those that come back would enrol then, perhaps for their arm.
                if self._takes_units(now):
                    self.register.release(self._enrol(version, plan, batch, chosen, now))
        if progress.clock.calendar:
            progress.clock.calendar.count_left_out(int(late.sum()))
        return new & ~late

    def _enrol(self, key: int, plan: Plan, batch: _Batch, chosen: Bools, now: int) -> list[int]:
        """The `key` is their version, or for stragglers that of the epoch that awaits them."""
        epochs, leases, ids = self.context.progress.epochs, self.context.progress.leases, list[int]()
        arms, columns = (
            batch.arms[chosen],
            {name: own[chosen] for name, own in (batch.given | {"shown": batch.shown}).items()},
        )
        leases.use(len(arms))
        while len(ids) < len(arms):
            if key not in epochs.filling:
                epoch = self.planner.open(Plan(plan.shares, max(plan.length, self.planner.usual_length())))
                epochs.start_filling(key, epoch, None if key == leases.version else now + self.context.timetable.lease)
            epoch = epochs.filled_by(key)
            part = slice(len(ids), len(ids) + epoch.length - epoch.drawn)
            ids += self.register.enrol(key, arms[part], now, **{name: own[part] for name, own in columns.items()})
        self.context.ledger.units.add(batch.names(chosen), ids)
        return ids


def _hashed(salt: str, batch: _Batch, plans: dict[int, Plan]) -> Ints:
    """The arm that each unit's version gives it, or -1 if that was never leased."""
    hashed = np.full(len(batch.units), -1)
    buckets = np.array([bucket(salt, unit) for unit in batch.units], dtype=np.int64)
    for version, plan in plans.items():
        theirs = batch.versions == version
        hashed[theirs] = np.searchsorted(bounds_of(plan), buckets[theirs], side="right")
    return hashed
