"""Giving an experiment several calls of one shape, as batches where that gives what they would get in turn.

Whatever is unusual about a call sends it the way of a lone one, and so the batches never have to explain a refusal.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple, TypeAlias

import numpy as np

from stoprule.policies.core.errors import StopruleError, check_number
from stoprule.policies.core.results import Result
from stoprule.server.machine.engine import Experiment, Rewards
from stoprule.server.store.database import StoreError
from stoprule.wire.types.failures import DataLossError
from stoprule.wire.types.replies import Fate, Pull, WaitReason

Row: TypeAlias = tuple[str, int, float | None, int, Mapping[str, str] | None]
"""One call: its unit, its pull's id, its reward or covariate, its event's time, and its segments."""
Assigned: TypeAlias = tuple[int, str, bool, Result | None]
"""A pull's id, its arm, whether it is new, and the standing result. It is made far faster than a `Pull`."""
Outcome: TypeAlias = Assigned | Pull | Fate | StopruleError | None
"""A `Pull` here has no id. None means that the call has not been done."""


class Shape(NamedTuple):
    """What the calls of one batch must have in common."""

    uid: str
    is_next: bool
    by_unit: bool
    metric: str | None = None
    ignore_undeclared: bool = False


def in_turn(
    experiment: Experiment, shape: Shape, rows: Sequence[Row], now: int, is_late: Callable[[], bool]
) -> list[Outcome]:
    """The outcomes of as many of the first calls as there was time for. At least one call is done."""
    outcomes: list[Outcome] = []
    may_batch = True
    while (start := len(outcomes)) < len(rows) and not (start and is_late()):
        if may_batch and len(rows) - start > 1:
            try:
                outcomes += _batch(experiment, shape, rows[start:], now)
            except (DataLossError, StoreError):
                raise
            except StopruleError:  # It changed nothing, and each call alone finds out whose fault it was.
                may_batch = False
        if len(outcomes) == start:
            outcomes.append(None)
        for at in range(start, len(outcomes)):
            if outcomes[at] is None and not (at and is_late()):
                # Each has a nanosecond of its own, as the time seeds its chance to enter the traffic.
                outcomes[at] = _alone(experiment, shape, rows[at], now + at)
    return outcomes


def _alone(experiment: Experiment, shape: Shape, row: Row, now: int) -> Outcome:
    text, pull_id, value, time, segments = row
    unit = text if shape.by_unit else None
    try:
        if not shape.is_next:
            return experiment.report(pull_id, unit, value, time, now, shape.metric)
        pull = experiment.next(unit, now, value, segments and _wanted(experiment, shape, segments))
    except (DataLossError, StoreError):
        raise
    except StopruleError as refusal:
        return copy.copy(refusal)  # The original's traceback would tie the request into a cycle.
    return pull if pull.id is None else (pull.id, pull.arm, pull.is_new, pull.result)


def _batch(experiment: Experiment, shape: Shape, rows: Sequence[Row], now: int) -> Sequence[Outcome]:
    """The outcomes of as many of the first calls as can go together. Those with None must then go alone."""
    if (due := experiment.progress.clock.due) is not None and due <= now:
        experiment.advance(now)  # It would otherwise happen between the first call and the second.
    return _pulls(experiment, shape, rows, now) if shape.is_next else _fates(experiment, shape, rows, now)


def _pulls(experiment: Experiment, shape: Shape, rows: Sequence[Row], now: int) -> Sequence[Outcome]:
    if not experiment.batches_like_singles(by_unit=shape.by_unit):
        return [None] * len(rows)
    (units, _, values, _, given), covariates, segments = zip(*rows, strict=True), None, None
    if values.count(None) < len(rows):
        for value in values:
            check_number("covariate", 0.0 if value is None else value)
        covariates = np.array(values, dtype=float)
    if any(given):
        wanted = [_wanted(experiment, shape, own or {}) for own in given]
        segments = {name: [own.get(name, "") for own in wanted] for name in set[str]().union(*wanted)}
    if shape.by_unit:
        batch = experiment.next_for_units(units, now, covariates, segments)
    else:
        batch = experiment.next_batch(len(rows), now, covariates, segments)
    pulls = zip(batch.ids, batch.arms, batch.is_new or repeat(True), repeat(batch.result))
    if len(batch) == len(rows):
        return list(pulls)
    short = None
    if not batch.overrides and (
        experiment.is_closed or (batch.wait and batch.wait.reason is WaitReason.EXCLUDED and not batch.result)
    ):  # Then all the calls that got no pull have the same cause.
        short = Pull(experiment.fallback_arm, wait=batch.wait, result=batch.result)
    served = map(set(batch.units).__contains__, units) if shape.by_unit else map(len(batch).__gt__, range(len(rows)))
    return [next(pulls) if is_served else short for is_served in served]


def _fates(experiment: Experiment, shape: Shape, rows: Sequence[Row], now: int) -> Sequence[Outcome]:
    units, ids, values, times, _ = zip(*rows, strict=True)
    if None in values or (any(ids) if shape.by_unit else not all(ids)):
        return [None] * len(rows)
    ids, units = ((), units) if shape.by_unit else (ids, ())
    return experiment.report_in_turn(Rewards(ids, units, {shape.metric: values}, times if any(times) else ()), now)


def _wanted(experiment: Experiment, shape: Shape, given: Mapping[str, str]) -> Mapping[str, str]:
    if not shape.ignore_undeclared:
        return given
    return {name: given[name] for name in experiment.settings.segments if name in given}
