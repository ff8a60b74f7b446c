"""Whether pulls may be issued now, and if not, why."""

from datetime import timedelta

from stoprule.server.machine.state import Experiment
from stoprule.wire.types.replies import Wait, WaitReason

MOST_PENDING = 100_000_000
RETRY_AFTER = timedelta(milliseconds=200)


def room(experiment: Experiment, wanted: int, now: int) -> int:
    """How many of the wanted pulls may be issued."""
    progress, backlog = experiment.progress, experiment.settings.max_backlog
    if not experiment.is_enrolling(now) or progress.steering.paused or progress.blocked:
        return 0
    wanted = min(wanted, experiment.budget_left or wanted, MOST_PENDING - progress.pending)
    if experiment.timetable.window:
        return wanted
    if progress.pulls + wanted - progress.oldest_number > backlog:
        experiment.oldest_pending()  # It is looked up only when it may matter.
    return max(0, min(wanted, backlog + progress.oldest_number - progress.pulls))


def reason_to_wait(experiment: Experiment, now: int) -> Wait | None:
    """Why a running experiment issues no pull now, if it does not."""
    progress, window = experiment.progress, experiment.timetable.window
    if experiment.result or room(experiment, 1, now):
        return None
    if experiment.budget_left == 0:
        reason, message = WaitReason.BUDGET, f"All {progress.pulls:,} pulls of the budget are issued."
    elif now >= experiment.timetable.deadline:
        reason, message = WaitReason.DEADLINE, "The deadline has passed."
    elif progress.blocked:
        reason, message = WaitReason.RETIRED, "Only retired arms stand in the way of an answer."
    elif progress.steering.paused:
        return Wait(WaitReason.PAUSED, "The experiment is paused.", RETRY_AFTER)
    else:
        limit = MOST_PENDING if window else min(MOST_PENDING, experiment.settings.max_backlog)
        reason, message = WaitReason.BACKLOG, f"The backlog is at its limit of {limit:,}."
    if window and progress.pending:
        return Wait(reason, f"{message} Pulls still within their window: {progress.pending:,}.", RETRY_AFTER)
    if oldest := experiment.oldest_pending():
        message += f" The experiment waits for pull {oldest.id}: report it, release it or expire it."
    return Wait(reason, message, RETRY_AFTER, oldest.id if oldest else None)
