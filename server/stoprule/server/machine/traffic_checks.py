"""Faults in what callers send or fail to send. They read no policy's state, and `cautions` gathers them."""

from collections.abc import Iterator

from stoprule.policies.core.names import quoted
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.metrics import Combine
from stoprule.server.machine.inputs import DAY
from stoprule.server.machine.state import Experiment

SILENT_PULLS = 3_000
"""At a rate of one in 500, this many pulls bring no reward once in 400 experiments."""
_FEWEST_EXPIRED, _MANY_EXPIRED, _MOST_EXPIRED = 20, 0.2, 0.5
_OVERTAKING, _OVERTAKING_EACH = 1_000, 20
_MANY_CONFLICTS = 0.01


def counted_faults(experiment: Experiment) -> Iterator[WarningDetail]:
    """What the counters show. This runs after every call, so each check starts with one comparison."""
    settings, progress = experiment.settings, experiment.progress
    if progress.refused:
        # Otherwise its pull waits for a valid reward, or counts as the worst value, and the claim holds.
        tracks = [settings.tracks[name] for name in settings.reported(settings.deciding)]
        biased = any(not track.counts_worst or track.combine != Combine.FIRST for track in tracks)
        yield WarningDetail(
            "refused_rewards",
            _critical_if(biased),
            f"Rewards of enrolled pulls that were refused for their value or their time: {progress.refused:,}."
            + " A pull that counts without its reward biases the answer." * biased,
            "Send them again, corrected, within their windows. To cap large values, use `Bounded(..., clip=True)`.",
        )
    if progress.expired:
        yield from _expiries(experiment)
    for metric in settings.deciding[1:]:
        if metric and not progress.metric_observations.get(metric) and not settings.tracks[metric].reward.terms:
            yield from _silent_guardrail(experiment, metric)
    if progress.calendar and progress.calendar.left_out:
        yield WarningDetail(
            "late_exposures",
            Severity.WARNING,
            f"Exposures that came after their period had stopped waiting: {progress.calendar.left_out:,}. Their units"
            " are left out of its average.",
            "Allow a grace period that covers the longest delay.",
        )
    if progress.arm_conflicts:
        yield WarningDetail(
            "arm_conflicts",
            _critical_if(progress.arm_conflicts >= _MANY_CONFLICTS * progress.pulls),
            f"Exposures that showed an enrolled unit another arm: {progress.arm_conflicts:,}. Its rewards count for its"
            " first arm, which makes the arms look alike.",
            "Give all workers one sticky store that outlasts a restart.",
        )
    if progress.alias_conflicts and progress.alias_conflicts >= _MANY_CONFLICTS * progress.pulls:
        yield WarningDetail(
            "alias_conflicts",
            Severity.WARNING,
            f"Units that had a pull under each of two ids: {progress.alias_conflicts:,}. The later pull gets no more"
            " rewards, which lowers the means and makes the arms look alike.",
            "Call `alias` before the new id is first served.",
        )
    if progress.unexposed:
        yield WarningDetail(
            "lost_exposures",
            Severity.WARNING,
            f"Rewards of enrolled units whose exposures have not arrived: {progress.unexposed:,}. Those units are left"
            " out, which biases nothing unless an arm caused the loss.",
            "Close each assigner before its worker ends, and find out why any worker was killed.",
        )
    if progress.refused_exposures:
        yield WarningDetail(
            "refused_exposures",
            Severity.WARNING,
            f"Exposures that were refused as invalid: {progress.refused_exposures:,}. Their units are left out.",
            "Send times in microseconds since 1970, and check the callers' clocks and their hash.",
        )


def overdue_rewards(experiment: Experiment, now: int) -> Iterator[WarningDetail]:
    """What a running experiment has waited for too long."""
    progress, window = experiment.progress, experiment.timetable.window
    if not progress.observations and progress.pulls - progress.released >= SILENT_PULLS:
        waited = now - (progress.oldest_issued or now)
        if not _counts_silence(experiment) and (progress.expired or waited >= min(window // 4 or DAY, DAY)):
            yield _no_rewards(experiment, Severity.WARNING)
    if window or not progress.open or not (oldest := progress.open[0]).pending:
        return
    if sum(epoch.drawn - epoch.pending for epoch in progress.open) < _OVERTAKING:
        return
    if not len(found := experiment.ledger.pulls.first_pending(max(oldest.first_id, progress.oldest_id))):
        return
    pull_id, number, issued = (int(found[name][0]) for name in ("id", "number", "issued"))
    later = progress.pulls - number + 1 - progress.pending
    if later >= max(_OVERTAKING, progress.pending * (1 if now - issued >= DAY else _OVERTAKING_EACH)):
        yield WarningDetail(
            "stuck_pull",
            Severity.WARNING,
            f"Pull {pull_id} has no reward, though {later:,} later pulls are resolved. They cannot count before it.",
            "Report it, release it or expire it. With a `window`, such pulls expire by themselves.",
        )


def _silent_guardrail(experiment: Experiment, metric: str) -> Iterator[WarningDetail]:
    """Where silence counts as a number, a guardrail that is never reported passes by itself."""
    progress, track = experiment.progress, experiment.settings.tracks[metric]
    due = progress.pulls - progress.pending if experiment.timetable.window else progress.observations
    if due >= SILENT_PULLS or progress.answered:
        yield WarningDetail(
            "no_rewards",
            _critical_if(not isinstance(track.missing, str | None)),
            f"No value of {quoted(metric)} has arrived for any of the {progress.pulls:,} pulls.",
            "Check that its values are sent, with the metric's name.",
        )


def _expiries(experiment: Experiment) -> Iterator[WarningDetail]:
    progress, missing = experiment.progress, experiment.settings.missing
    share = progress.expired / (progress.expired + progress.observations)
    if _counts_silence(experiment):
        yield _no_rewards(experiment, Severity.CRITICAL)
    elif missing in (None, "worst", "discard") and progress.expired >= _FEWEST_EXPIRED and share >= _MANY_EXPIRED:
        fate = "are left out, so the claim is about the rest" if missing == "discard" else "count as the worst value"
        yield WarningDetail(
            "many_expired",
            _critical_if(missing == "discard" and share >= _MOST_EXPIRED),
            f"{share:.0%} of pulls have expired with no reward, and {fate}.",
            "Look for lost rewards, or a window that is too short. If no reward means 0, start again with `missing=0`.",
        )


def _counts_silence(experiment: Experiment) -> bool:
    """Whether the evidence is well on its way, on nothing but the number that stands for a missing reward."""
    progress = experiment.progress
    if progress.observations or not progress.expired or experiment.settings.missing in (None, "worst", "discard"):
        return False
    return progress.answered or progress.expired >= SILENT_PULLS or (progress.outlook.progress or 0) >= 0.5


def _no_rewards(experiment: Experiment, severity: Severity) -> WarningDetail:
    return WarningDetail(
        "no_rewards",
        severity,
        f"No reward has arrived for any of the {experiment.progress.pulls:,} pulls.",
        "Check that rewards are sent, to this experiment, and with the same ids or units as the pulls.",
    )


def _critical_if(condition: bool) -> Severity:
    return Severity.CRITICAL if condition else Severity.WARNING
