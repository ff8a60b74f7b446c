"""From a table to a finding for each experiment and metric in it."""

from dataclasses import dataclass, replace

from stoprule.cli.csv_logs.columns import Layout
from stoprule.cli.csv_logs.log_arms import design_of, plain
from stoprule.cli.csv_logs.log_options import Options
from stoprule.cli.csv_logs.numbers import decimal_mark
from stoprule.cli.csv_logs.period_rows import periods_of
from stoprule.cli.csv_logs.table import Table
from stoprule.cli.csv_logs.user_rows import pulls_of
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import Design
from stoprule.policies.replay.cohort_log import replay_cohorts
from stoprule.policies.replay.findings import Finding
from stoprule.policies.replay.pull_log import replay_pulls
from stoprule.policies.replay.snapshot_log import judge_snapshots

GROUPS = ("experiment", "metric")
_LATER_EVENTS = "Units' later events count at their first time, so the answer could not have been known as early."


@dataclass(frozen=True)
class Analysis:
    group: dict[str, str]
    """Its experiment and metric, as far as the file has such columns."""
    design: Design
    finding: Finding


def analyze_table(table: Table, options: Options) -> list[Analysis]:
    _check_flags(table, options)
    numeric = table.cells.keys() - {"arm", "time", "unit", *GROUPS}
    whole = {"count", "count_c", "count_t"} | ({"sum"} if options.reward.is_binary else set())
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
    if table.layout is not Layout.USERS:
        periods, snapshots = periods_of(table, design, arms, mark, options)
        finding = judge_snapshots(design, periods) if snapshots else replay_cohorts(design, periods, options.seed)
        return Analysis(group, design, finding)
    finding = replay_pulls(design, pulls_of(table, arms, mark, options), options.seed)
    if finding.stop and options.combine in ("sum", "max"):
        finding = replace(finding, warnings=(*finding.warnings, _LATER_EVENTS))
    return Analysis(group, design, finding)


def _check_flags(table: Table, options: Options) -> None:
    """Refuse a flag that this file gives no meaning."""
    users, timed = table.layout is Layout.USERS, "time" in table.cells
    for flag, unusable, needs in (
        ("--in-order", options.in_order and (timed or not users), "a row per user and no time column"),
        ("--combine", options.combine and "unit" not in table.cells, "a unit column (--column unit=NAME)"),
        ("--missing", options.missing is not None and not users, "a row per user"),
        ("--cumulative", options.cumulative is not None and users, "a row per period and arm"),
        ("--closed-cohorts", options.closed_cohorts and users, "a row per period and arm"),
        ("--time-format", options.time_format and not timed, "a time column (--column time=NAME)"),
    ):
        if unusable:
            raise InvalidArgumentError(flag, f"needs a file with {needs}")
