"""Cohorts that each hold one segment. All those of one time are a single cohort to the calendar.

An answer on some segments alone would pass for one about everyone. So they need a period, and the calendar moves on
only once every segment of a time is there.
"""

from dataclasses import dataclass

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.wording.claims import listed, where
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.calendar import CohortParts
from stoprule.server.machine.epochs.cohort_dates import CohortDates
from stoprule.server.machine.identity import moment_of

MOST_PARTS = 1_000
"""Their codes are part of the progress, which every call writes."""


@dataclass(frozen=True)
class SegmentCohorts:
    context: Context
    dates: CohortDates

    def before(self, time: int | None, code: int, attributes: list[str], shares: Floats, units: int, now: int) -> None:
        """As `CohortDates.before`, for a cohort with this code that names these attributes."""
        context, clock = self.context, self.context.progress.clock
        if context.progress.steering.rollout or not (attributes or clock.parts):
            self.dates.before(time, shares, units, now)
            return
        if time is None or not (context.timetable.period or context.may_get_weeks):
            problem = "a cohort of one segment needs a `time` and an experiment with whole periods, so not `steady`"
            raise InvalidArgumentError("segments", problem)
        if (parts := clock.parts) and time <= parts.time:
            self._check_further(parts, time)
            self.dates.count_units(time, units)
            self.dates.timekeeper.note_hour(units, time)
        else:
            if parts and not parts.is_complete:
                problem = f"the cohorts of {_date(parts.time)} lack that {self._lacking(parts)}"
                raise InvalidArgumentError("time", f"{problem}; send it first, with counts of 0 if it had no traffic")
            self.dates.before(time, shares, units, now)
            parts = clock.begin_parts(time)
        parts.add(code, attributes)

    def after(self, now: int) -> None:
        clock = self.context.progress.clock
        if self.context.progress.steering.rollout or not (parts := clock.parts):
            self.dates.after(now)
        elif not parts.is_complete and not self._lacking(parts):
            opened = self.context.progress.epochs.opened
            self.dates.after(now)
            parts.complete(closes=self.context.progress.epochs.opened > opened)

    def _check_further(self, parts: CohortParts, time: int) -> None:
        if time < parts.time:
            raise InvalidArgumentError("time", f"cohorts come in order, and have reached {_date(parts.time)}")
        if parts.closes:
            problem = "its period has closed, as all the segments of the time before had come; send a new segment first"
            raise InvalidArgumentError("time", problem)
        if len(parts.codes) >= MOST_PARTS:
            raise InvalidArgumentError("segments", f"at most {MOST_PARTS:,} combinations of values may share a time")

    def _lacking(self, parts: CohortParts) -> str:
        """A combination that the time before had, or else a declared value, that has yet to come. It may be empty."""
        settings = self.context.settings
        if awaited := set(parts.before) - set(parts.codes):
            segments = settings.segmentation.segments_of([min(awaited)])
            return listed([where(segment) for segment in segments if segment.attribute in parts.attributes])
        seen = settings.segmentation.segments_of(parts.codes)
        declared = (own for own in settings.segmentation.segments if own.value in settings.segments[own.attribute])
        return next((where(own) for own in declared if own.attribute in parts.attributes and own not in seen), "")


def _date(time: int) -> str:
    return f"{moment_of(time):%Y-%m-%d %H:%M:%S} UTC"
