"""What `stoprule analyze` prints."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from stoprule.cli.csv_logs.analysis import Analysis
from stoprule.cli.csv_logs.table import Table
from stoprule.cli.output.printer import Printer
from stoprule.policies.certificate import arm_counts
from stoprule.policies.core.results import Outcome
from stoprule.policies.replay.metric_means import measures
from stoprule.views import answers
from stoprule.views.figures import number

_OUTCOMES = (Outcome.ARM, Outcome.NONE, Outcome.INCONCLUSIVE)


def as_json(table: Table, analyses: Sequence[Analysis]) -> dict[str, Any]:
    items = [
        analysis.group
        | {
            "outcome": (finding := analysis.finding).result.outcome,
            "arm": finding.result.arm,
            "stop": finding.stop,
            "rule": finding.rule,
            "warnings": finding.result.certificate.warnings,
            "warning_details": finding.warnings,
            "missing_variances": finding.missing_variances,
            "variance_removed": finding.variance_removed,
            "totals": arm_counts(analysis.design, finding.whole.tally),
            "metrics": measures(analysis.design, finding.whole),
            "certificate": finding.result.certificate,
        }
        for analysis in analyses
    ]
    return {
        "layout": table.layout.name.lower(),
        "columns": table.names,
        "analyses": items,
        "outcomes": _outcomes(analyses),
    }


def show(table: Table, analyses: Sequence[Analysis], out: Printer) -> None:
    columns = ", ".join(f"{role}={name}" if role != name else role for role, name in table.names.items())
    out.line(f"Read {len(table.lines):,} rows as {table.layout}. Columns: {columns}.", "dim")
    if table.ignored:
        out.line(f"Not used: {', '.join(table.ignored)}.", "dim")
    out.line()
    if len(analyses) == 1:
        _show_one(analyses[0], out)
    else:
        _show_many(analyses, out)


def _show_one(analysis: Analysis, out: Printer) -> None:
    finding = analysis.finding
    certificate, stop = finding.result.certificate, finding.stop
    out.line(answers.question(analysis.design), "bold")
    when = f", first reached after {stop.pulls:,} of {finding.whole.tally.count.sum():,} pulls" if stop else ""
    out.line(
        f"Answer: {answers.outcome(finding.result)}{when}{f', at {stop.time}' if stop and stop.time else ''}.", "bold"
    )
    for sentence in answers.grounds(finding.result):
        out.line(sentence)
    for warning in finding.warnings:
        out.line(f"Warning: {warning.text}", "yellow")
    out.line()
    counts = arm_counts(analysis.design, finding.whole.tally)
    rows = [(count.arm, f"{count.count:,}", _figure(count.mean)) for count in counts]
    out.table(["Arm", "Pulls in the log", "Raw mean"], rows, numbers=[1, 2])
    out.line()
    for name, arms in measures(analysis.design, finding.whole).items():
        rows = [(each.arm, f"{each.count:,}", _figure(each.mean)) for each in arms]
        ends = [f"{_figure(each.low)} to {_figure(each.high)}" for each in arms]
        headers = [f"Metric {name!r}", "Values", "Mean", f"{100 * (1 - certificate.delta):.10g}% interval"]
        out.table(headers, [(*row, end) for row, end in zip(rows, ends, strict=True)], numbers=[1, 2, 3])
        out.line()
    if finding.variance_removed is not None:
        out.line(f"The covariate removed {max(finding.variance_removed, 0):.0%} of the rewards' variance.")
    out.line(f"Rule: {finding.rule}")
    out.line("Assumptions:", "dim")
    for assumption in certificate.assumptions:
        out.line(f"- {assumption}", "dim")


def _show_many(analyses: Sequence[Analysis], out: Printer) -> None:
    rows = []
    for analysis in analyses:
        finding, stop = analysis.finding, analysis.finding.stop
        when = [stop.time or "-", f"{stop.pulls:,}"] if stop else ["-", "-"]
        rows.append(
            [*analysis.group.values(), answers.outcome(finding.result), *when, "see below" * bool(finding.warnings)]
        )
    groups = [role.capitalize() for role in analyses[0].group]
    out.table([*groups, "Answer", "At", "Pulls", "Warning"], rows, numbers=[len(groups) + 1, len(groups) + 2])
    out.line()
    for analysis in analyses:
        for warning in analysis.finding.warnings:
            out.line(f"Warning for {' / '.join(analysis.group.values())}: {warning.text}", "yellow")
    for question in dict.fromkeys(answers.question(analysis.design) for analysis in analyses):
        out.line(f"Question: {question}")
    for rule in dict.fromkeys(analysis.finding.rule for analysis in analyses):
        out.line(f"Rule: {rule}")
    certificate = analyses[0].finding.result.certificate
    out.line(
        f"Each answer on its own is wrong with probability at most {certificate.delta:g} ({certificate.guarantee})."
    )
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in _outcomes(analyses).items())
    missing = sum(bool(analysis.finding.missing_variances) for analysis in analyses)
    out.line(
        f"{len(analyses):,} analyses: {outcomes}." + f" {missing:,} have missing variances." * bool(missing), "bold"
    )


def _figure(value: float | None) -> str:
    return "-" if value is None else number(value, 6)


def _outcomes(analyses: Sequence[Analysis]) -> dict[str, int]:
    counts = Counter(analysis.finding.result.outcome for analysis in analyses)
    return {outcome.value: counts[outcome] for outcome in _OUTCOMES}
