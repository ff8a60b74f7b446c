"""When the answer may come, and what it may be: the policy's prospects, set against the traffic and the timetable.

It is worked out when a full status is read, and as of the latest activity, so other calls pay nothing for it.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.readings import NO_ARM, Prospects
from stoprule.server.machine.early_rewards import early_tally
from stoprule.server.machine.identity import NEVER, moment_of
from stoprule.server.machine.inputs import DAY
from stoprule.server.machine.progress_parts import Pace
from stoprule.server.machine.schedule import REHEARSING, situation_of
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.status import Prognosis

PERCENTILES = (10, 50, 90)
_SHORTEST_STALL = 60 * 10**9
_FARTHEST = 100 * 365 * DAY
_MOST_PULLS = 1e18
_FARTHEST_EXTRAPOLATION = 1_000
"""A burst of a few seconds says nothing of the traffic in a week."""


def expectations(experiment: Experiment, now: int) -> dict[str, Any]:
    """The status's fields about what is to come. There are none before the policy can tell."""
    progress = experiment.progress
    if not (prospects := _prospects(experiment)):
        return {}
    rate = _rate(experiment, now)
    needed, room = _needed(experiment, prospects.pulls, rate), _room(experiment, rate)
    answered = (np.isfinite(needed) & (needed <= room)) | progress.answered
    needed = np.percentile(np.minimum(needed, room), PERCENTILES, method="nearest")
    # Pulls go on being issued while the last ones that are needed wait out their window.
    wait = experiment.timetable.patience if experiment.timetable.window else 0
    low, middle, high = (
        round(pulls) if pulls < _MOST_PULLS else None
        for pulls in np.clip(needed + (rate or 0) * wait, 0, room).tolist()
    )
    ends = (_last_issue(experiment, pulls, rate, now) + wait for pulls in needed.tolist())
    early, likely, late = (
        moment_of(int(max(end, progress.last_activity))) if end < now + _FARTHEST else None for end in ends
    )
    arms, counts = np.unique(prospects.answers[answered], return_counts=True)
    chances = dict(zip(arms.tolist(), (counts / len(answered)).tolist(), strict=True))
    forecast = Prognosis(
        early_time=early,
        likely_time=likely,
        late_time=late,
        pulls_per_day=rate and rate * DAY,
        none_chance=chances.pop(NO_ARM, 0.0),
        arm_chances={experiment.settings.arms[arm]: chance for arm, chance in chances.items()},
        inconclusive_chance=float(np.mean(~answered)),
    )
    return {"pulls_left_low": low, "pulls_left": middle, "pulls_left_high": high, "forecast": forecast}


def _prospects(experiment: Experiment) -> Prospects | None:
    """In pulls beyond those issued, so negative where open epochs already hold enough."""
    progress = experiment.progress
    drawn = sum(epoch.drawn for epoch in progress.open)
    if progress.answered and (verdict := experiment.policy.verdict()):
        return Prospects(np.array([-float(drawn)]), np.array([NO_ARM if verdict.arm is None else verdict.arm]))
    key = progress.lessons, repr(progress.steering), progress.early and (progress.last_activity, repr(progress.early))
    if experiment.rehearsed[0] != key:
        situation = replace(situation_of(experiment, experiment.rng(REHEARSING)), early=early_tally(experiment))
        experiment.rehearsed = key, experiment.policy.prospects(situation)
    prospects = experiment.rehearsed[1]
    return prospects and Prospects(prospects.pulls - drawn, prospects.answers)


def _rate(experiment: Experiment, now: int) -> float | None:
    """The recent pulls a nanosecond. There is none once the traffic has been silent for as long as it was measured."""
    progress = experiment.progress
    if not (pace := progress.pace) or progress.steering.paused:
        return None
    if (calendar := progress.calendar) and calendar.cohorts is not None:
        return progress.pulls / covered if (covered := _reached(experiment, pace) - calendar.start) else None
    (since, pulls), timetable = pace.marks[0], experiment.timetable
    span, longest_wait = pace.latest - since, max(timetable.window, timetable.period, timetable.stretch)
    stalled = now - pace.latest > max(span, _SHORTEST_STALL) and experiment.is_enrolling(now)
    if stalled or span * _FARTHEST_EXTRAPOLATION <= longest_wait:
        return None
    return (progress.pulls - pulls) / span or None


def _reached(experiment: Experiment, pace: Pace) -> int:
    """The time that the traffic has come to. Cohorts go by their own dates, since they may all be loaded at once."""
    if not (calendar := experiment.progress.calendar) or calendar.cohorts is None:
        return pace.latest
    return calendar.start + calendar.cohorts * (
        calendar.cohorts_a_period and experiment.timetable.period // calendar.cohorts_a_period
    )


def _needed(experiment: Experiment, pulls: Floats, rate: float | None) -> Floats:
    """The same, but up to the end of the minimum duration, and then of a period."""
    progress, timetable = experiment.progress, experiment.timetable
    if not rate or not progress.pace:
        return pulls
    ends = pulls / rate
    if calendar := progress.calendar:
        begun = _reached(experiment, progress.pace) - calendar.start
        periods = np.ceil(np.maximum(begun + ends, timetable.stretch) / timetable.period)
        return np.asarray(rate * (np.maximum(periods, calendar.closed + 1) * timetable.period - begun))
    earliest = progress.stretch.end if progress.stretch else timetable.earliest_answer
    return np.maximum(pulls, rate * (earliest - progress.pace.latest))


def _room(experiment: Experiment, rate: float | None) -> float:
    """The pulls that the budget and the deadline leave."""
    pace, deadline, left = experiment.progress.pace, experiment.timetable.deadline, experiment.budget_left
    in_time = max(0, rate * (deadline - pace.latest)) if rate and pace and deadline != NEVER else math.inf
    return min(in_time, math.inf if left is None else left)


def _last_issue(experiment: Experiment, pulls: float, rate: float | None, now: int) -> float:
    """When the last pull that is needed is issued, or infinity if nobody can say."""
    pace = experiment.progress.pace
    if not pace or experiment.progress.steering.hold_expiry:
        return math.inf
    if rate:
        return _reached(experiment, pace) + pulls / rate
    return math.inf if experiment.is_enrolling(now) else pace.latest
