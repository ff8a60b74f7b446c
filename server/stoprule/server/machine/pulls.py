"""Handing out pulls."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.errors import check_integer, check_number, check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.machine.inputs import are_units, check_columns
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.periods import keep_time, start_clock
from stoprule.server.machine.progress import SERVER_DRAWN
from stoprule.server.machine.progress_parts import OpenEpoch
from stoprule.server.machine.pull_records import PullState, locate
from stoprule.server.machine.schedule import DRAWING, next_plan, reason_to_wait, room
from stoprule.server.machine.state import Experiment
from stoprule.server.machine.targeting import EXCLUDED, OVERRIDDEN, are_inside, entering, overridden_arms
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.replies import MAX_BATCH, Batch, Pull, Wait


def next_pull(experiment: Experiment, unit: str | None, now: int, covariate: float | None = None) -> Pull:
    if unit is not None:
        check_text("unit", unit, longest=MAX_NAME)
    if covariate is not None:
        check_number("covariate", covariate)
    column = None if covariate is None else np.array([covariate])
    batch = next_batch(experiment, 1, now, column) if unit is None else next_for_units(experiment, [unit], now, column)
    if batch.ids:
        return Pull(batch.arms[0], batch.ids[0], is_new=unit is None or batch.is_new[0], result=batch.result)
    return Pull(batch.overrides.get(unit or "", experiment.fallback_arm), wait=batch.wait, result=batch.result)


def next_batch(experiment: Experiment, count: int, now: int, covariates: Floats | None = None) -> Batch:
    """A covariate of NaN is absent."""
    check_integer("count", count, at_least=1, at_most=MAX_BATCH)
    check_columns("pulls", range(count), covariates=covariates)
    inside = entering(experiment, count, now)
    ids, names = _issue(experiment, inside, now, covariates, stream=0)
    return _explained(experiment, Batch(ids, names), count, now, EXCLUDED if len(ids) == inside else None)


def next_for_units(experiment: Experiment, units: Sequence[str], now: int, covariates: Floats | None = None) -> Batch:
    """Each unit's one pull. An enrolled unit keeps its arm until the result, even when no new pull is issued."""
    check_columns("units", units, covariates=covariates)
    for place in (~are_units(units)).nonzero()[0].tolist():
        check_text("units", units[place], longest=MAX_NAME)
    if not (overrides := overridden_arms(experiment, units)):
        return _for_counted(experiment, units, now, covariates)
    counted = [unit not in overrides for unit in units]
    covariates = None if covariates is None else covariates[counted]
    batch = _for_counted(experiment, list(compress(units, counted)), now, covariates)
    if batch.fallback_arm is None:
        batch = _explained(experiment, batch, len(units), now, OVERRIDDEN)
    return replace(batch, overrides=overrides)


def _for_counted(experiment: Experiment, units: Sequence[str], now: int, covariates: Floats | None) -> Batch:
    roots = experiment.roots(units)
    known = {} if experiment.is_closed else _enrolled(experiment, roots)
    strangers = [root for root in dict.fromkeys(roots) if root not in known]
    excluded = 0
    if experiment.traffic < 1:
        inside = are_inside(experiment, strangers, experiment.traffic).tolist()
        strangers, excluded = list(compress(strangers, inside)), inside.count(False)
    if last := experiment.last_abandoned:  # Those from before a rollout get its arm, uncounted.
        known = {unit: pull for unit, pull in known.items() if pull[0] > last}
    if covariates is not None and len(strangers) < len(units):
        firsts = dict(zip(reversed(roots), covariates[::-1].tolist(), strict=True))
        covariates = np.array([firsts[unit] for unit in strangers])
    # Units that pass through several experiments must be split independently, even if those share a seed.
    ids, names = _issue(experiment, len(strangers), now, covariates, stream=int(experiment.salt[:8], 16) + 1)
    new = strangers[: len(ids)]
    experiment.ledger.units.add(new, ids)
    if len(new) == len(units):  # As is usual, each was new and came once.
        return Batch(ids, names, units=list(units), is_new=[True] * len(new), result=experiment.result)
    known.update(zip(new, zip(ids, names, strict=True), strict=True))
    served, unseen = [root for root in roots if root in known], dict.fromkeys(new, True)
    batch = Batch(
        ids=[known[unit][0] for unit in served],
        arms=[known[unit][1] for unit in served],
        units=[unit for unit, root in zip(units, roots, strict=True) if root in known],
        is_new=[unseen.pop(unit, False) for unit in served],
    )
    return _explained(experiment, batch, len(units), now, EXCLUDED if excluded and len(new) == len(strangers) else None)


def _enrolled(experiment: Experiment, units: Sequence[str]) -> dict[str, tuple[int, str]]:
    """The id of each enrolled unit's pull, and the arm to serve.

    A unit leaves a retired arm only once its pull is resolved: until then another arm would taint its reward. A
    withdrawn arm's pulls are left out, so its units leave at once.
    """
    ids = experiment.ledger.units.ids(units)
    if not ids.any():
        return {}
    pulls = experiment.ledger.pulls.find(ids)
    names = [experiment.settings.arms[arm] for arm in pulls["arm"].tolist()]
    if retired := experiment.progress.steering.retired:
        fallback, at_once = experiment.fallback_arm, np.isin(pulls["arm"], experiment.progress.steering.withdrawn)
        for place in (at_once | (np.isin(pulls["arm"], retired) & (pulls["state"] != PullState.PENDING))).nonzero()[0]:
            names[place] = fallback
    found = zip(units, ids.tolist(), locate(pulls["id"], ids).tolist(), strict=True)
    return {unit: (pull_id, names[place]) for unit, pull_id, place in found if place >= 0}


def _issue(
    experiment: Experiment, count: int, now: int, covariates: Floats | None, stream: int
) -> tuple[list[int], list[str]]:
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
        drawn = _draws(experiment, epoch, stream)[epoch.drawn : epoch.drawn + count - len(ids)]
        columns = {} if covariates is None else {"covariate": covariates[len(ids) : len(ids) + len(drawn)]}
        ids += experiment.enrol(SERVER_DRAWN, drawn, now, **columns)
        arms += drawn.tolist()
    advance(experiment, now)
    return ids, list(map(experiment.settings.arms.__getitem__, arms))


def _keep_time(experiment: Experiment, count: int, now: int) -> None:
    calendar = experiment.progress.calendar
    if calendar and calendar.cohorts is not None and not experiment.is_closed:
        raise FailedPreconditionError(
            f"name: the periods of {experiment.identity.name!r} are made of cohorts, so it issues no pulls"
        )
    if not experiment.progress.pulls and room(experiment, count, now):
        start_clock(experiment, now)
    keep_time(experiment, now)


def _explained(experiment: Experiment, batch: Batch, wanted: int, now: int, targeted: Wait | None) -> Batch:
    """`targeted` says why it is short, if every pull that could enter was issued."""
    if len(batch) == wanted:
        return replace(batch, result=experiment.result) if experiment.result else batch
    wait = targeted if targeted and not experiment.is_closed else reason_to_wait(experiment, now)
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
