"""What follows from any change, and from time passing: epochs close and fold, and the experiment may end."""

from stoprule.policies.certificate import DEADLINE_PASSED, RETIRED_IN_THE_WAY, budget_spent
from stoprule.policies.core.results import Outcome
from stoprule.server.machine.cautions import announce_critical
from stoprule.server.machine.conclusion import end_with_answer, end_without_answer, stop_measuring
from stoprule.server.machine.expiry import expire_overdue
from stoprule.server.machine.folds import fold_complete, measure_lagging
from stoprule.server.machine.identity import NEVER
from stoprule.server.machine.periods import keep_time, may_answer, next_split
from stoprule.server.machine.schedule import next_plan
from stoprule.server.machine.state import Experiment


def attend(experiment: Experiment, now: int) -> None:
    """Do what has fallen due."""
    if not experiment.is_closed:
        expire_overdue(experiment, now)
        advance(experiment, now)


def advance(experiment: Experiment, now: int) -> None:
    progress = experiment.progress
    if experiment.is_closed:
        return
    _close_epochs(experiment, now)
    if progress.can_fold and now >= experiment.folds_held_until:
        fold_complete(experiment, now)
        if progress.steering.retired or progress.blocked:
            check_blocked(experiment)
    if progress.unmeasured:
        measure_lagging(experiment)
    if not experiment.result:
        _conclude(experiment, now)
    if progress.measuring and not progress.open and _reason_to_end(experiment, now):
        stop_measuring(experiment)
    if not experiment.is_closed:
        progress.set_due(_next_due(experiment, now))
        announce_critical(experiment)


def check_blocked(experiment: Experiment) -> None:
    """See whether retired arms have left the policy nothing to plan."""
    if not next_plan(experiment):
        experiment.progress.stop_filling(whole=False)


def _conclude(experiment: Experiment, now: int) -> None:
    progress = experiment.progress
    # An answer that still lacks some periods cannot get them once the pulls have ended.
    only_waits = progress.answered and not progress.calendar
    if progress.answered and may_answer(experiment, now):
        end_with_answer(experiment)
    elif not only_waits and not progress.open and (reason := _reason_to_end(experiment, now)):
        end_without_answer(experiment, Outcome.INCONCLUSIVE, reason)


def _close_epochs(experiment: Experiment, now: int) -> None:
    keep_time(experiment, now)
    if not experiment.is_enrolling(now):
        experiment.progress.stop_filling(whole=experiment.budget_left == 0)
    experiment.progress.close_lapsed(now, held=experiment.expiry_is_held(now))


def _reason_to_end(experiment: Experiment, now: int) -> str | None:
    if (budget := experiment.settings.max_pulls) and not experiment.budget_left:
        return budget_spent(budget)
    if now >= experiment.timetable.deadline:
        return DEADLINE_PASSED
    return RETIRED_IN_THE_WAY if experiment.progress.blocked else None


def _next_due(experiment: Experiment, now: int) -> int | None:
    progress, timetable = experiment.progress, experiment.timetable
    held_until = NEVER if progress.steering.hold_expiry else experiment.expiry_held_until
    times = [max(epoch.closes or NEVER, held_until if epoch.stragglers else 0) for epoch in progress.filling.values()]
    times.append(max(now, experiment.folds_held_until) if progress.can_fold else NEVER)
    times.append(next_split(experiment))
    times.append(timetable.deadline if now < timetable.deadline else NEVER)
    if timetable.window and progress.pending and not progress.steering.hold_expiry:
        times.append(max((progress.oldest_issued or 0) + timetable.patience, experiment.expiry_held_until))
    return None if min(times) == NEVER else min(times)
