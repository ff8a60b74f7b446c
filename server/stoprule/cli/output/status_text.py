"""Statuses and results, for people."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from stoprule.cli.output.arms_table import show_arms, show_rollout
from stoprule.cli.output.messages import print_message
from stoprule.cli.output.printer import Printer
from stoprule.cli.output.segments_table import show_segments
from stoprule.policies.core.results import Result
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.display.units import number
from stoprule.views import answers, health, segments, timing
from stoprule.views.arms import MOST_ROWS, in_order
from stoprule.views.figures import moment, span
from stoprule.views.recommendation import other_warnings, recommend
from stoprule.wire.codecs.status_codec import status_to_proto
from stoprule.wire.types.status import Status


def acknowledge(status: Status, text: str, json: bool, *further: str) -> None:
    """Say what a command changed."""
    if json:
        print_message(status_to_proto(status))
        return
    out = Printer()
    for line in (text, *further):
        out.line(line)
    _show_details(health.warnings(status), out)


def show_status(status: Status, out: Printer, *, everything: bool, by: Sequence[str] = ()) -> None:
    breakdowns = {attribute: segments.slices(status, attribute) for attribute in by}
    out.line(f"{status.name}: {status.state}", "bold")
    advice = recommend(status)
    out.line(advice.headline, "bold")
    out.line(advice.reason)
    out.line(f"{advice.purpose}: {advice.command}")
    _show_details(other_warnings(status, advice), out)
    out.line()
    if status.rollout:
        show_rollout(status, out)
    out.line(f"{answers.question(status.settings)} {answers.headline(status)}.", "bold")
    out.line(f"Result: {answers.ending(status.result)}" if status.result else answers.progress(status))
    for sentence in (*answers.scope(status), *answers.announced(status), *timing.waits(status)):
        out.line(sentence)
    out.line()
    show_arms(status, out, everything=everything)
    names = [arm.arm for arm in in_order(status)[: None if everything else MOST_ROWS]]
    for attribute, slices in breakdowns.items():
        show_segments(slices, attribute, names, out)
    if status.segments and not by:
        out.line(f"--by shows the figures within each value of: {', '.join(status.segments)}.", "dim")
    out.line()
    out.line(f"Data: {', '.join(f'{count:,} {what}' for what, count in health.counts(status).items())}.")
    out.line(f"Sample ratio: {health.sample_ratio(status)}.")
    out.line(f"Settings: {_settings(status)}.", "dim")
    if status.result:
        _show_certificate(status.result, out, everything)


def show_result(result: Result, out: Printer) -> None:
    out.line(f"Result: {answers.ending(result)}", "bold")
    for sentence in answers.grounds(result):
        out.line(sentence)
    _show_warnings(result.certificate.warnings, out)


def _show_details(warnings: list[WarningDetail], out: Printer) -> None:
    for warning in warnings:
        style = {Severity.CRITICAL: "bold red", Severity.INFO: "dim"}.get(warning.severity, "yellow")
        out.line(health.sentence(warning), style)


def _show_warnings(warnings: tuple[str, ...], out: Printer) -> None:
    for warning in warnings:
        out.line(f"Warning: {warning}", "yellow")


def _show_certificate(result: Result, out: Printer, everything: bool) -> None:
    certificate = result.certificate
    out.line()
    out.line(f"Certificate, by version {certificate.policy_version} of the policy {certificate.policy}", "bold")
    for sentence in answers.grounds(result):
        out.line(sentence)
    if tests := certificate.evidence[: None if everything else MOST_ROWS]:
        rows = [(test.null, number(test.statistic), number(test.threshold)) for test in tests]
        out.table(["Tested", "Statistic", "Threshold"], rows, numbers=[1, 2])
    if hidden := len(certificate.evidence) - len(tests):
        out.line(f"{hidden:,} more tests are not shown. --all shows them.", "dim")
    out.line("Assumptions:")
    for assumption in answers.assumptions(result):
        out.line(f"- {assumption}")


def _settings(status: Status) -> str:
    settings = status.settings
    values = {
        "created": status.create_time,
        "policy": settings.policy,
        "delta": settings.delta,
        "weights": status.weights,
        "floors": status.floors or None,
        "caps": status.caps or None,
        "budget": settings.max_pulls and f"{settings.max_pulls:,} pulls",
        "period": settings.period,
        "means": "steady" if settings.steady else None,
        "on mismatch": settings.on_mismatch,
        "after the result": settings.after_result if settings.after_result != "switch" else None,
        "room for": settings.max_arms and f"{settings.max_arms:,} arms",
        "minimum duration": settings.min_duration or None,
        "ends": status.create_time + settings.deadline
        if isinstance(settings.deadline, timedelta)
        else settings.deadline,
        "window": settings.window,
        "grace": settings.grace or None,
        "missing": settings.missing,
        "lease": settings.lease,
        "range": settings.layer,
        "labels": settings.labels or None,
    }
    return "; ".join(f"{name} {_text(value)}" for name, value in values.items() if value is not None)


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        items = [f"{key}={_text(item)}" for key, item in sorted(value.items())]
        return ", ".join(items[:MOST_ROWS]) + " and more" * (len(items) > MOST_ROWS)
    if isinstance(value, datetime):
        return moment(value)
    if isinstance(value, timedelta):
        return span(value)
    return f"{value:g}" if isinstance(value, float) else str(value)
