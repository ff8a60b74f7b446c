"""Ending an experiment. The certificate gains what the policy could not know: how the service was used."""

from collections.abc import Iterator
from dataclasses import replace

from stoprule.policies.certificate import abandon, certify
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.design.metrics import Combine
from stoprule.server.machine.cautions import FADED_EVIDENCE, announce_critical, certificate_warnings, texts
from stoprule.server.machine.periods import time_notes
from stoprule.server.machine.state import Experiment

_MOST_NAMED = 10
_COMBINED: dict[str, str] = {Combine.FIRST: "the first reported", Combine.SUM: "the sum", Combine.MAX: "the greatest"}


def end_with_answer(experiment: Experiment) -> None:
    if verdict := experiment.policy.verdict():
        progress, totals = experiment.progress, experiment.monitor.totals
        result = certify(experiment.policy, verdict, totals, progress.pulls, mismatch=bool(progress.alarms))
        faded = bool(experiment.settings.min_duration) and experiment.policy.has_faded(verdict)
        _finish(experiment, result, (FADED_EVIDENCE,) if faded else ())


def end_without_answer(experiment: Experiment, outcome: Outcome, reason: str) -> None:
    totals = experiment.monitor.totals
    _finish(experiment, abandon(experiment.policy, outcome, reason, totals, experiment.progress.pulls))


def _finish(experiment: Experiment, result: Result, further: tuple[WarningDetail, ...] = ()) -> None:
    warnings = certificate_warnings(experiment) + further
    certificate = replace(
        result.certificate,
        assumptions=(*result.certificate.assumptions, *_notes(experiment)),
        warnings=texts(warnings),
        warning_details=warnings,
    )
    experiment.finish(replace(result, certificate=certificate))
    announce_critical(experiment)


def _notes(experiment: Experiment) -> Iterator[str]:
    settings, progress = experiment.settings, experiment.progress
    if settings.seed is not None:
        yield "No other experiment on the same traffic has the same seed."
    if settings.window:
        clipped = ", clipped to the range" * (settings.combine == Combine.SUM and settings.reward.is_bounded)
        yield (
            f"A reward is {_COMBINED[settings.combine]} of those within {settings.window} of the pull{clipped}."
            " One that did not say when it happened counts if it came before the pull expired."
        )
        if not isinstance(settings.missing, str) or settings.combine != Combine.FIRST:
            yield "Every reward that happened within its window was reported before its pull expired."
    if progress.released:
        yield f"Pulls released: {progress.released:,}. That was independent of both arm and outcome."
    if progress.expired_by_hand:
        worst = settings.missing in (None, "worst")
        taken = (
            "Each counts as the value least favourable to each test" if worst else "No further reward would have come"
        )
        yield f"Pulls expired by hand: {progress.expired_by_hand:,}. {taken}."
    if settings.lease:
        yield "Whether and when a unit's exposure was reported is independent of both arm and outcome."
    if experiment.ledger.epochs.has_cohorts():
        yield "Each reported cohort was randomised with its weights, is closed, and shares no unit with another."
        if experiment.identity.policy_version > 1:  # A running experiment keeps its assumptions.
            yield "Whether and when a cohort was sent did not depend on its rewards."
        if settings.reward.clip:
            yield "Each cohort's values were clipped before they were added up."
    yield from time_notes(experiment)
    if retired := progress.steering.retired:
        names = ", ".join(repr(settings.arms[arm]) for arm in retired[:_MOST_NAMED])
        yield f"The claim also covers the retired arms: {names}{' and more' * (len(retired) > _MOST_NAMED)}."
        if experiment.policy.needs_whole_epochs:
            yield "An epoch that a retirement cut short is left out. That epoch's rewards did not prompt it."
