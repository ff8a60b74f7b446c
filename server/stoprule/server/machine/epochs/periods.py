"""Whole periods, counted from the first pull, and the first stretch that a minimum duration waits for.

When a period ends, an epoch of no pulls queues behind all of its epochs, and closes it as it folds. Under local
assignment an epoch for stragglers goes just before that one, for each version of the weights that was in use.
"""

from dataclasses import dataclass

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.epochs import Plan
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.planning import MOST_PENDING, Planner
from stoprule.server.machine.epochs.records import Calendar
from stoprule.server.machine.identity import NEVER

RUNNING, TOO_EARLY = -2, -1


@dataclass(frozen=True)
class Timekeeper:
    context: Context
    planner: Planner

    def start(self, first: int, *, cohorts: bool = False) -> None:
        """The first pull is about to be added, and was served at this time."""
        progress = self.context.progress
        progress.clock.start(self.context.timetable, first, paused=progress.steering.paused, cohorts=cohorts)

    def keep_time(self, now: int) -> None:
        """Split the epochs where the clock says. It comes before anything that adds a pull or cuts a period short."""
        context, progress = self.context, self.context.progress
        if context.is_closed:
            return
        if calendar := progress.clock.calendar:
            # With its first period apart, a long silence takes one closing. Its last may still get stragglers.
            while (ended := self._periods_ended(calendar, now)) > 0:
                self._end_periods(calendar, 1 if progress.pulls.issued > calendar.pulls else max(1, ended - 1), now)
        elif (stretch := progress.clock.stretch) and stretch.epochs is None and now >= stretch.end:
            whole = self._has_pulls() and stretch.end <= context.timetable.deadline
            progress.epochs.stop_filling(whole=whole)
            stretch.close(progress.epochs.opened, cut_short=not whole)

    def queue_closing(self, calendar: Calendar, periods: int) -> None:
        self.planner.open(Plan(self.planner.latest_shares, 0), closes=periods)
        calendar.end_periods(periods, self.context.progress.pulls.issued, self.context.progress.leases.version)

    def next_split(self) -> int:
        """When the clock next matters here. A period with no pulls can wait for a call, unless an answer does."""
        progress, timetable = self.context.progress, self.context.timetable
        waits = progress.standing.answered and not self.context.result
        if calendar := progress.clock.calendar:
            end = calendar.end_of(calendar.ended + 1, timetable)
            needed = progress.pulls.issued > calendar.pulls or waits
            return end if needed and self._periods_ended(calendar, end) > 0 else NEVER
        if stretch := progress.clock.stretch:
            return stretch.end if stretch.epochs is None else NEVER
        return timetable.earliest_answer if waits else NEVER

    def past_periods(self, shown: Ints) -> Ints:
        """The number of each exposure's period if that has ended. One from well before the first is TOO_EARLY."""
        calendar, timetable = self.context.progress.clock.calendar, self.context.timetable
        if not calendar or self.context.is_closed:
            return np.full(len(shown), RUNNING)
        periods = np.maximum(0, shown - calendar.start) // timetable.period
        periods[periods >= calendar.ended] = RUNNING
        periods[shown < calendar.start - timetable.stragglers] = TOO_EARLY
        return np.where(shown, periods, RUNNING)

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
        until = calendar.end_of(calendar.ended + count, timetable) + timetable.stragglers
        if timetable.lease and count == 1 and (now < until or context.expiry_is_held(now)):
            for version in range(calendar.version, progress.leases.version + 1):
                if plan := context.ledger.epochs.version(version):
                    epoch = self.planner.open(Plan(plan.shares, MOST_PENDING))
                    progress.epochs.await_stragglers(epoch, calendar.ended, version, until)
        self.queue_closing(calendar, count)
