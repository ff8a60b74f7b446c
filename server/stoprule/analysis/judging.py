"""From the table of one experiment and metric to its finding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import narwhals as nw

from stoprule.analysis import probabilities
from stoprule.analysis.arms import design_of
from stoprule.analysis.calendars import NO_WHOLE_WEEK, Kind, calendar_of, dates_of, periods_since
from stoprule.analysis.columns import Layout
from stoprule.analysis.options import Options
from stoprule.analysis.period_rows import periods_of
from stoprule.analysis.segments import code_of
from stoprule.analysis.sums import sorted_pulls, sums_of
from stoprule.analysis.table import Table
from stoprule.analysis.user_rows import Units, units_of
from stoprule.policies.core.epochs import Periods
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.results import Outcome
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.replay.cohort_log import Order, replay_cohorts, under_the_weights
from stoprule.policies.replay.findings import Finding
from stoprule.policies.replay.judgement import annotated
from stoprule.policies.replay.logs import Calendar, Cohort
from stoprule.policies.replay.pull_log import replay_shuffled
from stoprule.policies.replay.snapshot_log import judge_snapshots
from stoprule.policies.replay.split_checks import is_sorted
from stoprule.policies.wording.claims import claim

_FIRST_MINUTES = 10 * 60e6
"""In so many microseconds after its first pull, a server reads the average after every epoch."""
_LATER_EVENTS = WarningDetail(
    "later_events",
    Severity.INFO,
    "Units' later events count at their first time, so the answer could not have been known as early.",
    "Do not plan the next experiment by that time.",
)
_SORTED = WarningDetail(
    "sorted_rows",
    Severity.WARNING,
    "The rows run in order of arm or of outcome, which is no order of assignment.",
    "Export each user's time of assignment.",
)


@dataclass(frozen=True)
class Judged:
    design: Design
    finding: Finding
    fetched_for: str | None = None
    """What needed a row for each unit, if sums did not suffice."""

    def noting(self, *assumptions: str, warnings: tuple[WarningDetail, ...] = ()) -> "Judged":
        result = annotated(self.finding.result, assumptions=assumptions, warnings=warnings)
        return replace(self, finding=replace(self.finding, result=result))

    def steady_over(self, dates: Periods) -> "Judged":
        """With no period, an answer says which traffic it rests on, and that it assumes steady means."""
        design, result = self.design, self.finding.result
        if design.period or result.outcome is Outcome.INCONCLUSIVE or not (parts := result.certificate.claim_parts):
            return self
        parts = replace(parts, steady=True, start_time=dates.start, end_time=dates.end)
        words = claim(design, [design.arms.index(arm) for arm in result.arms], parts)
        result = replace(result, certificate=replace(result.certificate, claim=words, claim_parts=parts))
        return replace(self, finding=replace(self.finding, result=result))


def judge(table: Table, options: Options) -> Judged:
    design, arm = design_of(table, options)
    if table.layout is not Layout.USERS:
        return _judge_periods(table, design, arm, options)
    options.progress("Giving each unit one row")
    units = units_of(table, arm, options, code_of(table, design) if design.segments else None)
    judged = _judge_units(table, design, units, options)
    later = (_LATER_EVENTS,) if judged.finding.stop and units.combines else ()
    return judged.noting(warnings=(*units.warnings, *later))


def _judge_periods(table: Table, design: Design, arm: nw.Expr, options: Options) -> Judged:
    periods = periods_of(table, design, arm, options)
    kind: Kind = "snapshots" if periods.are_snapshots else "cohorts"
    design, calendar, assumptions = calendar_of(table, periods.times, periods.design, options, kind)
    if periods.are_snapshots:
        finding = judge_snapshots(design, periods.cohorts, calendar)
    else:
        finding = replay_cohorts(design, periods.cohorts, options.seed, calendar)
    if design.reward.clip or any(own.reward.clip for own in design.metrics.values()):
        assumptions += ("Each user's values were clipped before they were added up.",)
    if periods.attributes:
        names = " and ".join(map(repr, periods.attributes))
        assumptions += (f"The rows for each value of {names} hold other users, and are added up.",)
    judged = Judged(design, finding).noting(*assumptions, warnings=_of_calendar(calendar))
    if periods.times and not periods.are_snapshots:
        return judged.steady_over(dates_of(table, periods.times, options, kind))
    return judged


def _judge_units(table: Table, design: Design, units: Units, options: Options) -> Judged:
    """In their order of assignment. Where that is unknown or not believable, they are shuffled."""
    timed, adaptive = table.has("time"), table.has("probability")
    if not (timed or adaptive or options.in_order):
        return _shuffled(table, design, units, options)
    options.progress("Summing the units of each time")
    first = table.check(units.rows, [], first=nw.col("time").min())["first"] if timed else 0
    cohorts, times = sums_of(table, units, design, periods_since(table, first, options) if timed else None)
    order = Order.SERVED if table.has("state") else Order.EPOCHS if table.has("epoch") else Order.TIMES
    starved = any(own.shares[own.count > 0].min() < design.least_share for own in cohorts if own.shares is not None)
    is_dated = timed and (design.period or not starved)
    design, calendar, assumptions = calendar_of(table, times if is_dated else None, design, options, "users")
    warnings = _of_calendar(calendar)
    if not adaptive and _is_no_order(design, cohorts, timed=timed):
        if calendar and not calendar.so_far:
            raise InvalidArgumentError("--period", "needs times of assignment, and these run in order of outcome")
        dates = Calendar({0: calendar.so_far(len(cohorts) - 1)}) if calendar and calendar.so_far else None
        return _shuffled(table, design, units, options, dates).noting(*assumptions, warnings=(_SORTED,))
    if order is Order.SERVED and calendar and calendar.so_far and times.lasts.max() - first <= _FIRST_MINUTES:
        calendar = Calendar({rank: calendar.so_far(rank) for rank in range(len(cohorts))})
    if len(cohorts) == 1 and not adaptive and not design.reward.is_binary:
        judged = _shuffled(table, design, units, options, calendar)
    else:
        options.progress("Weighing the evidence")
        finding = replay_cohorts(design, cohorts, options.seed, calendar, order)
        judged = Judged(design, finding, "The covariate" if cohorts[0].pulls else None)
        judged = judged.steady_over(dates_of(table, times, options, "users") if timed else Periods(0))
    assumptions += (probabilities.ASSUMPTION,) if adaptive else ()
    return judged.noting(*assumptions, warnings=warnings)


def _is_no_order(design: Design, cohorts: Sequence[Cohort], *, timed: bool) -> bool:
    """Times that part the arms are believed, as a shuffle would pass off their differences as the arms'."""
    if is_sorted(cohorts, by_arm=True) or under_the_weights(design, cohorts, Order.TIMES) < len(cohorts):
        return not timed
    return is_sorted(cohorts, by_arm=False)


def _shuffled(table: Table, design: Design, units: Units, options: Options, calendar: Calendar | None = None) -> Judged:
    options.progress("Shuffling the units")
    return Judged(design, replay_shuffled(design, sorted_pulls(table, units), options.seed, calendar), "The shuffle")


def _of_calendar(calendar: Calendar | None) -> tuple[WarningDetail, ...]:
    return (NO_WHOLE_WEEK,) if calendar and calendar.so_far and not calendar.ends else ()
