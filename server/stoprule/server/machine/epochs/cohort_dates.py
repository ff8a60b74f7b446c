"""Placing cohorts in the calendar by their times. The times of the first two give the length of them all.

Under a period that the user set, they come in order, with no gap, and each once it has ended. Under the default they
may come in any way, and a week counts if it turns out whole.
"""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.wording.counting import duration
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.calendar import RAMP, Calendar, CohortTimes, Flaw
from stoprule.server.machine.epochs.periods import Timekeeper
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.identity import DAY, HOUR, moment_of
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.settings import Settings

SLACK = 2 * HOUR
"""How far a cohort's time may stray from its place: daylight saving moves it by an hour."""


@dataclass(frozen=True)
class CohortDates:
    context: Context
    planner: Planner
    timekeeper: Timekeeper

    def before(self, time: int | None, shares: Floats, units: int, now: int) -> None:
        """Bring the calendar up to a cohort that is about to be queued, or refuse it."""
        context, clock = self.context, self.context.progress.clock
        if context.timetable.period and not context.settings.period_is_default:
            self._check(time, shares, now)
        elif not context.identity.traits.keeps_weeks_whole or context.progress.steering.rollout:
            time = None
        if not context.progress.pulls.issued and not clock.calendar:
            # A cohort trails its traffic, so one with no time is taken to have come with it.
            self.timekeeper.start(now if time is None else time, dated=time is not None)
        if not (calendar := clock.calendar) or calendar.cohorts is None:
            if time is not None and not calendar:
                self._note_time(time, now)
            self.timekeeper.keep_time(now)
            self.timekeeper.note_pulls(units, now)
        elif time is None:
            self.timekeeper.restart(calendar, now)
        else:
            self._place(calendar, time, shares, units, now)

    def count_units(self, time: int, units: int) -> bool:
        """Whether this cohort is part of a surge. The cohorts of a period that the user set are taken as they are."""
        clock = self.context.progress.clock
        if not (clock.calendar and clock.cohorts and self.context.settings.period_is_default):
            return False
        return clock.calendar.count_pulls(units, time + _slack(clock.cohorts.length))

    def after(self, now: int) -> None:
        """The cohort is queued. If it ends a period or the minimum duration, nothing more is waited for."""
        progress, clock, times = self.context.progress, self.context.progress.clock, self.context.progress.clock.cohorts
        if clock.dates:
            clock.dates.cover(*((times.latest, times.latest + times.length) if times else (now, now)))
        reached = times.latest + times.length + _slack(times.length) if times else 0
        if (stretch := clock.stretch) and stretch.by_cohorts and stretch.epochs is None and reached >= stretch.end:
            stretch.close(progress.epochs.opened, cut_short=False)
        if not (calendar := clock.calendar) or calendar.cohorts is None:
            return
        if calendar.count_cohort():
            self.timekeeper.queue_closing(calendar, 1)
        elif self.context.settings.period_is_default and times and times.at_latest >= times.at_previous:
            weeks = self._weeks_until(calendar, times.latest + times.length, times.length)
            if calendar.volume.surges:  # It showed only once several cohorts of one time had come.
                self.timekeeper.restart(calendar, times.latest + times.length, cohorts=True)
                times.begin_week([])
            elif weeks and not self._missing_hours(times, weeks):
                self._close_weeks(calendar, times, weeks)

    def _check(self, time: int | None, shares: Floats, now: int) -> None:
        """Refuse a cohort that is not the next of the periods that the user set."""
        context, settings, calendar = self.context, self.context.settings, self.context.progress.clock.calendar
        if settings.lease or (calendar and calendar.cohorts is None):
            name = context.identity.name
            raise FailedPreconditionError(f"cohort: the periods of {name!r} are made of pulls, so it takes no cohorts")
        if time is None:
            raise InvalidArgumentError("time", "is required with a period: say when the cohort began")
        if not 0 <= time <= now + SLACK:
            raise InvalidArgumentError(
                "time", "must be when the cohort began, so neither in the future nor before 1970"
            )
        if not calendar:
            return
        for arm in context.progress.steering.retired:
            if shares[arm] and self.planner.latest_shares[arm] < settings.least_share:
                raise InvalidArgumentError("weights", f"{settings.arms[arm]!r} is retired, and cannot return")
        period = context.timetable.period
        in_a_period = calendar.cohorts_a_period or _cohorts_a_period(settings, period, time - calendar.start)
        length, expected = period // in_a_period, calendar.start + (calendar.cohorts or 0) * period // in_a_period
        if abs(time - expected) > min(SLACK, length // 4):
            raise InvalidArgumentError(
                "time",
                f"cohorts come in order and with no gap, so the next begins at {_date(expected)}, not at {_date(time)};"
                " for a cohort with no traffic, send counts of 0",
            )
        if context.identity.traits.keeps_weeks_whole and _is_unfinished(time, length, now):
            problem = (
                f"this cohort lasts until {_date(time + length)}, so it is not complete; send it once it has ended"
            )
            raise InvalidArgumentError("time", problem)

    def _note_time(self, time: int, now: int) -> CohortTimes:
        clock = self.context.progress.clock
        if not (times := clock.cohorts):
            return clock.begin_cohorts(time, now)
        step = _snapped(abs(time - times.latest))
        times.note(time, min(filter(None, (times.length, step)), default=0), now)
        return times

    def _place(self, calendar: Calendar, time: int, shares: Floats, units: int, now: int) -> None:
        context, timetable, before = self.context, self.context.timetable, self.context.progress.clock.cohorts
        by_default, strict = context.settings.period_is_default, context.identity.traits.keeps_weeks_whole
        if by_default and before and not calendar.end_of(calendar.ended, timetable) - SLACK <= time <= now + SLACK:
            calendar.spoil(Flaw.STRAY)
            return
        last, sent, known = (before.latest, before.sent, before.length) if before else (time, now, 0)
        times = self._note_time(time, now)
        if (
            strict and not known and _is_unfinished(last, times.length, sent)
        ):  # Only now is the first one's length known.
            calendar.spoil(Flaw.UNFINISHED)
        if by_default:
            # A week can end only between cohorts, so one that reaches past its end draws the next week in.
            weeks = (time + _slack(times.length) - calendar.start) // timetable.period - calendar.ended
            if weeks > 0 and last + times.length - _slack(times.length) <= calendar.end_of(
                calendar.ended + weeks, timetable
            ):
                self._close_weeks(calendar, times, weeks)
        elif calendar.cohorts and not calendar.cohorts_a_period:
            count = _cohorts_a_period(context.settings, timetable.period, time - calendar.start)
            calendar.set_cohorts_a_period(count)
            if count == 1:
                self.timekeeper.queue_closing(calendar, 1)
        least = float(np.delete(shares, context.idle_arms).min(initial=1))
        surges, widens = self.count_units(time, units), least > 0 and least >= RAMP * times.least_share
        if is_ramp := strict and time > last and (surges or widens):
            self.timekeeper.restart(calendar, time, cohorts=True)
            times.begin_week([])
        times.note_share(least, afresh=is_ramp)
        if by_default:
            self.timekeeper.note_hour(units, time)
            times.note_hour(max(0, time - calendar.end_of(calendar.ended, timetable)) // HOUR)
            if _is_unfinished(time, times.length, now):
                calendar.spoil(Flaw.UNFINISHED)

    def _weeks_until(self, calendar: Calendar, end: int, length: int) -> int:
        """How many weeks from the running one on end just then, or 0."""
        weeks = round((end - calendar.start) / self.context.timetable.period)
        is_end = length and abs(end - calendar.end_of(weeks, self.context.timetable)) <= _slack(length)
        return max(0, weeks - calendar.ended) if is_end else 0

    def _missing_hours(self, times: CohortTimes, weeks: int) -> list[int]:
        """Those that no cohort covers, if they are more than a few."""
        covered = np.zeros(weeks * self.context.timetable.period // HOUR, dtype=bool)
        for hour in times.hours:
            covered[hour : hour + max(1, -(-times.length // HOUR))] = True
        missing: list[int] = np.flatnonzero(~covered).tolist()
        return missing if len(missing) * HOUR > self.context.timetable.longest_gap else []

    def _close_weeks(self, calendar: Calendar, times: CohortTimes, weeks: int) -> None:
        """A gap that the week before had too is just no traffic."""
        timetable, missing = self.context.timetable, self._missing_hours(times, weeks)
        is_usual = weeks == 1 and len(set(missing) ^ set(times.usual_gap)) * HOUR <= timetable.longest_gap
        if missing and not is_usual:
            calendar.spoil(Flaw.GAP)
        self.timekeeper.queue_closing(calendar, weeks, missing)
        times.begin_week(missing if weeks == 1 else [])


def _slack(length: int) -> int:
    """By how much a cohort may be shorter than the others, as on the day that daylight saving begins."""
    return min(SLACK, length // 20)


def _is_unfinished(time: int, length: int, sent: int) -> bool:
    return sent < time + length - _slack(length)


def _snapped(gap: int) -> int:
    """To whole days, if it is near them."""
    days = round(gap / DAY)
    return days * DAY if days and abs(gap - days * DAY) <= SLACK else gap


def _cohorts_a_period(settings: Settings, period: int, gap: int) -> int:
    """From the time between the first two."""
    if gap <= 0:
        raise InvalidArgumentError("time", "must be later than the first cohort's, as cohorts come in order")
    count, rest = divmod(period, _snapped(gap))
    if rest:
        after, whole = (duration(timedelta(microseconds=each // 1_000)) for each in (gap, period))
        raise InvalidArgumentError(
            "time",
            f"is {after} after the first cohort's, and cohorts of that length do not make up a period of {whole};"
            " they come in order and with no gap",
        )
    if count == 1 and not all(settings.rules[name].reward.is_bounded for name in settings.deciding):
        raise InvalidArgumentError(
            "time", "is a whole period after the first cohort's; unbounded rewards need shorter cohorts, such as days"
        )
    return count


def _date(time: int) -> str:
    return f"{moment_of(time):%Y-%m-%d %H:%M:%S} UTC"
