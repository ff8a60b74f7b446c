"""Saying where an experiment stands."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from stoprule.server.machine.context import Context
from stoprule.server.machine.enrolment.register import Register
from stoprule.server.machine.health.health import Health
from stoprule.server.machine.identity import DAY, moment_of
from stoprule.server.machine.status.figures import Figures
from stoprule.server.machine.status.forecast import Forecaster
from stoprule.server.machine.status.schedule import schedule
from stoprule.wire.types.status import State, Status

_OF_REWARDS = ("observations", "expired", "released", "late", "duplicates", "refused", "clipped", "unexposed")
_OF_UNITS = ("arm_conflicts", "aliases", "alias_conflicts")
_QUIET = 2 * DAY
"""Traffic has stopped if there has been none for so long. A nightly aggregate leaves a day."""


@dataclass(frozen=True)
class Describer:
    context: Context
    figures: Figures
    register: Register
    health: Health
    forecaster: Forecaster

    def status(self, now: int, *, brief: bool) -> Status:
        context, identity, progress = self.context, self.context.identity, self.context.progress
        wait = self.register.reason_to_wait(now)
        warnings = self.health.for_status(now, wait)
        return Status(
            name=identity.name,
            uid=identity.uid,
            settings=identity.settings,
            state=context.state,
            create_time=datetime.fromtimestamp(identity.created / 1e9, UTC),
            result=context.result,
            certified=self._certified(),
            sample_ratio_alarm=bool(progress.warnings.alarms),
            warnings=tuple(warning.text for warning in warnings),
            warning_details=warnings,
            weights=context.weights,
            floors=context.floors,
            caps=context.caps,
            hold_expiry=progress.steering.hold_expiry,
            progress=self._progress(),
            last_activity_time=moment_of(progress.activity.latest) if progress.activity.latest else None,
            traffic_stopped=not wait and self._is_silent(now),
            wait=wait,
            min_duration_end=self._min_duration_end(),
            period_end=self._period_end(now),
            schedule=schedule(context, now),
            measuring=progress.steering.measuring,
            traffic=context.traffic,
            overridden=0 if context.is_closed else progress.steering.overridden,
            pulls=progress.pulls.issued,
            pending=0 if context.is_closed else progress.pulls.pending,
            **self.figures.fields(brief=brief),
            **self._to_come(now, brief=brief),
            **{name: getattr(progress.rewards, name) for name in _OF_REWARDS},
            **{name: getattr(progress.units, name) for name in _OF_UNITS},
        )

    def _progress(self) -> float | None:
        """While faults stand in the way of an answer, the evidence says nothing of how near one is."""
        progress, result = self.context.progress, self.context.result
        if (progress.faults.withheld or self.health.has_mismatch) and not (result and result.complete):
            return None
        return 1.0 if progress.standing.answered else progress.standing.outlook.progress

    def _is_silent(self, now: int) -> bool:
        """While pulls are within their windows, silence is as it should be."""
        context, progress = self.context, self.context.progress
        waits = context.state is not State.RUNNING or (progress.pulls.pending and context.settings.window)
        return not waits and now - (progress.activity.latest or context.identity.created) > _QUIET

    def _certified(self) -> tuple[str, ...]:
        context = self.context
        announced = (context.settings.arms[arm] for arm in context.progress.standing.certified)
        return tuple(dict.fromkeys((*announced, *(context.result.arms if context.result else ()))))

    def _to_come(self, now: int, *, brief: bool) -> dict[str, Any]:
        if self.context.result:
            return {"pulls_left": 0, "pulls_left_low": 0, "pulls_left_high": 0}
        return {"pulls_left": self.context.progress.pulls_left} | ({} if brief else self.forecaster.forecast(now))

    def _period_end(self, now: int) -> datetime | None:
        """When the running period ends, if one is running that can be whole."""
        progress, timetable = self.context.progress, self.context.timetable
        if not (calendar := progress.clock.calendar) or not self.context.is_enrolling(now) or progress.standing.blocked:
            return None
        if calendar.cohorts is not None:
            return moment_of(calendar.end_of(calendar.ended + 1, timetable))
        end = calendar.end_of(max(calendar.ended, (now - calendar.start) // timetable.period) + 1, timetable)
        return moment_of(end) if end <= timetable.deadline else None

    def _min_duration_end(self) -> datetime | None:
        clock, timetable = self.context.progress.clock, self.context.timetable
        if not timetable.stretch:
            waits = timetable.earliest_answer and not self.context.progress.steering.rollout
            return moment_of(timetable.earliest_answer) if waits else None
        if clock.calendar:
            return moment_of(clock.calendar.start + timetable.stretch)
        return moment_of(clock.stretch.end) if clock.stretch else None
