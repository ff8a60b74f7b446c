"""When the answer may come, and what it may be: the policy's prospects, set against the traffic and the timetable.

It is worked out when a full status is read, and as of the latest activity, so other calls pay nothing for it.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.readings import NO_ARM, Prospects
from stoprule.server.machine.context import FORECASTING, Context
from stoprule.server.machine.enrolment.records import Pace
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.identity import DAY, NEVER, moment_of
from stoprule.wire.types.status import Prognosis

PERCENTILES = (10, 50, 90)
_SHORTEST_STALL = 60 * 10**9
_FARTHEST = 100 * 365 * DAY
_MOST_PULLS = 1e18
_FARTHEST_EXTRAPOLATION = 1_000
"""A burst of a few seconds says nothing of the traffic in a week."""


@dataclass
class Forecaster:
    context: Context
    evidence: Evidence
    planner: Planner
    _latest: tuple[object, Prospects | None] = field(default=(None, None), init=False)
    """What the latest prospects were made from, and those prospects."""

    def forecast(self, now: int) -> dict[str, Any]:
        """The status's fields about what is to come. There are none before the policy can tell."""
        if not (prospects := self._prospects()):
            return {}
        progress, timetable, rate = self.context.progress, self.context.timetable, self._rate(now)
        needed, room = self._needed(prospects.pulls, rate), self._room(rate)
        answered = (np.isfinite(needed) & (needed <= room)) | progress.standing.answered
        needed = np.percentile(np.minimum(needed, room), PERCENTILES, method="nearest")
        # Pulls go on being issued while the last ones that are needed wait out their window.
        wait = timetable.patience if timetable.window else 0
        issued = np.clip(needed + (rate or 0) * wait, 0, room).tolist()
        low, middle, high = (round(pulls) if pulls < _MOST_PULLS else None for pulls in issued)
        ends = (self._last_issue(pulls, rate, now) + wait for pulls in needed.tolist())
        early, likely, late = (
            moment_of(int(max(end, progress.activity.latest))) if end < now + _FARTHEST else None for end in ends
        )
        arms, counts = np.unique(prospects.answers[answered], return_counts=True)
        chances = dict(zip(arms.tolist(), (counts / len(answered)).tolist(), strict=True))
        forecast = Prognosis(
            early_time=early,
            likely_time=likely,
            late_time=late,
            pulls_per_day=rate and rate * DAY,
            none_chance=chances.pop(NO_ARM, 0.0),
            arm_chances={self.context.settings.arms[arm]: chance for arm, chance in chances.items()},
            inconclusive_chance=float(np.mean(~answered)),
        )
        return {"pulls_left_low": low, "pulls_left": middle, "pulls_left_high": high, "forecast": forecast}

    def _prospects(self) -> Prospects | None:
        """In pulls beyond those issued, so negative where open epochs already hold enough."""
        progress, policy, drawn = self.context.progress, self.evidence.policy, self.context.progress.epochs.drawn
        if progress.faults.withheld:
            return None
        if progress.standing.answered and (verdict := policy.verdict()):
            return Prospects(np.array([-float(drawn)]), np.array([NO_ARM if verdict.arm is None else verdict.arm]))
        early = progress.rewards.early
        key = progress.standing.saves, repr(progress.steering), early and (progress.activity.latest, repr(early))
        if self._latest[0] != key:
            situation = self.planner.situation(self.context.rng(FORECASTING))
            self._latest = key, policy.prospects(replace(situation, early=self.planner.early_tally()))
        prospects = self._latest[1]
        return prospects and Prospects(prospects.pulls - drawn, prospects.answers)

    def _rate(self, now: int) -> float | None:
        """The recent pulls a nanosecond. There is none once the traffic has been silent as long as it was measured."""
        progress, timetable = self.context.progress, self.context.timetable
        if not (pace := progress.activity.pace) or progress.steering.paused:
            return None
        if (calendar := progress.clock.calendar) and calendar.cohorts is not None:
            first = progress.clock.dates.first if progress.clock.dates else calendar.start
            return progress.pulls.issued / covered if (covered := self._reached(pace) - first) > 0 else None
        since, pulls = pace.marks[0]
        span, longest_wait = pace.latest - since, max(timetable.window, timetable.period, timetable.stretch)
        stalled = now - pace.latest > max(span, _SHORTEST_STALL) and self.context.is_enrolling(now)
        if stalled or span * _FARTHEST_EXTRAPOLATION <= longest_wait:
            return None
        return (progress.pulls.issued - pulls) / span or None

    def _reached(self, pace: Pace) -> int:
        """The time that the traffic has come to. Cohorts go by their own dates, as they may all be loaded at once."""
        if not (calendar := self.context.progress.clock.calendar) or calendar.cohorts is None:
            return pace.latest
        if times := self.context.progress.clock.cohorts:
            return times.latest + times.length
        length = calendar.cohorts_a_period and self.context.timetable.period // calendar.cohorts_a_period
        return calendar.start + calendar.cohorts * length

    def _needed(self, pulls: Floats, rate: float | None) -> Floats:
        """The same, but up to the end of the minimum duration, and then of a period."""
        clock, timetable = self.context.progress.clock, self.context.timetable
        if not rate or not (pace := self.context.progress.activity.pace):
            return pulls
        if calendar := clock.calendar:
            begun = self._reached(pace) - calendar.start
            periods = np.maximum(np.ceil((begun + pulls / rate) / timetable.period), calendar.periods_needed(timetable))
            return np.asarray(rate * (np.maximum(periods, calendar.counted + 1) * timetable.period - begun))
        earliest = clock.stretch.end if clock.stretch else timetable.earliest_answer
        return np.maximum(pulls, rate * (earliest - pace.latest))

    def _room(self, rate: float | None) -> float:
        """The pulls that the budget and the deadline leave."""
        pace, deadline = self.context.progress.activity.pace, self.context.timetable.deadline
        in_time = max(0, rate * (deadline - pace.latest)) if rate and pace and deadline != NEVER else math.inf
        return min(in_time, math.inf if (left := self.context.budget_left) is None else left)

    def _last_issue(self, pulls: float, rate: float | None, now: int) -> float:
        """When the last pull that is needed is issued, or infinity if nobody can say."""
        if not (pace := self.context.progress.activity.pace) or self.context.progress.steering.hold_expiry:
            return math.inf
        if rate:
            return self._reached(pace) + pulls / rate
        return math.inf if self.context.is_enrolling(now) else pace.latest
