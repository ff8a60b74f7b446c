"""Judging error rates, and driving a policy by hand."""

import numpy as np
from scipy.stats import binomtest

from stoprule.policies.core.epochs import Epoch, Situation
from stoprule.policies.simulation.distributions import World


def within(errors, runs, delta):
    """Whether a binomial test accepts that the error rate is at most delta."""
    return binomtest(errors, runs, delta, alternative="greater").pvalue > 0.001


def named(means):
    return dict(zip("abcdefghijklmnopqrstuvwxyz", means, strict=False))


def situation(policy, rng, retired=(), pending=None):
    arms = len(policy.design.arms)
    pending = np.zeros(arms) if pending is None else pending
    return Situation(rng, pending, 10**9, np.isin(policy.design.arms, retired))


def drive(policy, means, rng, epochs, retired=()):
    """Fold up to this many epochs, and give their plans. It stops early at a verdict, or when nothing is planned."""
    world, plans = World(policy.design, means), []
    while len(plans) < epochs and not policy.verdict() and (plan := policy.plan(situation(policy, rng, retired))):
        tally = world.tally(rng.multinomial(plan.length, plan.shares), rng)
        policy.fold(Epoch(plan.shares, tally, np.zeros(len(means), dtype=np.int64)))
        plans.append(plan)
    return plans
