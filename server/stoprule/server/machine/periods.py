"""Whole periods, counted from the first pull, and the first stretch that a minimum duration waits for.

When a period ends, an epoch of no pulls queues behind all of its epochs, and closes it as it folds. Under local
assignment an epoch for stragglers goes just before that one, for each version of the weights that was in use.
"""

from collections.abc import Iterator
from datetime import datetime

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.epochs import Periods, Plan
from stoprule.server.machine.identity import NEVER, moment_of
from stoprule.server.machine.progress_parts import Calendar, OpenEpoch
from stoprule.server.machine.schedule import MOST_PENDING
from stoprule.server.machine.state import Experiment

RUNNING, TOO_EARLY = -2, -1


def keep_time(experiment: Experiment, now: int) -> None:
    """Split the epochs where the clock says. It comes before anything that adds a pull or cuts a period short."""
    progress, timetable = experiment.progress, experiment.timetable
    if experiment.is_closed:
        return
    if calendar := progress.calendar:
        # With its first period apart, a long silence takes one closing. Its last may still get stragglers.
        while (ended := _periods_ended(experiment, calendar, now)) > 0:
            _end_periods(experiment, calendar, 1 if progress.pulls > calendar.pulls else max(1, ended - 1), now)
    elif (stretch := progress.stretch) and stretch.epochs is None and now >= stretch.end:
        in_time = experiment.budget_left != 0 and not progress.blocked and stretch.end <= timetable.deadline
        progress.end_stretch(cut_short=not in_time)


def start_clock(experiment: Experiment, first: int, *, cohorts: bool = False) -> None:
    """The first pull is about to be added, and was served at this time."""
    if experiment.timetable.period:
        experiment.progress.start_calendar(first - first % 1_000, cohorts=cohorts)  # A date holds microseconds.
    elif experiment.timetable.stretch:
        experiment.progress.start_stretch(first + experiment.timetable.stretch)


def queue_closing(experiment: Experiment, periods: int) -> None:
    experiment.progress.close_with(experiment.add_epoch(Plan(experiment.latest_shares, 0)), periods)


def closed_by(experiment: Experiment, epoch: OpenEpoch) -> Periods | None:
    """The periods that the oldest open epoch closes."""
    if not epoch.closes or not (calendar := experiment.progress.calendar):
        return None
    start, end = (_boundary(experiment, calendar, calendar.closed + count) for count in (0, epoch.closes))
    return Periods(epoch.closes, moment_of(start), moment_of(end))


def may_answer(experiment: Experiment, now: int) -> bool:
    """Whether the minimum duration, if there is one, is behind the folded epochs."""
    progress, timetable = experiment.progress, experiment.timetable
    if calendar := progress.calendar:
        return calendar.closed * timetable.period >= timetable.stretch
    if stretch := progress.stretch:
        return stretch.epochs is not None and progress.folded >= stretch.epochs
    return now >= timetable.earliest_answer


def next_split(experiment: Experiment) -> int:
    """When the clock next matters here. A period with no pulls can wait for the next call, unless an answer does."""
    progress, timetable = experiment.progress, experiment.timetable
    waits = progress.answered and not experiment.result
    if calendar := progress.calendar:
        end = _boundary(experiment, calendar, calendar.ended + 1)
        needed = progress.pulls > calendar.pulls or waits
        return end if needed and _periods_ended(experiment, calendar, end) > 0 else NEVER
    if stretch := progress.stretch:
        return stretch.end if stretch.epochs is None else NEVER
    return timetable.earliest_answer if waits else NEVER


def period_end(experiment: Experiment, now: int) -> datetime | None:
    """When the running period ends, if one is running that can be whole."""
    calendar, timetable = experiment.progress.calendar, experiment.timetable
    if not calendar or not experiment.is_enrolling(now) or experiment.progress.blocked:
        return None
    if calendar.cohorts is not None:
        return moment_of(_boundary(experiment, calendar, calendar.ended + 1))
    end = _boundary(experiment, calendar, max(calendar.ended, (now - calendar.start) // timetable.period) + 1)
    return moment_of(end) if end <= timetable.deadline else None


def min_duration_end(experiment: Experiment) -> datetime | None:
    progress, timetable = experiment.progress, experiment.timetable
    if not timetable.stretch:
        return moment_of(timetable.earliest_answer) if timetable.earliest_answer and not progress.rollout else None
    if progress.calendar:
        return moment_of(progress.calendar.start + timetable.stretch)
    return moment_of(progress.stretch.end) if progress.stretch else None


def past_periods(experiment: Experiment, shown: Ints) -> Ints:
    """The number of each exposure's period if that has ended. One that was shown well before the first is TOO_EARLY."""
    calendar, timetable = experiment.progress.calendar, experiment.timetable
    if not calendar or experiment.is_closed:
        return np.full(len(shown), RUNNING)
    periods = np.maximum(0, shown - calendar.start) // timetable.period
    periods[periods >= calendar.ended] = RUNNING
    periods[shown < calendar.start - timetable.stragglers] = TOO_EARLY
    return np.where(shown, periods, RUNNING)


def time_notes(experiment: Experiment) -> Iterator[str]:
    """What a certificate must say about the traffic that it covers."""
    progress, settings = experiment.progress, experiment.settings
    if progress.stretch and progress.stretch.cut_short:
        yield "The pulls ended before the minimum duration did, so the answer rests on a shorter stretch of traffic."
    if not (calendar := progress.calendar) or not settings.period:
        return
    if calendar.cohorts is not None:
        if calendar.cohorts_a_period:
            step = settings.period / calendar.cohorts_a_period
            yield f"Each cohort holds all the traffic of {step} from its time."
    elif calendar.paused is not None and calendar.paused < _boundary(experiment, calendar, calendar.closed):
        yield (
            f"The experiment was paused within these periods, first at {moment_of(calendar.paused):%Y-%m-%d %H:%M} UTC."
            " The average leaves out the traffic of each pause, and no reward prompted one."
        )
    steering = progress.steering
    if calendar.cohorts is None and (steering.narrowed or 0 < steering.widest_traffic < experiment.traffic):
        yield "The share of the traffic was changed. The average is over the pulls, so days with less of it weigh less."
    if settings.lease:
        wait = settings.lease + settings.grace
        yield f"An exposure counts in the period in which it was shown, which waited {wait} after its end for it."


def _boundary(experiment: Experiment, calendar: Calendar, periods: int) -> int:
    return calendar.start + periods * experiment.timetable.period


def _periods_ended(experiment: Experiment, calendar: Calendar, now: int) -> int:
    """Those that the clock has ended, with pulls to be had throughout, and that have no closing yet."""
    if calendar.cohorts is not None or experiment.budget_left == 0 or experiment.progress.blocked:
        return 0
    return (min(now, experiment.timetable.deadline) - calendar.start) // experiment.timetable.period - calendar.ended


def _end_periods(experiment: Experiment, calendar: Calendar, count: int, now: int) -> None:
    progress, timetable = experiment.progress, experiment.timetable
    progress.stop_filling(whole=True)
    until = _boundary(experiment, calendar, calendar.ended + count) + timetable.stragglers
    if timetable.lease and count == 1 and (now < until or experiment.expiry_is_held(now)):
        for version in range(calendar.version, progress.version + 1):
            if plan := experiment.ledger.epochs.version(version):
                epoch = experiment.add_epoch(Plan(plan.shares, MOST_PENDING))
                progress.await_stragglers(epoch, calendar.ended, version, until)
    queue_closing(experiment, count)
