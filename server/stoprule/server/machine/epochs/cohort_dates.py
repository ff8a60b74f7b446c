"""With a period, cohorts come in order and with no gap. The times of the first two give the length of them all."""

from datetime import timedelta

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.machine.epochs.records import Calendar
from stoprule.server.machine.identity import DAY, moment_of
from stoprule.wire.types.settings import Settings

SLACK = DAY // 12
"""How far a cohort's time may stray from its place: daylight saving moves it by an hour."""


def check_next(settings: Settings, period: int, calendar: Calendar, time: int) -> None:
    """Refuse a time that is not that of the calendar's next cohort."""
    in_a_period = calendar.cohorts_a_period or cohorts_a_period(settings, period, time - calendar.start)
    expected = calendar.start + (calendar.cohorts or 0) * period // in_a_period
    if abs(time - expected) > min(SLACK, period // in_a_period // 4):
        raise InvalidArgumentError(
            "time",
            f"cohorts come in order and with no gap, so the next begins at {_date(expected)}, not at {_date(time)};"
            " for a cohort with no traffic, send counts of 0",
        )


def cohorts_a_period(settings: Settings, period: int, gap: int) -> int:
    """From the time between the first two."""
    if gap <= 0:
        raise InvalidArgumentError("time", "must be later than the first cohort's, as cohorts come in order")
    days = round(gap / DAY)
    count, rest = divmod(period, days * DAY if days and abs(gap - days * DAY) <= SLACK else gap)
    if rest:
        raise InvalidArgumentError(
            "time",
            f"is {timedelta(microseconds=gap // 1_000)} after the first cohort's, and cohorts of that length do not"
            f" make up a period of {settings.period}; they come in order and with no gap",
        )
    if count == 1 and not all(settings.rules[name].reward.is_bounded for name in settings.deciding):
        raise InvalidArgumentError(
            "time", "is a whole period after the first cohort's; unbounded rewards need shorter cohorts, such as days"
        )
    return count


def _date(time: int) -> str:
    return f"{moment_of(time):%Y-%m-%d %H:%M:%S} UTC"
