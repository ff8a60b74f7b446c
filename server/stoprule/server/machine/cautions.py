"""Every warning that a status or a certificate carries. docs/monitoring.md lists the codes and their triggers.

A list of experiments does not load the policy's state. So a warning that needs it goes in `fold_warnings`, whose
findings are stored with the progress. Every other warning reads only the settings and the progress.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from stoprule.policies.certificate import FADED, heeds_mismatch
from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import Certificate
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.rewards import Tails
from stoprule.policies.monitoring.covariate_checks import covariate_warnings
from stoprule.policies.monitoring.monitor import Monitor
from stoprule.server.machine.early_rewards import broken_arm_warnings
from stoprule.server.machine.events import Warned
from stoprule.server.machine.schedule import failed_guardrails, pulls_left
from stoprule.server.machine.state import Experiment
from stoprule.server.machine.traffic_checks import counted_faults, overdue_rewards
from stoprule.wire.types.replies import Wait, WaitReason

INFO, WARNING, CRITICAL = Severity.INFO, Severity.WARNING, Severity.CRITICAL

FADED_EVIDENCE = WarningDetail("evidence_faded", CRITICAL, FADED, "Test it again with a `period` before you act on it.")
_ALIKE = 1_000
"""Fewer equal rewards than this are usual where purchases are rare."""
_LATE = "Rewards that came after their pulls had expired"
_ONLY_WHILE_RUNNING = {"slow_policy", "worst_case_doubt", "guardrail_failed"}
"""The findings of a fold that are about the wait for an answer, and so stay off the certificate."""
_TEXT_HAS_NO_REMEDY = {
    "may_never_end",
    "wide_tolerance",
    "zero_weight",
    "awaiting_min_duration",
    "short_budget",
    "worst_case_doubt",
    "evidence_faded",
    "enrolment_ended",
    "backlog_full",
}
"""Programs match on these warnings' texts, which are older than their remedies."""


def status_warnings(experiment: Experiment, wait: Wait | None, now: int) -> tuple[WarningDetail, ...]:
    if experiment.result:
        return _after_result(experiment, experiment.result.certificate)
    found = (*_data_warnings(experiment), *_findings(experiment), *overdue_rewards(experiment, now))
    return (*found, *broken_arm_warnings(experiment), *_running_warnings(experiment), *_waiting(wait))


def certificate_warnings(experiment: Experiment) -> tuple[WarningDetail, ...]:
    """The sample-ratio alarm comes first, where `verify` looks for it."""
    lasting = (found for found in _findings(experiment) if found.code not in _ONLY_WHILE_RUNNING)
    return (*_data_warnings(experiment), *lasting)


def fold_warnings(experiment: Experiment) -> Iterator[WarningDetail]:
    """What the policy and the folded epochs show."""
    for caution in experiment.policy.cautions():
        yield _split("slow_policy", WARNING, caution)
    yield from _worst_case_doubt(experiment)
    monitor = experiment.monitor
    for name, part in ({None: monitor} | monitor.guardrails).items():
        yield from _constant_arm(name, part)
        yield from part.ratio.warnings(name) if part.ratio else ()
    yield from monitor.drift.warnings(monitor.policy.design) if monitor.drift else ()
    yield from covariate_warnings(monitor.covariate_uses())
    if experiment.policy.follows_weights:
        yield from _unsafe_arms(experiment)


def texts(warnings: Iterable[WarningDetail]) -> tuple[str, ...]:
    return tuple(warning.message if warning.code in _TEXT_HAS_NO_REMEDY else warning.text for warning in warnings)


def announce_critical(experiment: Experiment) -> None:
    """Tell of each code once in an experiment's life, the first time that it is critical or that an arm does harm."""
    progress, result = experiment.progress, experiment.result
    found = result.certificate.warning_details if result else (*_data_warnings(experiment), *_findings(experiment))
    for warning in found:
        serious = warning.severity is CRITICAL or warning.code == "guardrail_failed"
        if serious and warning.code not in progress.announced:
            progress.note_announced(warning.code)
            experiment.announce(Warned(experiment.identity.name, warning))


def _findings(experiment: Experiment) -> Iterable[WarningDetail]:
    """An experiment of the first release has none stored before its next fold, so its policy is asked."""
    if experiment.progress.findings is None:
        experiment.progress.note_findings(fold_warnings(experiment))
    return experiment.progress.findings or ()


def _after_result(experiment: Experiment, certificate: Certificate) -> tuple[WarningDetail, ...]:
    """The certificate's warnings, and any about the figures that have been measured since."""
    details = _details(certificate)
    if not experiment.progress.measuring:
        return details
    known = {detail.code for detail in details}
    return (*details, *(found for found in _data_warnings(experiment) if found.code not in known))


def _details(certificate: Certificate) -> tuple[WarningDetail, ...]:
    """A certificate of the first release has only texts, of three kinds."""
    return certificate.warning_details or tuple(
        FADED_EVIDENCE if text == FADED else _late_rewards(text) if text.startswith(_LATE) else _mismatch(text)
        for text in certificate.warnings
    )


def _split(code: str, severity: Severity, text: str) -> WarningDetail:
    """From a text whose last sentence is the remedy."""
    message, _, remedy = text.rpartition(". ")
    return WarningDetail(code, severity, f"{message}.", remedy)


def _mismatch(text: str) -> WarningDetail:
    return _split("sample_ratio_mismatch", CRITICAL, text)


def _late_rewards(text: str) -> WarningDetail:
    return _split("late_rewards", CRITICAL, text)


def _data_warnings(experiment: Experiment) -> Iterator[WarningDetail]:
    """The checks of the data that have failed. This runs after every call, so each check starts with a counter."""
    settings, progress = experiment.settings, experiment.progress
    yield from map(_mismatch, progress.alarms)
    if progress.missed and not all(settings.tracks[name].counts_worst for name in settings.deciding):
        yield _late_rewards(
            f"{_LATE}: {progress.missed:,}. If they happened within their windows, leaving them out biases the answer."
            " Send event times, and allow a grace period."
        )
    yield from counted_faults(experiment)


def _running_warnings(experiment: Experiment) -> Iterator[WarningDetail]:
    settings, progress = experiment.settings, experiment.progress
    if not settings.goal.tolerance and settings.max_pulls is None and not settings.deadline:
        yield WarningDetail(
            "may_never_end",
            INFO,
            "With no tolerance, budget or deadline, this experiment may never end: a tie cannot be resolved.",
            "Cancel it if it runs too long, or create it with a tolerance.",
        )
    for caution in settings.goal.cautions():
        yield WarningDetail("wide_tolerance", WARNING, caution, "Create it with a tolerance no larger than `by`.")
    retired = {settings.arms[arm] for arm in progress.steering.retired}
    for arm, weight in (experiment.weights or {}).items():
        if not weight and arm not in retired and not experiment.floors.get(arm):
            yield WarningDetail(
                "zero_weight",
                WARNING,
                f"The weight of {arm!r} is 0. The claim covers that arm, so an answer may wait until it has traffic.",
                "Give it a weight.",
            )
            break
    if progress.alarms and heeds_mismatch(settings, experiment.identity.policy_version):
        yield WarningDetail(
            "answer_withheld",
            WARNING,
            "Because of the sample-ratio mismatch, this experiment can only end inconclusive.",
            'Cancel it, mend the cause and start again. With `on_mismatch="warn"`, an answer is given all the same.',
        )
    if progress.answered:
        yield WarningDetail(
            "awaiting_min_duration",
            INFO,
            "The evidence is in. The result waits for the minimum duration.",
            "Keep the traffic going.",
        )
    if progress.steering.hold_expiry:
        yield WarningDetail(
            "expiry_held",
            WARNING,
            "Expiry is held, so no epoch with a missing reward is counted.",
            "Lift the hold once rewards have drained.",
        )
    if (left := experiment.budget_left) and (pulls_left(experiment) or 0) > 3 * left and 10 * progress.pulls > left:
        yield WarningDetail(
            "short_budget",
            WARNING,
            f"The {left:,} pulls left in the budget are unlikely to be enough for an answer.",
            "Expect no answer, or start again with a larger budget or tolerance.",
        )


def _waiting(wait: Wait | None) -> Iterator[WarningDetail]:
    if wait and wait.reason is WaitReason.BACKLOG:
        yield WarningDetail("backlog_full", WARNING, wait.message, "Resolve the oldest pulls, and new ones are issued.")
    elif wait and wait.reason is not WaitReason.PAUSED:
        yield WarningDetail("enrolment_ended", INFO, wait.message, "The result comes once every pull is resolved.")


def _worst_case_doubt(experiment: Experiment) -> Iterator[WarningDetail]:
    """Each test sees the missing rewards at their worst. If that moves a mean by half the tolerance, ties never end."""
    goal, reward, monitor = experiment.settings.goal, experiment.settings.reward, experiment.monitor
    missing, counted = int(monitor.missing.sum()), int(monitor.totals.count.sum())
    if not missing or not reward.is_bounded:
        return
    share, tolerance = missing / (missing + counted), goal.tolerance
    if goal.relative:
        tolerance *= float(monitor.totals.count @ monitor.totals.mean) / max(counted, 1)
    if (doubt := share * (reward.high - reward.low)) >= 0.4 * tolerance:
        yield WarningDetail(
            "worst_case_doubt",
            WARNING,
            f"{share:.1%} of rewards are missing and count as the worst value, which leaves each mean in doubt by"
            f" {doubt:.3g}. Against a tolerance of {tolerance:.3g}, a close result may never come.",
            "Report every pull within its window. If no reward means 0, start again with `missing=0`.",
        )


def _unsafe_arms(experiment: Experiment) -> Iterator[WarningDetail]:
    settings, retired = experiment.settings, experiment.progress.steering.retired
    for metric, arms in failed_guardrails(experiment).items():
        if served := [quoted(settings.arms[arm]) for arm in arms if arm not in retired]:
            yield WarningDetail(
                "guardrail_failed",
                WARNING,
                f"Certified to fail the guardrail on {'the main reward' if metric is None else quoted(metric)}, and"
                f" still served: {', '.join(served[:10])}{' and more' * (len(served) > 10)}.",
                "Retire each such arm, at once if it does harm.",
            )


def _constant_arm(metric: str | None, monitor: Monitor) -> Iterator[WarningDetail]:
    design, totals = monitor.policy.design, monitor.totals
    if design.reward.tails is not Tails.UNKNOWN:
        return
    what = "rewards of" if metric is None else f"values of {quoted(metric)} in"
    flat = totals.squares <= 1e-12 * totals.count * totals.mean**2  # A cohort's sums carry rounding.
    for arm in np.flatnonzero(flat & (totals.count >= _ALIKE))[:1].tolist():
        yield WarningDetail(
            "constant_arm",
            WARNING,
            f"All {totals.count[arm]:,} {what} {design.arms[arm]!r} are {totals.mean[arm]:g}."
            " `Continuous` cannot judge an arm until its rewards vary, so an answer may never come.",
            "Check that its rewards arrive. If they do, start again with `Bounded(low, high, clip=True)`.",
        )
