"""Local assignment: leasing weights to callers, and enrolling the units that they assign.

Nobody can know that all of a version's exposures have arrived. So each exposure joins an epoch for its version when
it does arrive, and is judged by the weights that it was really drawn with.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stoprule.policies.core.epochs import Plan
from stoprule.server.machine.inputs import check_columns, is_a_unit, is_in_lifetime
from stoprule.server.machine.intake import Intake
from stoprule.server.machine.ledger import PullState
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.periods import keep_time, past_period, start_clock
from stoprule.server.machine.progress import SERVER_DRAWN
from stoprule.server.machine.schedule import MOST_PENDING, next_plan, reason_to_wait, room, usual_length
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.lease import BUCKETS, Lease, assign
from stoprule.wire.types.replies import Fate


class _Exposure(NamedTuple):
    unit: str
    arm: int
    shown: int


def lease(experiment: Experiment, now: int) -> Lease:
    settings, progress = experiment.settings, experiment.progress
    if not settings.lease:
        raise _no_lease(experiment)
    if not experiment.expiry_is_held(now):
        experiment.ledger.units.drop_held(before=now - experiment.timetable.patience)
    keep_time(experiment, now)
    if room(experiment, 1, now) and progress.version_room <= 0:
        _renew(experiment, now)
    advance(experiment, now)
    plan = experiment.ledger.epochs.version(progress.version) if room(experiment, 1, now) else None
    return Lease(
        version=progress.version if plan else SERVER_DRAWN,
        salt=experiment.salt,
        arms=settings.arms,
        bounds=_bounds(plan) if plan else (),
        duration=settings.lease,
        fallback_arm=experiment.fallback_arm,
        retired_arms=tuple(settings.arms[arm] for arm in progress.steering.retired),
        wait=reason_to_wait(experiment, now),
        result=experiment.result,
    )


def expose(
    experiment: Experiment,
    units: Sequence[str],
    versions: Sequence[int],
    arms: Sequence[int],
    times: Sequence[int],
    now: int,
) -> list[Fate]:
    if not experiment.settings.lease:
        raise _no_lease(experiment)
    times = times or [0] * len(units)
    check_columns("units", units, versions=versions, arm_indexes=arms, time_micros=times)
    leased = {version for version in set(versions) if 0 < version <= experiment.progress.version}
    plans = {version: plan for version in leased if (plan := experiment.ledger.epochs.version(version))}
    bounds = {version: _bounds(plan) for version, plan in plans.items()}
    salt, start, conflicts = experiment.salt, experiment.identity.created, 0
    enrolled = {unit: pull.arm for unit, pull in experiment.ledger.units.pulls(list(filter(is_a_unit, units))).items()}
    keep_time(experiment, now)
    # A pause does not apply: these units have been served already.
    left = min(experiment.budget_left or len(units), MOST_PENDING - experiment.progress.pending)
    left *= experiment.is_enrolling(now) and not experiment.progress.blocked
    fates, newcomers = [], defaultdict(list)
    for unit, version, arm, time in zip(units, versions, arms, times, strict=True):
        if version not in bounds:
            fates.append(Fate.UNKNOWN)
        elif not is_a_unit(unit) or not is_in_lifetime(time, start, now) or arm != assign(salt, unit, bounds[version]):
            fates.append(Fate.INVALID)
        elif unit in enrolled:
            conflicts += arm != enrolled[unit]
            fates.append(Fate.DUPLICATE)
        elif left <= 0 and past_period(experiment, time * 1_000) is None:
            fates.append(Fate.LATE)
        else:
            enrolled[unit] = arm
            newcomers[version].append(_Exposure(unit, arm, time * 1_000))
            left -= 1
            fates.append(Fate.ACCEPTED)
    if not experiment.result:
        experiment.progress.count_exposures(conflicts=conflicts, refused=fates.count(Fate.INVALID))
    if newcomers and not experiment.progress.pulls:
        first = min(exposure.shown or now for exposures in newcomers.values() for exposure in exposures)
        start_clock(experiment, min(max(first, experiment.identity.created), now))
        keep_time(experiment, now)
    left_out: set[str] = set()
    for version, exposures in sorted(newcomers.items()):
        if experiment.progress.calendar:
            left_out.update(_enrol_by_period(experiment, version, plans[version], exposures, now))
        else:
            _enrol(experiment, version, plans[version], exposures, now)
    if left_out:
        pairs = zip(units, fates, strict=True)
        fates = [Fate.LATE if fate is Fate.ACCEPTED and unit in left_out else fate for unit, fate in pairs]
    taken = (exposure.unit for exposures in newcomers.values() for exposure in exposures)
    _take_held(experiment, [unit for unit in taken if unit not in left_out], now)
    advance(experiment, now)
    return fates


def _renew(experiment: Experiment, now: int) -> None:
    """Plan again, and start a new version if the weights come out otherwise."""
    progress = experiment.progress
    if not (plan := next_plan(experiment)):
        return
    progress.renew_lease(plan.length)
    shares = np.diff(_bounds(plan), prepend=0) / BUCKETS  # Exactly what the hash gives.
    current = experiment.ledger.epochs.version(progress.version)
    if not current or not np.array_equal(current.shares, shares):
        progress.start_version(others_close=now + experiment.timetable.lease)
        experiment.ledger.epochs.add_version(progress.version, Plan(shares, plan.length))


def _enrol_by_period(
    experiment: Experiment, version: int, plan: Plan, exposures: list[_Exposure], now: int
) -> list[str]:
    """Put each exposure in the period in which it was shown. Gives the units whose periods no longer wait."""
    awaited, by_key, late = experiment.progress.awaited, defaultdict(list), []
    for exposure in exposures:
        if (period := past_period(experiment, exposure.shown)) is None:
            by_key[version].append(exposure)
        elif (period, version) in awaited:
            by_key[awaited[period, version]].append(exposure)
        else:
            late.append(exposure)
    for key, chosen in by_key.items():
        _enrol(experiment, key, plan, chosen, now)
    experiment.progress.count_left_out(len(late))
    units = [exposure.unit for exposure in late]
    # They get released pulls. Otherwise those that come back would enrol then, and an arm may be why they came back.
    if late and experiment.is_enrolling(now) and not experiment.progress.blocked:
        _enrol(experiment, version, plan, late, now)
        pulls = list(experiment.ledger.units.pulls(units).values())
        experiment.ledger.pulls.change({pull.id: (PullState.RELEASED, None) for pull in pulls})
        experiment.settle(pulls)
        experiment.progress.count_released(len(pulls))
    return units


def _enrol(experiment: Experiment, version: int, plan: Plan, exposures: list[_Exposure], now: int) -> None:
    """For stragglers, `version` is the key of the epoch that awaits them."""
    progress = experiment.progress
    progress.use_lease(len(exposures))
    while exposures:
        if version not in progress.filling:
            epoch = experiment.add_epoch(Plan(plan.shares, max(plan.length, usual_length(experiment))))
            closes = None if version == progress.version else now + experiment.timetable.lease
            progress.start_filling(version, epoch, closes)
        epoch = progress.epoch(progress.filling[version].number)
        units, arms, shown = zip(*exposures[: epoch.length - epoch.drawn], strict=True)
        ids = experiment.enrol(version, arms, now)
        experiment.ledger.pulls.set_shown(ids, shown)
        experiment.ledger.units.add(dict(zip(units, ids, strict=True)))
        exposures = exposures[len(units) :]


def _take_held(experiment: Experiment, units: list[str], now: int) -> None:
    """Count the rewards that overtook these units' exposures."""
    if held := experiment.ledger.units.take_held(units):
        pulls, intake = (
            experiment.ledger.units.pulls([unit for unit, *_ in held]),
            Intake(experiment, now, by_unit=True),
        )
        intake.finish([intake.take(pulls[unit], reward, time) for unit, reward, time in held])


def _bounds(plan: Plan) -> tuple[int, ...]:
    edges = np.cumsum(plan.shares)
    return tuple(np.rint(edges / edges[-1] * BUCKETS).astype(np.int64).tolist())


def _no_lease(experiment: Experiment) -> FailedPreconditionError:
    return FailedPreconditionError(f"name: experiment {experiment.identity.name!r} was not created with a lease")
