"""Taking rewards."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence

from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.policies.design.metrics import Combine
from stoprule.server.machine.cautions import announce_critical
from stoprule.server.machine.events import Reported
from stoprule.server.machine.inputs import check_columns, is_a_time, is_a_unit
from stoprule.server.machine.ledger import PullRow, PullState
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.failures import ConflictError, NotFoundError
from stoprule.wire.types.replies import Fate

_SKEW_BY_ID, _SKEW_BY_UNIT = 300 * 10**9, 10 * 10**9
"""A reward may seem to have happened this long before its pull, as two clocks stamp them. A unit's really may have."""
_YEAR_2001 = 10**15
"""In microseconds. An earlier time was sent in seconds or milliseconds."""
_COMBINED: dict[str, Callable[[float, float], float]] = {Combine.SUM: operator.add, Combine.MAX: max}


def report(experiment: Experiment, pull_id: int, unit: str | None, reward: float | None, time: int, now: int) -> Fate:
    """`time` is when it happened, in microseconds, or 0."""
    if bool(pull_id) == (unit is not None):
        raise InvalidArgumentError("pull_id", "is required, or else a unit; but not both")
    if unit is not None:
        check_text("unit", unit, longest=MAX_NAME)
    if reward is None:
        raise InvalidArgumentError("reward", "is required")
    _check_value(experiment, pull_id, unit, reward)
    [fate] = report_batch(experiment, [pull_id] if pull_id else [], [unit] if unit else [], [reward], [time], now)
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
    rewards: Sequence[float],
    times: Sequence[int],
    now: int,
) -> list[Fate]:
    if ids and units:
        raise InvalidArgumentError("units", "cannot be given together with pull_ids")
    times = times or [0] * len(rewards)
    check_columns("units" if units else "pull_ids", units or ids, rewards=rewards, event_time_micros=times)
    ledger, intake = experiment.ledger, Intake(experiment, now, by_unit=bool(units))
    if units:
        enrolled = ledger.units.pulls(list(filter(is_a_unit, units)))
        pulls = [enrolled.get(unit) for unit in units]
    else:
        pulls = list(map(ledger.pulls.find(ids).get, ids))
    fates = list(map(intake.take, pulls, rewards, times))
    for place, unit in enumerate(units):
        if not is_a_unit(unit):
            fates[place] = Fate.INVALID
        elif fates[place] is Fate.UNKNOWN and experiment.settings.lease:  # It may have overtaken its exposure.
            fates[place] = Fate.HELD if experiment.is_enrolling(now) or experiment.progress.awaited else Fate.LATE
    early = [place for place, fate in enumerate(fates) if fate is Fate.HELD] if units else []
    ledger.units.hold([(units[place], rewards[place], times[place] or now // 1_000) for place in early], now)
    intake.finish(fates)
    advance(experiment, now)
    return fates


def _check_value(experiment: Experiment, pull_id: int, unit: str | None, reward: float) -> None:
    """A refused call changes nothing but the count of refusals."""
    try:
        experiment.settings.event_model.check(reward)
    except InvalidArgumentError:
        ledger = experiment.ledger
        if not experiment.result and (ledger.units.pulls([unit]) if unit else ledger.pulls.find([pull_id])):
            experiment.progress.count_outliers(refused=1)
            announce_critical(experiment)
        raise


class Intake:
    """Judges rewards one by one, and then stores all that they changed."""

    def __init__(self, experiment: Experiment, now: int, *, by_unit: bool) -> None:
        self._experiment, self._model, self._by_unit = experiment, experiment.settings.event_model, by_unit
        self._range = experiment.settings.reward
        self._clips = self._model is not self._range
        self._combine = experiment.settings.combine
        self._first = self._combine == Combine.FIRST
        self._window = experiment.timetable.window
        expiring = self._window and not experiment.expiry_is_held(now)
        self._overdue = now - experiment.timetable.patience if expiring else -1
        self._changes: dict[int, tuple[int, float | None]] = {}
        self._settled: list[PullRow] = []
        self._observed = self._missed = self._refused = self._clipped = 0

    def take(self, pull: PullRow | None, reward: float, time: int) -> Fate:
        if not self._model.admits(reward) or (time and not (time >= _YEAR_2001 and is_a_time(time))):
            self._refused += pull is not None
            return Fate.INVALID
        if pull is None:
            return Fate.LATE if self._experiment.progress.pruned else Fate.UNKNOWN
        if time and self._precedes(pull, time * 1_000):
            self._refused += not self._by_unit  # What a unit did before it was served is rightly left out.
            return Fate.INVALID
        state, known = self._changes.get(pull.id) or (pull.state, pull.reward)
        if self._first and known is not None:  # A unit may convert twice, but a pull's id names one reward.
            return Fate.DUPLICATE if known == reward or self._by_unit else Fate.CONFLICT
        if self._window and time * 1_000 > (pull.shown or pull.issued) + self._window:
            return Fate.LATE
        # A reward that does not say when it happened has the benefit of the grace period, and of any hold.
        if state != PullState.PENDING or (not time and pull.issued <= self._overdue):
            if self._first and state != PullState.PENDING:
                self._changes[pull.id] = state, reward
            self._missed += state != PullState.RELEASED and reward != self._experiment.settings.missing
            return Fate.LATE
        if self._first:
            self._changes[pull.id] = PullState.REPORTED, reward
            self._settled.append(pull)
        elif not self._experiment.result:
            # It stays pending: resolving it at its first event would leave out the later ones.
            self._changes[pull.id] = state, reward if known is None else _COMBINED[self._combine](known, reward)
        if self._experiment.result:
            return Fate.LATE
        self._observed += known is None
        if self._clips:
            self._clipped += self._is_outside(self._changes[pull.id][1]) - self._is_outside(known)
        return Fate.ACCEPTED

    def finish(self, fates: Sequence[Fate]) -> None:
        experiment, counts = self._experiment, Counter(fates)
        experiment.ledger.pulls.change(self._changes)
        experiment.settle(self._settled)
        experiment.progress.count_rewards(
            observed=self._observed, late=counts[Fate.LATE], missed=self._missed, duplicates=counts[Fate.DUPLICATE]
        )
        if not experiment.result:
            experiment.progress.count_outliers(refused=self._refused, clipped=self._clipped)
        experiment.announce(Reported(counts))

    def _is_outside(self, reward: float | None) -> bool:
        return reward is not None and not self._range.admits(reward)

    def _precedes(self, pull: PullRow, happened: int) -> bool:
        served = pull.shown if self._experiment.settings.lease else pull.issued
        return happened < served - (_SKEW_BY_UNIT if self._by_unit else _SKEW_BY_ID)
