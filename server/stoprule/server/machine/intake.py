"""Taking rewards."""

from collections.abc import Mapping, Sequence

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.machine.cautions import announce_critical
from stoprule.server.machine.fates import CODES, gravest, named
from stoprule.server.machine.inputs import are_units, check_columns, storable
from stoprule.server.machine.ledger import Held
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.reward_judge import RewardJudge
from stoprule.server.machine.state import Experiment
from stoprule.server.machine.targeting import are_inside, are_overridden, may_be_exposed
from stoprule.wire.types.failures import ConflictError, NotFoundError
from stoprule.wire.types.replies import Fate


def report(
    experiment: Experiment,
    pull_id: int,
    unit: str | None,
    reward: float | None,
    time: int,
    now: int,
    metric: str | None = None,
) -> Fate:
    """`time` is when it happened, in microseconds, or 0."""
    if bool(pull_id) == (unit is not None):
        raise InvalidArgumentError("pull_id", "is required, or else a unit; but not both")
    if unit is not None:
        check_text("unit", unit, longest=MAX_NAME)
    if reward is None:
        raise InvalidArgumentError("reward", "is required")
    experiment.settings.check_reported(metric)
    _check_value(experiment, pull_id, unit, reward, metric)
    ids, units = [pull_id] if pull_id else [], [unit] if unit else []
    [fate] = report_batch(experiment, ids, units, {metric: [reward]}, [time], now)
    name = experiment.identity.name
    if fate is Fate.UNKNOWN and unit:
        raise NotFoundError(f"unit: experiment {name!r} never enrolled {unit!r}")
    if fate is Fate.UNKNOWN:
        raise NotFoundError(f"pull_id: experiment {name!r} never issued pull {pull_id}")
    if fate is Fate.CONFLICT:
        raise ConflictError(f"reward: pull {pull_id} already has another reward, which stands")
    if fate is Fate.INVALID:
        raise InvalidArgumentError("event_time", "is before the pull was issued, or out of range")
    return fate


def report_batch(
    experiment: Experiment,
    ids: Sequence[int],
    units: Sequence[str],
    columns: Mapping[str | None, Sequence[float]],
    times: Sequence[int],
    now: int,
    exposed: Sequence[bool] = (),
) -> list[Fate]:
    """Each column is of a further metric, or under None of the main reward. An item's fate is its values' gravest."""
    _check_batch(experiment, ids, units, columns, times, exposed)
    if units:
        valid = are_units(units)
        units = storable(units, valid)
        pull_ids = experiment.pull_ids(units) * ~are_overridden(experiment, units)
    else:
        pull_ids = np.array(ids, dtype=np.int64)
    happened = np.array(times, dtype=np.int64) if times else np.zeros(len(pull_ids), dtype=np.int64)
    judges = {metric: RewardJudge(experiment, now, metric, by_unit=bool(units)) for metric in columns}
    with experiment.ledger.pulls.editing(pull_ids) as pulls:
        fates = {
            metric: judge.take(pulls, pull_ids, np.array(columns[metric], dtype=float), happened)
            for metric, judge in judges.items()
        }
    for metric, own in fates.items():
        if units:
            own[~valid] = CODES[Fate.INVALID]
            _place_unknown(experiment, own, units, metric, columns[metric], happened, exposed, now)
        judges[metric].finish(own)
    advance(experiment, now)
    return named(gravest(list(fates.values())))


def _check_batch(
    experiment: Experiment,
    ids: Sequence[int],
    units: Sequence[str],
    columns: Mapping[str | None, Sequence[float]],
    times: Sequence[int],
    exposed: Sequence[bool],
) -> None:
    for metric in columns:
        experiment.settings.check_reported(metric)
    if ids and units:
        raise InvalidArgumentError("units", "cannot be given together with pull_ids")
    by_field = {"rewards" if name is None else f"metrics[{name!r}]": values for name, values in columns.items()}
    check_columns("units" if units else "pull_ids", units or ids, **by_field, event_time_micros=times or None)
    if exposed:
        check_columns("units", units, exposed=exposed)


def _place_unknown(
    experiment: Experiment,
    fates: Ints,
    units: Sequence[str],
    metric: str | None,
    rewards: Sequence[float],
    happened: Ints,
    exposed: Sequence[bool],
    now: int,
) -> None:
    """Give their true fates to the rewards whose units have no pull, and hold those whose exposures may yet come."""
    if not len(unknown := (fates == CODES[Fate.UNKNOWN]).nonzero()[0]):
        return
    fates[unknown] = _unenrolled(experiment, [units[at] for at in unknown.tolist()], now)
    early, due = (fates == CODES[Fate.HELD]).nonzero()[0].tolist(), exposed or [False] * len(units)
    held = [Held(units[at], rewards[at], int(happened[at]) or now // 1_000, metric, int(due[at])) for at in early]
    experiment.ledger.units.hold(held, now)
    experiment.progress.count_unexposed(sum(each.exposed for each in held))


def _unenrolled(experiment: Experiment, units: Sequence[str], now: int) -> Ints:
    """The fates of rewards whose units have no pull. Under local assignment they may have overtaken their exposures."""
    if experiment.settings.lease:
        inside = may_be_exposed(experiment, units, now)
        fate = Fate.HELD if experiment.is_enrolling(now) or experiment.progress.awaited else Fate.LATE
    else:
        inside, fate = are_inside(experiment, experiment.roots(units), experiment.traffic), Fate.UNKNOWN
    return np.where(inside & ~are_overridden(experiment, units), CODES[fate], CODES[Fate.EXCLUDED])


def take_held(experiment: Experiment, units: list[str], now: int) -> None:
    """Count the rewards that overtook these units' exposures, under any of their ids."""
    if experiment.progress.aliases:
        roots = list(dict.fromkeys(experiment.roots(units)))
        units = roots + experiment.ledger.units.aliases(roots)
    held = experiment.ledger.units.take_held(units)
    experiment.progress.count_unexposed(-sum(each.exposed for each in held))
    for metric in dict.fromkeys(each.metric for each in held):
        names, rewards, times, *_ = zip(*(each for each in held if each.metric == metric), strict=True)
        judge, ids = RewardJudge(experiment, now, metric, by_unit=True), experiment.pull_ids(names)
        with experiment.ledger.pulls.editing(ids) as pulls:
            judge.finish(judge.take(pulls, ids, np.array(rewards, dtype=float), np.array(times)))


def _check_value(experiment: Experiment, pull_id: int, unit: str | None, reward: float, metric: str | None) -> None:
    """A refused call changes nothing but the count of refusals."""
    try:
        experiment.settings.tracks[metric].event_model.check(reward)
    except InvalidArgumentError:
        ids = experiment.pull_ids([unit]) * (unit not in experiment.overrides) if unit else np.array([pull_id])
        if not experiment.is_closed and len(experiment.ledger.pulls.find(ids)):
            experiment.progress.count_outliers(refused=1)
            announce_critical(experiment)
        raise
