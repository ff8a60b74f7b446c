"""What `stoprule analyze` prints."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stoprule.cli.output.printer import Printer
from stoprule.cli.output.segments_table import show_segments
from stoprule.policies.core.results import Outcome
from stoprule.policies.display.units import number
from stoprule.views import answers, segments
from stoprule.wire.types.scores import measured
from stoprule.wire.types.status import ArmStatus

if TYPE_CHECKING:  # It is slow to import, and the help lists every command.
    from stoprule.analysis import Analysis

_OUTCOMES = (Outcome.ARM, Outcome.NONE, Outcome.INCONCLUSIVE)
_FIELDS = ("outcome", "arm", "stop", "rule", "warnings", "warning_details", "missing_variances", "variance_removed")


def as_json(analyses: Sequence["Analysis"]) -> dict[str, Any]:
    items = [
        dict(analysis.group)
        | {field: getattr(analysis, field) for field in (*_FIELDS, "totals", "arms", "guardrail")}
        | {"certified": analysis.certified, "complete": analysis.result.complete}
        | {"metrics": {name: _flat(analysis, own.arms) for name, own in analysis.metrics.items()}}
        | ({"segments": analysis.segments} if analysis.segments else {})
        | {"certificate": analysis.certificate}
        for analysis in analyses
    ]
    reading = analyses[0].reading
    return {
        "layout": reading.layout.name.lower(),
        "columns": reading.columns,
        "analyses": items,
        "outcomes": _outcomes(analyses),
    }


def show(analyses: Sequence["Analysis"], out: Printer) -> None:
    reading = analyses[0].reading
    columns = ", ".join(f"{role}={name}" if role != name else role for role, name in reading.columns.items())
    out.line(f"Read {reading.rows:,} rows as {reading.layout}. Columns: {columns}.", "dim")
    if reading.ignored:
        out.line(f"Not used: {', '.join(reading.ignored)}.", "dim")
    out.line()
    if len(analyses) == 1:
        _show_one(analyses[0], out)
    else:
        _show_many(analyses, out)


def _flat(analysis: "Analysis", arms: Sequence[ArmStatus]) -> list[dict[str, Any]]:
    return [
        {
            "arm": arm.arm,
            "count": arm.count,
            "mean": arm.raw_mean,
            "low": -math.inf if not arm.mean or arm.mean.low is None else arm.mean.low,
            "high": math.inf if not arm.mean or arm.mean.high is None else arm.mean.high,
            "lift": arm.lift,
            "standing": arm.standing,
        }
        for arm in sorted(arms, key=lambda arm: analysis.settings.arms.index(arm.arm))
    ]


def _show_one(analysis: "Analysis", out: Printer) -> None:
    stop, pulls = analysis.stop, sum(own.count for own in analysis.totals)
    out.line(answers.question(analysis.settings), "bold")
    when = f", first reached after {stop.pulls:,} of {max(pulls, stop.pulls):,} pulls" if stop else ""
    out.line(
        f"Answer: {answers.outcome(analysis.result)}{when}{f', at {stop.time}' if stop and stop.time else ''}.", "bold"
    )
    for sentence in answers.grounds(analysis.result):
        out.line(sentence)
    for warning in analysis.warnings:
        out.line(f"Warning: {warning}", "yellow")
    out.line()
    for metric in measured(analysis):
        if any(arm.count for arm in metric.arms):
            table = metric.table()
            out.line(f"{table.caption}.")
            out.table(list(table.cells), zip(*table.cells.values(), strict=True), numbers=[1])
            out.line()
    for attribute in analysis.segments:
        show_segments(segments.slices(analysis, attribute), attribute, [arm.arm for arm in analysis.arms], out)
        out.line()
    rows = [(own.arm, f"{own.count:,}", "-" if own.mean is None else number(own.mean, 6)) for own in analysis.totals]
    out.table(["Arm", "Pulls in the log", "Raw mean"], rows, numbers=[1, 2])
    out.line()
    if analysis.variance_removed is not None:
        out.line(f"The covariate removed {max(analysis.variance_removed, 0):.0%} of the rewards' variance.")
    out.line(f"Rule: {analysis.rule}")
    out.line("Assumptions:", "dim")
    for assumption in analysis.certificate.assumptions:
        out.line(f"- {assumption}", "dim")


def _show_many(analyses: Sequence["Analysis"], out: Printer) -> None:
    rows = []
    for analysis in analyses:
        when = [stop.time or "-", f"{stop.pulls:,}"] if (stop := analysis.stop) else ["-", "-"]
        warning = "see below" if analysis.warnings else ""
        rows.append([*analysis.group.values(), answers.outcome(analysis.result), *when, warning])
    groups = [role.capitalize() for role in analyses[0].group]
    out.table([*groups, "Answer", "At", "Pulls", "Warning"], rows, numbers=[len(groups) + 1, len(groups) + 2])
    out.line()
    for analysis in analyses:
        for warning in analysis.warnings:
            out.line(f"Warning for {' / '.join(analysis.group.values())}: {warning}", "yellow")
    for question in dict.fromkeys(answers.question(analysis.settings) for analysis in analyses):
        out.line(f"Question: {question}")
    for rule in dict.fromkeys(analysis.rule for analysis in analyses):
        out.line(f"Rule: {rule}")
    certificate = analyses[0].certificate
    out.line(
        f"Each answer on its own is wrong with probability at most {certificate.delta:g} ({certificate.guarantee})."
    )
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in _outcomes(analyses).items())
    missing = sum(bool(analysis.missing_variances) for analysis in analyses)
    out.line(
        f"{len(analyses):,} analyses: {outcomes}.{f' {missing:,} have missing variances.' if missing else ''}", "bold"
    )


def _outcomes(analyses: Sequence["Analysis"]) -> dict[str, int]:
    counts = Counter(analysis.outcome for analysis in analyses)
    return {outcome.value: counts[outcome] for outcome in _OUTCOMES}
