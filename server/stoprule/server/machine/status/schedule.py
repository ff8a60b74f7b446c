"""Which kind of answer is coming, when at the earliest, and how to get the other."""

from datetime import datetime

from stoprule.policies.design.design import WEEK_BY_DEFAULT
from stoprule.server.machine.context import Context
from stoprule.server.machine.identity import moment_of
from stoprule.views.figures import moment
from stoprule.wire.types.status import AnswerKind, Schedule

_TO_GET_STEADY = "For an answer at any moment, which assumes steady means, create it with `steady=True`."
_WEEKS = "comes at the end of a whole week, and is about the average over its weeks"
_STEADY = "may come at any moment, and assumes that the means are steady"


def schedule(context: Context, now: int) -> Schedule | None:
    if context.result:
        return None
    settings, earliest = context.settings, _earliest(context, now)
    if context.may_get_weeks:
        description = (
            f"If the first pull has a unit, or the first cohort a time, the answer {_WEEKS}. Otherwise it {_STEADY}."
            " To choose, create it with `period` or `steady=True`."
        )
        return Schedule(AnswerKind.UNSETTLED, description, WEEK_BY_DEFAULT)
    if not settings.period:
        can_choose = context.identity.traits.scope.period
        other = " For an answer about whole weeks, create it with a `period` of 7 days." if can_choose else ""
        return Schedule(AnswerKind.STEADY, f"The answer {_STEADY}.{other}", None, earliest)
    if settings.period_is_default:
        kind = f"The experiment is on people, so its answer {_WEEKS}."
    else:
        kind = "The answer comes at the end of a whole period, and is about the average over its periods."
    when = f" The next look is at {moment(earliest)}." if earliest else ""
    if (calendar := context.progress.clock.calendar) and now < calendar.reads_until:
        when += " Only in its first ten minutes may it end sooner, with an answer about those minutes."
    return Schedule(AnswerKind.PERIODS, f"{kind}{when} {_TO_GET_STEADY}", settings.period, earliest)


def _earliest(context: Context, now: int) -> datetime | None:
    """With the wait for the last rewards. None before the first pull, and if an answer may come now."""
    clock, timetable = context.progress.clock, context.timetable
    if not (calendar := clock.calendar):
        first = pace.first if (pace := context.progress.activity.pace) and timetable.window else 0
        end = max(clock.stretch.end if clock.stretch else timetable.earliest_answer, first)
        wait = timetable.patience if end and context.progress.pulls.pending else 0
        return moment_of(end + wait) if end + wait > now else None
    periods = max(calendar.counted + 1, calendar.periods_needed(timetable))
    if calendar.flaw and periods == calendar.ended + 1:
        periods += 1
    wait = 0 if calendar.cohorts is not None else timetable.patience + (timetable.stragglers if timetable.lease else 0)
    if calendar.cohorts is None and not context.progress.pulls.pending:
        periods = max(periods, (now - calendar.start) // timetable.period + 1)
    end = calendar.end_of(periods, timetable)
    return moment_of((min(end, timetable.deadline) if timetable.reads else end) + wait)
