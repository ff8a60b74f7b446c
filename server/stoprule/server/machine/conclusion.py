"""Ending an experiment. The certificate gains what the policy could not know: how the service was used."""

from collections.abc import Iterator
from dataclasses import replace

from stoprule.policies.certificate import abandon, answer_withdrawn, certify
from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.design.goals import Contest
from stoprule.policies.design.metrics import Combine
from stoprule.server.machine.cautions import FADED_EVIDENCE, announce_critical, certificate_warnings, texts
from stoprule.server.machine.folds import measure_lagging
from stoprule.server.machine.periods import time_notes
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.settings import AfterResult, Settings

_MOST_NAMED = 10
_COMBINED: dict[str, str] = {Combine.FIRST: "the first reported", Combine.SUM: "the sum", Combine.MAX: "the greatest"}


def end_with_answer(experiment: Experiment) -> None:
    if not (verdict := experiment.policy.verdict()):
        return
    settings, progress, totals = experiment.settings, experiment.progress, experiment.monitor.totals
    if verdict.arm in progress.steering.withdrawn:
        end_without_answer(experiment, Outcome.INCONCLUSIVE, answer_withdrawn(settings.arms[verdict.arm or 0]))
        return
    result = certify(experiment.policy, verdict, totals, progress.pulls, mismatch=bool(progress.alarms))
    faded = bool(settings.min_duration) and experiment.policy.has_faded(verdict)
    _finish(experiment, result, (FADED_EVIDENCE,) if faded else (), keep=settings.after_result == AfterResult.KEEP)


def stop_measuring(experiment: Experiment) -> None:
    measure_lagging(experiment, everything=True)
    experiment.close()


def end_without_answer(experiment: Experiment, outcome: Outcome, reason: str) -> None:
    totals = experiment.monitor.totals
    _finish(experiment, abandon(experiment.policy, outcome, reason, totals, experiment.progress.pulls))


def _finish(
    experiment: Experiment, result: Result, further: tuple[WarningDetail, ...] = (), *, keep: bool = False
) -> None:
    measure_lagging(experiment, everything=not keep)
    warnings = certificate_warnings(experiment) + further
    certificate = replace(
        result.certificate,
        assumptions=(*result.certificate.assumptions, *_notes(experiment)),
        warnings=texts(warnings),
        warning_details=warnings,
    )
    experiment.finish(replace(result, certificate=certificate), keep=keep)
    announce_critical(experiment)


def _notes(experiment: Experiment) -> Iterator[str]:
    settings, progress = experiment.settings, experiment.progress
    if settings.seed is not None:
        yield "No other experiment on the same traffic has the same seed."
    if settings.window:
        yield from _window_notes(settings)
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
        if any(settings.tracks[name].reward.clip for name in settings.deciding):
            yield "Each cohort's values were clipped before they were added up."
    yield from time_notes(experiment)
    yield from _steering_notes(experiment)


def _window_notes(settings: Settings) -> Iterator[str]:
    tracks = {name: settings.tracks[name] for name in settings.reported(settings.deciding)}
    for name, track in tracks.items():
        clipped = ", clipped to the range" * (track.combine == Combine.SUM and track.reward.is_bounded)
        made = f"is {_COMBINED[track.combine]} of those within {settings.window} of the pull{clipped}."
        if name is None:
            yield f"A reward {made} One that did not say when it happened counts if it came before the pull expired."
        else:
            yield f"A value of {quoted(name)} {made}"
    if any(not isinstance(track.missing, str) or track.combine != Combine.FIRST for track in tracks.values()):
        yield "Every reward that happened within its window was reported before its pull expired."


def _steering_notes(experiment: Experiment) -> Iterator[str]:
    settings, steering = experiment.settings, experiment.progress.steering

    def names(arms: list[int]) -> str:
        return ", ".join(repr(settings.arms[arm]) for arm in arms[:_MOST_NAMED]) + " and more" * (
            len(arms) > _MOST_NAMED
        )

    if steering.retired:
        yield f"The claim also covers the retired arms: {names(steering.retired)}."
        if experiment.policy.needs_whole_epochs:
            fate = "still counts" if settings.period else "is left out"
            yield f"An epoch that a retirement cut short {fate}. That epoch's rewards did not prompt it."
    if steering.withdrawn:
        note = f"Retired at once: {names(steering.withdrawn)}. Their pulls in the epochs then unfolded are left out."
        # Against a bar, a bet on one arm is the same whatever became of another.
        matters = settings.goal.contest is Contest.FIELD or bool(settings.period)
        yield note + " The rewards of those epochs did not prompt the retirement." * matters
    if settings.max_arms:
        yield f"The claim covers the {len(settings.named_arms):,} arms that were there by the end."
