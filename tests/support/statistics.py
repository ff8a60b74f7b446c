"""Judging error rates, and driving a policy by hand.

A test that is marked `error_rate` makes so few runs in `make test` that it catches only gross faults. The guard there
is the exact tests of each wealth factor and of the levels. `make test-error-rates` gives it `runs_for_power`.
"""

from itertools import count

import numpy as np
from scipy.stats import binom, binomtest

from stoprule.policies.core.epochs import Epoch, Situation
from stoprule.policies.simulation.distributions import World

FALSE_ALARM = 0.001
"""The chance that a true error rate of delta fails."""


def within(errors, runs, delta):
    """Whether a binomial test accepts that the error rate is at most delta."""
    return binomtest(errors, runs, delta, alternative="greater").pvalue > FALSE_ALARM


def runs_for_power(delta, power):
    """The fewest runs in which `within` refuses an error rate of twice delta with the chance `power`."""
    return next(runs for runs in count(1) if binom.sf(binom.isf(FALSE_ALARM, runs, delta), runs, 2 * delta) >= power)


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
