"""Whole periods, counted from the first pull, and the first stretch that a minimum duration waits for.

When a period ends, an epoch of no pulls queues behind all of its epochs, and closes it as it folds. Under local
assignment an epoch for stragglers goes just before that one, for each version of the weights that was in use. A restart
of the periods and a last reading of their average are such epochs too.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.claims import Gap
from stoprule.policies.core.epochs import Epoch, Periods, Plan
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.calendar import Calendar, Flaw
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.epochs.hours import WEEK, runs
from stoprule.server.machine.epochs.planning import MOST_PENDING, Planner
from stoprule.server.machine.identity import DAY, HOUR, NEVER, moment_of

RUNNING, TOO_EARLY = -2, -1
PEOPLE_S_WINDOW = timedelta(hours=1)
"""Only people take so long to respond."""


@dataclass(frozen=True)
class Timekeeper:
    context: Context
    evidence: Evidence
    planner: Planner

    def begin(self) -> None:
        """The experiment is new. Its settings may already show that it is on people."""
        settings = self.context.settings
        self.context.progress.clock.name_dates()
        if settings.lease or (settings.window or timedelta(0)) >= PEOPLE_S_WINDOW:
            self._settle_on_weeks()

    def start(self, first: int, *, people: bool = False, dated: bool = False) -> None:
        """The first pull or `dated` cohort is about to be added, and was served at this time."""
        context, progress = self.context, self.context.progress
        if people or dated:
            self._settle_on_weeks()
        by_cohorts = dated and not context.settings.lease
        progress.clock.start(context.timetable, first, paused=progress.steering.paused, cohorts=by_cohorts)

    def keep_time(self, now: int) -> None:
        """Split the epochs where the clock says. It comes before anything that adds a pull or cuts a period short."""
        context, progress = self.context, self.context.progress
        if context.is_closed:
            return
        if calendar := progress.clock.calendar:
            # With its first period apart, a long silence takes one closing. Its last may still get stragglers.
            while (ended := self._periods_ended(calendar, now)) > 0:
                is_first = progress.pulls.issued > calendar.pulls or calendar.idle
                self._end_periods(calendar, 1 if is_first else max(1, ended - 1), now)
        if (stretch := progress.clock.stretch) and stretch.epochs is None:
            if stretch.by_cohorts:
                if not context.is_enrolling(now):
                    stretch.close(progress.epochs.opened, cut_short=True)
            elif now >= stretch.end:
                whole = self._has_pulls() and stretch.end <= context.timetable.deadline
                progress.epochs.stop_filling(whole=whole)
                stretch.close(progress.epochs.opened, cut_short=not whole)

    def note_pause(self, paused: bool, now: int) -> None:
        self.keep_time(now)
        if (calendar := self.context.progress.clock.calendar) and calendar.cohorts is None:
            if paused:
                calendar.note_pause(now)
            else:
                calendar.count_idle(now, self.context.timetable.longest_gap, resumed=True)

    def note_ramp(self, now: int) -> None:
        """The user has changed the traffic or the split. Cohorts bring their own, and so do not start again for it."""
        calendar = self.context.progress.clock.calendar
        if calendar and calendar.cohorts is None and self.context.identity.traits.keeps_weeks_whole:
            self.restart(calendar, now)

    def note_pulls(self, count: int, now: int, shown: Ints | None = None) -> None:
        """A caller may ramp the traffic up by itself, which tilts the average as a change of `traffic` does.

        Exposures may have been `shown` earlier than now.
        """
        calendar = self.context.progress.clock.calendar
        if calendar and self.context.timetable.period > DAY and calendar.count_pulls(count, now):
            self.note_ramp(now)
        if shown is None:
            self.note_hour(count, now)
        elif calendar:
            start = calendar.end_of(calendar.ended, self.context.timetable)
            hours, counts = np.unique((shown[shown >= start].clip(max=now) - start) // HOUR, return_counts=True)
            for hour, pulls in zip(hours.tolist(), counts.tolist(), strict=True):
                self.note_hour(pulls, start + hour * HOUR)

    def note_hour(self, count: int, time: int) -> None:
        """So many pulls came at this time of the running period, or are in a cohort that began then."""
        if count and (calendar := self.context.progress.clock.calendar) and self._heeds_silence(calendar):
            calendar.hours.add((time - calendar.end_of(calendar.ended, self.context.timetable)) // HOUR, count)

    def restart(self, calendar: Calendar, start: int, *, cohorts: bool = False) -> None:
        """Start the periods again. A period that was under way is never whole."""
        progress = self.context.progress
        if self.context.result or not self.context.is_enrolling(start):
            return
        progress.replan()
        self._queue(restarts=True)
        calendar.restart(start, progress.pulls.issued, progress.leases.version, cohorts=cohorts)

    def read_at_the_end(self, now: int) -> None:
        """No more pulls will come. If they make no whole week, and no period was set, their average is read now."""
        context, clock = self.context, self.context.progress.clock
        if not (calendar := clock.calendar) or not self._may_read(calendar):
            return
        if calendar.flaw is Flaw.STRAY:  # Some of them lie outside the dates that the claim would name.
            return
        if clock.parts and not clock.parts.is_complete:  # Some segments alone would pass for everyone.
            return
        end = min(now, context.timetable.deadline)
        if calendar.cohorts is not None and clock.cohorts:
            end = clock.cohorts.latest + clock.cohorts.length
        self._queue(Periods(0, moment_of(calendar.start), moment_of(max(end, calendar.start))))
        calendar.note_last_read()

    def queue_closing(self, calendar: Calendar, count: int, missing: Iterable[int] = ()) -> None:
        """`missing` are the hours that no cohort covers."""
        progress, timetable = self.context.progress, self.context.timetable
        start, end = (calendar.end_of(calendar.ended + more, timetable) for more in (0, count))
        silent = self._weigh_silences(calendar, start, end) if self._heeds_silence(calendar) else []
        gaps = () if calendar.flaw else _gaps(start, {*missing, *silent})
        self._queue(Periods(count, moment_of(start), moment_of(end), count if calendar.flaw else 0, gaps))
        calendar.end_periods(count, progress.pulls.issued, progress.leases.version)

    def next_split(self) -> int:
        """When the clock next matters here. A period with no pulls can wait for a call, unless an answer does."""
        progress, timetable = self.context.progress, self.context.timetable
        calendar, stretch = progress.clock.calendar, progress.clock.stretch
        waits = progress.standing.answered and not self.context.result
        split = stretch.end if stretch and stretch.epochs is None and not stretch.by_cohorts else NEVER
        if calendar:
            end = calendar.end_of(calendar.ended + 1, timetable)
            needed = progress.pulls.issued > calendar.pulls or waits
            return min(split, end if needed and self._periods_ended(calendar, end) > 0 else NEVER)
        return timetable.earliest_answer if waits and not stretch and timetable.earliest_answer else split

    def past_periods(self, shown: Ints) -> Ints:
        """The number of each exposure's period if that has ended. One from well before the first is TOO_EARLY."""
        calendar, timetable = self.context.progress.clock.calendar, self.context.timetable
        if not calendar or self.context.is_closed:
            return np.full(len(shown), RUNNING)
        periods = np.maximum(0, shown - calendar.start) // timetable.period
        periods[periods >= calendar.ended] = RUNNING
        periods[shown < calendar.start - timetable.stragglers] = TOO_EARLY
        return np.where(shown, periods, RUNNING)

    def _may_read(self, calendar: Calendar) -> bool:
        return bool(self.context.timetable.reads) and not calendar.ended and not calendar.last_read

    def _heeds_silence(self, calendar: Calendar) -> bool:
        """Only periods of whole weeks do. The cohorts of a period that the user set are taken as they are."""
        context = self.context
        in_weeks = context.identity.traits.keeps_weeks_whole and not context.timetable.period % WEEK
        return in_weeks and (calendar.cohorts is None or context.settings.period_is_default)

    def _weigh_silences(self, calendar: Calendar, start: int, end: int) -> list[int]:
        """The silent hours of the period that ends. If the pulls stopped within the first week, they are read first."""
        timetable, cohorts = self.context.timetable, self.context.progress.clock.cohorts
        length = cohorts.length if cohorts and calendar.cohorts is not None else 0
        unsure = timetable.stragglers if timetable.lease else 0
        silent, interrupt, stopped = calendar.hours.silences(start, length=length, unsure=unsure)
        if stopped and not calendar.flaw and self._may_read(calendar):
            last = end if unsure else start + stopped * HOUR
            gaps = _gaps(start, (hour for hour in silent if start + hour * HOUR < last))
            self._queue(Periods(0, moment_of(start), moment_of(last), gaps=gaps))
        calendar.hours.begin_week(() if calendar.flaw is Flaw.PAUSE else silent)
        if interrupt:
            calendar.spoil(Flaw.SILENCE)
        return silent

    def _settle_on_weeks(self) -> None:
        """No epoch has folded, so the evidence loses nothing by starting again as that of an average."""
        if self.context.may_get_weeks:
            self.context.progress.standing.settle_on_weeks()
            self.context.refresh()
            self.evidence.start()

    def _queue(self, closes: Periods | None = None, *, restarts: bool = False) -> None:
        """An epoch of no pulls, which only moves the calendar."""
        if not (shares := self.planner.latest_shares).any():
            shares = np.full(len(shares), 1 / len(shares))
        number = self.planner.open(Plan(shares, 0), cohort=True).number
        self.context.ledger.epochs.save_cohort(number, replace(Epoch.empty(shares), closes=closes, restarts=restarts))

    def _has_pulls(self) -> bool:
        return self.context.budget_left != 0 and not self.context.progress.standing.blocked

    def _periods_ended(self, calendar: Calendar, now: int) -> int:
        """Those that the clock has ended, with pulls to be had throughout, and that have no closing yet."""
        if calendar.cohorts is not None or not self._has_pulls():
            return 0
        timetable = self.context.timetable
        return (min(now, timetable.deadline) - calendar.start) // timetable.period - calendar.ended

    def _end_periods(self, calendar: Calendar, count: int, now: int) -> None:
        context, progress, timetable = self.context, self.context.progress, self.context.timetable
        progress.epochs.stop_filling(whole=True)
        end = calendar.end_of(calendar.ended + count, timetable)
        calendar.count_idle(end, timetable.longest_gap)
        until = end + timetable.stragglers
        if timetable.lease and count == 1 and (now < until or context.expiry_is_held(now)):
            for version in range(calendar.version, progress.leases.version + 1):
                if plan := context.ledger.epochs.version(version):
                    epoch = self.planner.open(Plan(plan.shares, MOST_PENDING))
                    progress.epochs.await_stragglers(epoch, calendar.ended, version, until)
        self.queue_closing(calendar, count)


def _gaps(start: int, hours: Iterable[int]) -> tuple[Gap, ...]:
    return tuple(Gap(moment_of(start + run.start * HOUR), moment_of(start + run.stop * HOUR)) for run in runs(hours))
