"""Local assignment: enrolling the units that callers have served.

Nobody can know that all of a version's exposures have arrived. So each exposure joins an epoch for its version when
it does arrive, and is judged by the weights that it was really drawn with.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Plan
from stoprule.server.machine.aliases import note_exposed
from stoprule.server.machine.expiry import release
from stoprule.server.machine.fates import first_that_applies, named, repeats
from stoprule.server.machine.inputs import are_in_lifetime, are_units, check_columns, storable
from stoprule.server.machine.intake import take_held
from stoprule.server.machine.leases import bounds_of, check_leased, first_version
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.periods import RUNNING, keep_time, past_periods, start_clock
from stoprule.server.machine.pull_records import locate
from stoprule.server.machine.schedule import MOST_PENDING, usual_length
from stoprule.server.machine.state import Experiment
from stoprule.server.machine.targeting import are_inside, are_overridden, widest_traffic
from stoprule.wire.types.lease import bucket
from stoprule.wire.types.replies import Fate


@dataclass(frozen=True)
class _Exposures:
    units: Sequence[str]
    versions: Ints
    arms: Ints
    shown: Ints
    """In nanoseconds, or 0 if the caller did not say."""
    covariates: Floats
    """NaN where there is none."""

    def names(self, chosen: Bools) -> list[str]:
        return list(map(self.units.__getitem__, chosen.nonzero()[0].tolist()))


def expose(
    experiment: Experiment,
    units: Sequence[str],
    versions: Sequence[int],
    arms: Sequence[int],
    times: Sequence[int],
    now: int,
    covariates: Floats | None = None,
) -> list[Fate]:
    check_leased(experiment)
    check_columns(
        "units", units, versions=versions, arm_indexes=arms, time_micros=times or units, covariates=covariates
    )
    progress, count = experiment.progress, len(units)
    micros = np.array(times, dtype=np.int64) if times else np.zeros(count, dtype=np.int64)
    timely, fit = are_in_lifetime(micros, experiment.identity.created, now), are_units(units)
    covariates = np.full(count, np.nan) if covariates is None else covariates
    batch = _Exposures(
        units, np.array(versions, dtype=np.int64), np.array(arms, dtype=np.int64), micros * timely * 1_000, covariates
    )
    leased = sorted(version for version in set(versions) if 0 < version <= progress.version)
    plans = {version: plan for version in leased if (plan := experiment.ledger.epochs.version(version))}
    hashed = _hashed(experiment, batch, plans)
    valid = fit & timely & (hashed >= 0) & (batch.arms == hashed)
    first_arms = _enrolled_arms(experiment, storable(units, fit))
    last_places = dict(zip(units, range(count), strict=True))
    keys = np.fromiter(map(last_places.__getitem__, units), np.int64, count)
    excluded = are_overridden(experiment, units) | ~are_inside(experiment, units, widest_traffic(experiment))
    new = valid & ~excluded & (first_arms < 0) & (batch.versions >= first_version(experiment))
    keep_time(experiment, now)
    new = _admitted(experiment, batch, new & ~repeats(keys, new)[0], now)
    repeated, firsts = repeats(keys, new)
    first_arms[repeated] = batch.arms[firsts[repeated]]
    if not experiment.result:
        conflicts, refused = valid & (first_arms >= 0) & (first_arms != batch.arms), (hashed >= 0) & ~valid
        progress.count_exposures(conflicts=int(conflicts.sum()), refused=int(refused.sum()))
    if new.any():
        new = _enrol_all(experiment, batch, new, plans, now)
        note_exposed(experiment, batch.names(new))
        take_held(experiment, batch.names(new), now)
    advance(experiment, now)
    cases = (hashed < 0, Fate.UNKNOWN), (~valid, Fate.INVALID), (first_arms >= 0, Fate.DUPLICATE), (new, Fate.ACCEPTED)
    return named(first_that_applies(count, Fate.LATE, *cases, (excluded, Fate.EXCLUDED)))


def _hashed(experiment: Experiment, batch: _Exposures, plans: dict[int, Plan]) -> Ints:
    """The arm that each unit's version gives it, or -1 if that was never leased."""
    salt, hashed = experiment.salt, np.full(len(batch.units), -1)
    buckets = np.array([bucket(salt, unit) for unit in batch.units], dtype=np.int64)
    for version, plan in plans.items():
        theirs = batch.versions == version
        hashed[theirs] = np.searchsorted(bounds_of(plan), buckets[theirs], side="right")
    return hashed


def _enrolled_arms(experiment: Experiment, units: Sequence[str]) -> Ints:
    """-1 for a unit that is not enrolled."""
    ids = experiment.ledger.units.ids(units)
    pulls = experiment.ledger.pulls.find(ids[ids > 0])
    return np.append(pulls["arm"], -1).astype(np.int64)[locate(pulls["id"], ids)]


def _admitted(experiment: Experiment, batch: _Exposures, new: Bools, now: int) -> Bools:
    """Those that there is room for, and stragglers. A pause does not apply: these units have been served already."""
    progress = experiment.progress
    left = min(experiment.budget_left or len(new), MOST_PENDING - progress.pending)
    left *= experiment.is_enrolling(now) and not progress.blocked
    return np.asarray(new & ((new.cumsum() <= left) | (past_periods(experiment, batch.shown) != RUNNING)))


def _enrol_all(experiment: Experiment, batch: _Exposures, new: Bools, plans: dict[int, Plan], now: int) -> Bools:
    """Put each exposure in the period in which it was shown. Gives those whose periods still waited."""
    progress = experiment.progress
    if not progress.pulls:
        first = int(np.where(batch.shown, batch.shown, now)[new].min())
        start_clock(experiment, min(max(first, experiment.identity.created), now))
        keep_time(experiment, now)
    periods, awaited, late = past_periods(experiment, batch.shown), progress.awaited, np.zeros(len(new), dtype=bool)
    for version, plan in plans.items():
        theirs = new & (batch.versions == version)
        for period in np.unique(periods[theirs]).tolist():
            chosen = theirs & (periods == period)
            if key := version if period == RUNNING else awaited.get((period, version)):
                _enrol(experiment, key, plan, batch, chosen, now)
                continue
            late |= chosen
            # They get released pulls. Otherwise those that come back would enrol then, perhaps because of their arm.
            if experiment.is_enrolling(now) and not progress.blocked:
                release(experiment, _enrol(experiment, version, plan, batch, chosen, now))
    if progress.calendar:
        progress.calendar.count_left_out(int(late.sum()))
    return new & ~late


def _enrol(experiment: Experiment, key: int, plan: Plan, batch: _Exposures, chosen: Bools, now: int) -> list[int]:
    """The `key` is their version, or for stragglers that of the epoch that awaits them."""
    progress, arms, shown = experiment.progress, batch.arms[chosen], batch.shown[chosen]
    covariates = batch.covariates[chosen]
    progress.use_lease(len(arms))
    ids: list[int] = []
    while len(ids) < len(arms):
        if key not in progress.filling:
            epoch = experiment.add_epoch(Plan(plan.shares, max(plan.length, usual_length(experiment))))
            progress.start_filling(key, epoch, None if key == progress.version else now + experiment.timetable.lease)
        epoch = progress.epoch(progress.filling[key].number)
        part = slice(len(ids), len(ids) + epoch.length - epoch.drawn)
        ids += experiment.enrol(key, arms[part], now, shown=shown[part], covariate=covariates[part])
    experiment.ledger.units.add(batch.names(chosen), ids)
    return ids
