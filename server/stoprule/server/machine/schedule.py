"""Whether pulls may be issued now, and the plan that they follow, within the user's steering."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from stoprule.policies.core.epochs import Plan, Situation
from stoprule.policies.core.readings import Standing
from stoprule.server.machine.early_rewards import early_tally
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.replies import Wait, WaitReason

LONGEST_EPOCH = 50_000
"""A fold reads all of an epoch's pulls, and other calls wait meanwhile."""
PLANNING, DRAWING, ENTERING, REHEARSING = range(4)
"""The purposes of an experiment's generators."""


def next_plan(experiment: Experiment) -> Plan | None:
    """It does not wait for the open epochs: it counts their pulls as pending."""
    progress, settings = experiment.progress, experiment.settings
    if progress.blocked and progress.calendar:  # The running period has a hole in it, so no later one can close.
        return None
    if progress.rollout:
        return Plan(experiment.latest_shares, usual_length(experiment))
    situation = situation_of(experiment, experiment.rng(PLANNING, progress.folded + len(progress.open)))
    retired, weights, limit = situation.retired, situation.weights, situation.limit
    plan: Plan | None
    if progress.answered:  # The traffic goes on, for the minimum duration or to measure, with nothing left to favour.
        if not experiment.policy.follows_weights:
            retired[[arm for arms in failed_guardrails(experiment).values() for arm in arms]] = True
        shares = ~retired * (1.0 if weights is None else weights)
        plan = Plan(shares / shares.sum(), min(limit, usual_length(experiment))) if shares.any() else None
    else:
        early = None if settings.period or experiment.policy.follows_weights else early_tally(experiment)
        plan = experiment.policy.plan(replace(situation, early=early))
    progress.note_plan(found=plan is not None)
    if plan and (experiment.floors or experiment.caps):
        limits = experiment.limits
        if settings.period:  # One arm's floor must not push another below the share that its average needs.
            limits = replace(limits, floors=np.maximum(limits.floors, settings.least_share * (plan.shares > 0)))
        return replace(plan, shares=limits.apply(plan.shares))
    return plan


def situation_of(experiment: Experiment, rng: np.random.Generator) -> Situation:
    progress, settings = experiment.progress, experiment.settings
    retired = np.zeros(len(settings.arms), dtype=bool)
    retired[experiment.idle_arms] = True
    weights = settings.shares(experiment.weights, progress.steering.retired) if experiment.weights else None
    pending = sum((experiment.plan_of(epoch).shares * epoch.drawn for epoch in progress.open), np.zeros(len(retired)))
    return Situation(rng, pending, min(LONGEST_EPOCH, experiment.budget_left or LONGEST_EPOCH), retired, weights)


def failed_guardrails(experiment: Experiment) -> dict[str | None, list[int]]:
    """For each guardrail, by its metric, the arms that are certified to fail it."""
    return {
        name: [arm for arm, standing in enumerate(part.standings() or ()) if standing is Standing.FAILED]
        for name, part in experiment.policy.guardrail_evidence().items()
    }


def usual_length(experiment: Experiment) -> int:
    """For an epoch that the policy did not plan. However many periods have passed, each gets several."""
    progress = experiment.progress
    periods = progress.calendar.ended + 1 if progress.calendar else 1
    pulls = int(experiment.learner.totals.count.sum()) + progress.pending if progress.rollout else progress.pulls
    return min(LONGEST_EPOCH, max(20, pulls // periods // 32))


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
    if experiment.is_closed or room(experiment, 1, now):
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
        message += f" The experiment waits for pull {oldest}: report it, release it or expire it."
    return Wait(reason, message, RETRY_AFTER, oldest)


def pulls_left(experiment: Experiment) -> int | None:
    progress = experiment.progress
    if experiment.result or progress.answered:
        return 0
    if progress.outlook.pulls is None:
        return None
    return max(0, round(progress.outlook.pulls) - sum(epoch.drawn for epoch in progress.open))
