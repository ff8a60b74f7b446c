"""The warnings that a status or a certificate carries."""

from collections.abc import Iterator

from stoprule.server.machine.schedule import pulls_left
from stoprule.server.machine.state import Experiment


def data_warnings(experiment: Experiment) -> tuple[str, ...]:
    """The checks of the data that have failed."""
    progress = experiment.progress
    if not progress.missed or experiment.settings.missing in (None, "worst"):
        return progress.alarms
    missed = (
        f"Rewards that came after their pulls had expired: {progress.missed:,}. If they happened within their windows,"
        " leaving them out biases the answer. Send event times, and allow a grace period."
    )
    return (*progress.alarms, missed)


def running_warnings(experiment: Experiment) -> Iterator[str]:
    settings, progress = experiment.settings, experiment.progress
    if not settings.goal.tolerance and settings.max_pulls is None and not settings.deadline:
        yield "With no tolerance, budget or deadline, this experiment may never end: a tie cannot be resolved."
    yield from settings.goal.cautions()
    retired = {settings.arms[arm] for arm in progress.steering.retired}
    for arm, weight in (experiment.weights or {}).items():
        if not weight and arm not in retired and not experiment.floors.get(arm):
            yield f"The weight of {arm!r} is 0. The claim covers that arm, so an answer may wait until it has traffic."
            break
    if progress.answered:
        yield "The evidence is in. The result waits for the minimum duration."
    if progress.steering.hold_expiry:
        yield "Expiry is held, so no epoch with a missing reward is counted. Lift the hold once rewards have drained."
    if (left := experiment.budget_left) and (pulls_left(experiment) or 0) > 3 * left and 10 * progress.pulls > left:
        yield f"The {left:,} pulls left in the budget are unlikely to be enough for an answer."


def worst_case_warnings(experiment: Experiment) -> Iterator[str]:
    """Each test sees the missing rewards at their worst. If that moves a mean by half the tolerance, ties never end."""
    goal, reward, monitor = experiment.settings.goal, experiment.settings.reward, experiment.monitor
    missing, counted = int(monitor.missing.sum()), int(monitor.totals.count.sum())
    if not missing or not reward.is_bounded:
        return
    share, tolerance = missing / (missing + counted), goal.tolerance
    if goal.relative:
        tolerance *= float(monitor.totals.count @ monitor.totals.mean) / max(counted, 1)
    if (doubt := share * (reward.high - reward.low)) >= 0.4 * tolerance:
        yield (
            f"{share:.1%} of rewards are missing and count as the worst value, which leaves each mean in doubt by"
            f" {doubt:.3g}. Against a tolerance of {tolerance:.3g}, a close result may never come."
        )
