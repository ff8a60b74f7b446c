"""Asking the policy for its next plan, within the user's steering."""

from dataclasses import replace

import numpy as np

from stoprule.policies.core.epochs import Plan, Situation
from stoprule.server.machine.state import Experiment

LONGEST_EPOCH = 50_000
"""A fold reads all of an epoch's pulls, and other calls wait meanwhile."""
PLANNING, DRAWING = 0, 1
"""The purposes of an experiment's generators."""


def next_plan(experiment: Experiment) -> Plan | None:
    """It does not wait for the open epochs: it counts their pulls as pending."""
    progress, settings = experiment.progress, experiment.settings
    arms = len(settings.arms)
    retired = np.zeros(arms, dtype=bool)
    retired[progress.steering.retired] = True
    weights = settings.shares(experiment.weights) if experiment.weights else None
    limit = min(LONGEST_EPOCH, experiment.budget_left or LONGEST_EPOCH)
    plan: Plan | None
    if progress.answered:  # The traffic goes on until the minimum duration, with nothing left to favour.
        shares = ~retired * (1.0 if weights is None else weights)
        plan = Plan(shares / shares.sum(), min(limit, usual_length(experiment))) if shares.any() else None
    else:
        rng = experiment.rng(PLANNING, progress.folded + len(progress.open))
        pending = sum((experiment.plan_of(epoch).shares * epoch.drawn for epoch in progress.open), np.zeros(arms))
        plan = experiment.policy.plan(Situation(rng, pending, limit, retired, weights))
    progress.blocked = plan is None
    if plan and (experiment.floors or experiment.caps):
        return replace(plan, shares=experiment.limits.apply(plan.shares))
    return plan


def usual_length(experiment: Experiment) -> int:
    """For an epoch that the policy did not plan."""
    return min(LONGEST_EPOCH, max(20, experiment.progress.pulls // 32))
