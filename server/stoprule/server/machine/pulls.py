"""Handing out pulls."""

from collections.abc import Sequence
from dataclasses import replace

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.errors import check_integer, check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.machine.inputs import check_columns
from stoprule.server.machine.ledger import PullRow, PullState
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.periods import keep_time, start_clock
from stoprule.server.machine.progress import SERVER_DRAWN, OpenEpoch
from stoprule.server.machine.schedule import DRAWING, next_plan, reason_to_wait, room
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.replies import MAX_BATCH, Batch, Pull


def next_pull(experiment: Experiment, unit: str | None, now: int) -> Pull:
    if unit is not None:
        check_text("unit", unit, longest=MAX_NAME)
    batch = next_batch(experiment, 1, now) if unit is None else next_for_units(experiment, [unit], now)
    if batch.ids:
        return Pull(batch.arms[0], batch.ids[0], is_new=unit is None or batch.is_new[0])
    return Pull(experiment.fallback_arm, wait=batch.wait, result=batch.result)


def next_batch(experiment: Experiment, count: int, now: int) -> Batch:
    check_integer("count", count, at_least=1, at_most=MAX_BATCH)
    ids, names = _issue(experiment, count, now, stream=0)
    return _explained(experiment, Batch(ids, names), count, now)


def next_for_units(experiment: Experiment, units: Sequence[str], now: int) -> Batch:
    """Each unit's one pull. An enrolled unit keeps its arm until the result, even when no new pull is issued."""
    check_columns("units", units)
    for unit in units:
        check_text("units", unit, longest=MAX_NAME)
    known = {} if experiment.result else experiment.ledger.units.pulls(units)
    pulls = {unit: (pull.id, _arm_to_serve(experiment, pull)) for unit, pull in known.items()}
    strangers = [unit for unit in dict.fromkeys(units) if unit not in known]
    # Units that pass through several experiments must be split independently, even if those share a seed.
    ids, names = _issue(experiment, len(strangers), now, stream=int(experiment.salt[:8], 16) + 1)
    new = dict(zip(strangers, ids, strict=False))
    experiment.ledger.units.add(new)
    pulls.update(zip(strangers, zip(ids, names, strict=True), strict=False))
    served = [unit for unit in units if unit in pulls]
    batch = Batch(
        ids=[pulls[unit][0] for unit in served],
        arms=[pulls[unit][1] for unit in served],
        units=served,
        is_new=[new.pop(unit, None) is not None for unit in served],
    )
    return _explained(experiment, batch, len(units), now)


def _arm_to_serve(experiment: Experiment, pull: PullRow) -> str:
    """A unit leaves a retired arm only once its pull is resolved: until then another arm would taint its reward."""
    leaves = pull.arm in experiment.progress.steering.retired and pull.state != PullState.PENDING
    return experiment.fallback_arm if leaves else experiment.settings.arms[pull.arm]


def _issue(experiment: Experiment, count: int, now: int, stream: int) -> tuple[list[int], list[str]]:
    if experiment.settings.lease:
        raise FailedPreconditionError(
            f"name: experiment {experiment.identity.name!r} has a lease, so its units are assigned locally"
        )
    ids: list[int] = []
    arms: list[int] = []
    if experiment.timetable.period or experiment.timetable.stretch:
        _keep_time(experiment, count, now)
    count = room(experiment, count, now)
    while len(ids) < count and (epoch := _filling_epoch(experiment)):
        drawn = _draws(experiment, epoch, stream)[epoch.drawn : epoch.drawn + count - len(ids)].tolist()
        ids += experiment.enrol(SERVER_DRAWN, drawn, now)
        arms += drawn
    advance(experiment, now)
    return ids, [experiment.settings.arms[arm] for arm in arms]


def _keep_time(experiment: Experiment, count: int, now: int) -> None:
    calendar = experiment.progress.calendar
    if calendar and calendar.cohorts is not None and not experiment.result:
        raise FailedPreconditionError(
            f"name: the periods of {experiment.identity.name!r} are made of cohorts, so it issues no pulls"
        )
    if not experiment.progress.pulls and room(experiment, count, now):
        start_clock(experiment, now)
    keep_time(experiment, now)


def _explained(experiment: Experiment, batch: Batch, wanted: int, now: int) -> Batch:
    if len(batch) == wanted:
        return batch
    wait = reason_to_wait(experiment, now)
    return replace(batch, fallback_arm=experiment.fallback_arm, wait=wait, result=experiment.result)


def _filling_epoch(experiment: Experiment) -> OpenEpoch | None:
    """The epoch that the next pull joins. A new one opens at once, however many older ones are pending."""
    progress = experiment.progress
    if SERVER_DRAWN not in progress.filling:
        if not (plan := next_plan(experiment)):
            return None
        progress.start_filling(SERVER_DRAWN, experiment.add_epoch(plan))
    return progress.epoch(progress.filling[SERVER_DRAWN].number)


def _draws(experiment: Experiment, epoch: OpenEpoch, stream: int) -> Ints:
    """All the epoch's arms. They follow from the seed, so batches, single calls and restarts give the same."""
    plan = experiment.plan_of(epoch)
    if plan.order is not None:
        return plan.order
    if experiment.draws.get(stream, (None,))[0] != epoch.number:
        rng = experiment.rng(DRAWING, epoch.number, stream)
        experiment.draws[stream] = epoch.number, rng.choice(len(plan.shares), epoch.length, p=plan.shares)
    return experiment.draws[stream][1]
