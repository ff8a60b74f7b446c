"""From a table to a finding for each experiment and metric in it."""

from dataclasses import dataclass, replace

from stoprule.cli.csv_logs.calendars import NO_WHOLE_WEEK, Kind, calendar_of
from stoprule.cli.csv_logs.columns import Layout, metric_side
from stoprule.cli.csv_logs.log_arms import design_of, plain
from stoprule.cli.csv_logs.log_options import Options
from stoprule.cli.csv_logs.moments import Moments, moments_of
from stoprule.cli.csv_logs.numbers import decimal_mark
from stoprule.cli.csv_logs.period_rows import cohorts_of
from stoprule.cli.csv_logs.table import Table
from stoprule.cli.csv_logs.user_rows import pulls_of
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.replay.cohort_log import replay_cohorts
from stoprule.policies.replay.findings import Finding, Pulls
from stoprule.policies.replay.judgement import annotated
from stoprule.policies.replay.pull_log import replay_pulls
from stoprule.policies.replay.snapshot_log import judge_snapshots

GROUPS = ("experiment", "metric")
_LATER_EVENTS = WarningDetail(
    "later_events",
    Severity.INFO,
    "Units' later events count at their first time, so the answer could not have been known as early.",
    "Do not plan the next experiment by that time.",
)


@dataclass(frozen=True)
class Analysis:
    group: dict[str, str]
    """Its experiment and metric, as far as the file has such columns."""
    design: Design
    finding: Finding


def analyze_table(table: Table, options: Options) -> list[Analysis]:
    _check_flags(table, options)
    if options.combine is None and options.missing == 0 and not options.reward.is_binary and "unit" in table.cells:
        options = replace(options, combine="sum")
    numeric = table.cells.keys() - {"arm", "time", "unit", *GROUPS}
    whole = {"count", "count_c", "count_t"} | ({"sum"} if options.reward.is_binary else set())
    whole |= {"sum" + metric_side(name) for name, own in options.metrics.items() if own.reward.is_binary}
    mark = decimal_mark(table, numeric, whole, options.decimal)
    roles = [role for role in GROUPS if role in table.cells]
    if not roles:
        return [_analyze({}, table, mark, options)]
    groups: dict[tuple[str, ...], list[int]] = {}
    for row, names in enumerate(zip(*map(table.require, roles), strict=True)):
        groups.setdefault(tuple(map(plain, names)), []).append(row)
    analyses = []
    for rows in groups.values():
        group = {role: table.cells[role][rows[0]] for role in roles}
        try:
            analyses.append(_analyze(group, table.only(rows), mark, options))
        except InvalidArgumentError as error:
            where = ", ".join(f"{role} {name!r}" for role, name in group.items())
            raise InvalidArgumentError(error.field, f"{error.problem} (in {where})") from None
    return analyses


def _analyze(group: dict[str, str], table: Table, mark: str, options: Options) -> Analysis:
    design, arms = design_of(table, options)
    moments = moments_of(table, options.time_format) if "time" in table.cells else None
    warnings: list[WarningDetail] = []
    if table.layout is Layout.USERS:
        pulls, warnings = pulls_of(table, arms, moments, mark, options)
        moments = _of_pulls(moments, pulls)
        design, calendar, assumptions = calendar_of(table, moments, design, options, "users")
        finding = replay_pulls(design, pulls, options.seed, calendar)
        if finding.stop and options.combine in ("sum", "max"):
            warnings.append(_LATER_EVENTS)
    else:
        cohorts, snapshots = cohorts_of(table, design, arms, moments, mark, options)
        kind: Kind = "snapshots" if snapshots else "cohorts"
        design, calendar, assumptions = calendar_of(table, moments, design, options, kind)
        if snapshots:
            finding = judge_snapshots(design, cohorts, calendar)
        else:
            finding = replay_cohorts(design, cohorts, options.seed, calendar)
        if design.reward.clip or any(own.reward.clip for own in design.metrics.values()):
            assumptions += ("Each user's values were clipped before they were added up.",)
    if calendar and calendar.so_far and not calendar.ends:
        warnings.append(NO_WHOLE_WEEK)
    result = annotated(finding.result, assumptions=assumptions, warnings=warnings)
    return Analysis(group, design, replace(finding, result=result))


def _of_pulls(moments: Moments | None, pulls: Pulls) -> Moments | None:
    """Up to the last assignment. Later events of enrolled units do not make a period whole."""
    if moments is None or pulls.moments is None:
        return moments
    last = int(pulls.moments.max()) + 1
    return replace(moments, names=moments.names[:last], values=moments.values[:last])


def _check_flags(table: Table, options: Options) -> None:
    """Refuse a flag that this file gives no meaning."""
    users, timed = table.layout is Layout.USERS, "time" in table.cells
    for flag, unusable, needs in (
        ("--in-order", options.in_order and (timed or not users), "a row per user and no time column"),
        ("--combine", options.combine and "unit" not in table.cells, "a unit column (--column unit=NAME)"),
        ("--conflicts", options.conflicts and "unit" not in table.cells, "a unit column (--column unit=NAME)"),
        ("--period", options.period and not timed, "a time column (--column time=NAME)"),
        ("--missing", options.missing is not None and not users, "a row per user"),
        ("--cumulative", options.cumulative is not None and users, "a row per period and arm"),
        ("--closed-cohorts", options.closed_cohorts and users, "a row per period and arm"),
        ("--time-format", options.time_format and not timed, "a time column (--column time=NAME)"),
    ):
        if unusable:
            raise InvalidArgumentError(flag, f"needs a file with {needs}")
