"""`Continuous` revenue in cohorts, for the audit. The two arms have equal means, and may differ in their skew."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import norm

from benchmarks.cases import CONTROL, Case, numbered
from stoprule.policies import BeatsControl, Continuous, Resample
from stoprule.policies.core.epochs import Plan
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.distributions import World
from stoprule.policies.simulation.simulator import play

COHORT = 10_000


def lognormal_revenue(buyers: float, sigma: float) -> Resample:
    """Lognormal orders, with a mean of 1 a user."""
    edges = np.linspace(-4, 5, 91)
    chances = np.diff(norm.cdf(edges))
    orders, chances = np.exp(sigma * edges[1:]), buyers * chances / chances.sum()
    return Resample([0, *(orders / (orders @ chances))], [1 - buyers, *chances])


def equal_revenues() -> Iterator[Case]:
    """The second arm is no better, so certifying it is wrong."""
    pairs = {
        "5% buy, sigma 1, in both": ((0.05, 1), (0.05, 1)),
        "5% buy, sigma 2, in both": ((0.05, 2), (0.05, 2)),
        "Sigma 1.5 in the control, and 1 in the other": ((0.05, 1.5), (0.05, 1)),
        "Sigma 2 in the control, and 1 in the other": ((0.05, 2), (0.05, 1)),
        "1% buy in the control, and 5% in the other": ((0.01, 1), (0.05, 1)),
    }
    for name, arms in pairs.items():
        yield Case(name, tuple(lognormal_revenue(*arm) for arm in arms), BeatsControl(CONTROL), Continuous())


def is_fooled(case: Case, rng: np.random.Generator) -> bool:
    """Over 20 even cohorts."""
    design = case.design("fixed")
    policy, world = create_policy(design), World(design, numbered(case.means))
    for _ in range(20):
        policy.fold(play(Plan(np.full(2, 0.5), COHORT), world, rng))
        if verdict := policy.verdict():
            return verdict.arm is not None
    return False
