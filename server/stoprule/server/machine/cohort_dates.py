"""With a period, cohorts come in order and with no gap. The times of the first two give the length of them all."""

from datetime import timedelta

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.machine.identity import moment_of
from stoprule.server.machine.periods import queue_closing, start_clock
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.failures import FailedPreconditionError

_HOUR = 3_600 * 10**9
_DAY = 24 * _HOUR
_SLACK = 2 * _HOUR
"""How far a cohort's time may stray from its place: daylight saving moves it by an hour."""


def check_place(experiment: Experiment, time: int | None, shares: Floats, now: int) -> None:
    """Refuse a cohort that is not the next one of these periods."""
    calendar, name = experiment.progress.calendar, experiment.identity.name
    if experiment.settings.lease or (calendar and calendar.cohorts is None):
        raise FailedPreconditionError(f"cohort: the periods of {name!r} are made of pulls, so it takes no cohorts")
    if time is None:
        raise InvalidArgumentError("time", "is required with a period: say when the cohort began")
    if not 0 <= time <= now + _SLACK:
        raise InvalidArgumentError("time", "must be when the cohort began, so neither in the future nor before 1970")
    if not calendar or not calendar.cohorts:
        return
    for arm in experiment.progress.steering.retired:
        if shares[arm] and experiment.latest_shares[arm] < experiment.settings.least_share:
            raise InvalidArgumentError("weights", f"{experiment.settings.arms[arm]!r} is retired, and cannot return")
    period = experiment.timetable.period
    in_a_period = calendar.cohorts_a_period or _cohorts_a_period(experiment, time - calendar.start)
    expected = calendar.start + calendar.cohorts * period // in_a_period
    if abs(time - expected) > min(_SLACK, period // in_a_period // 4):
        raise InvalidArgumentError(
            "time",
            f"cohorts come in order and with no gap, so the next begins at {_date(expected)}, not at {_date(time)};"
            " for a cohort with no traffic, send counts of 0",
        )


def begin_cohort(experiment: Experiment, time: int) -> None:
    """Just before a checked cohort's epoch is queued. Only now is it known whether the first was a whole period."""
    if not (calendar := experiment.progress.calendar):
        start_clock(experiment, time, cohorts=True)
    elif not calendar.cohorts_a_period:
        count = _cohorts_a_period(experiment, time - calendar.start)
        calendar.set_cohorts_a_period(count)
        if count == 1:
            queue_closing(experiment, 1)


def end_cohort(experiment: Experiment) -> None:
    """Just after it. A period's last cohort closes it at once."""
    if (calendar := experiment.progress.calendar) and calendar.count_cohort():
        queue_closing(experiment, 1)


def _cohorts_a_period(experiment: Experiment, gap: int) -> int:
    """From the time between the first two."""
    settings, days = experiment.settings, round(gap / _DAY)
    if gap <= 0:
        raise InvalidArgumentError("time", "must be later than the first cohort's, as cohorts come in order")
    step = days * _DAY if days and abs(gap - days * _DAY) <= _SLACK else gap
    count, rest = divmod(experiment.timetable.period, step)
    if rest:
        raise InvalidArgumentError(
            "time",
            f"is {timedelta(microseconds=gap // 1_000)} after the first cohort's, and cohorts of that length do not"
            f" make up a period of {settings.period}; they come in order and with no gap",
        )
    if count == 1 and not all(settings.tracks[name].reward.is_bounded for name in settings.deciding):
        raise InvalidArgumentError(
            "time", "is a whole period after the first cohort's; unbounded rewards need shorter cohorts, such as days"
        )
    return count


def _date(time: int) -> str:
    return f"{moment_of(time):%Y-%m-%d %H:%M:%S} UTC"
