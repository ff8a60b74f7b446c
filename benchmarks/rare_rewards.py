"""Unbounded rewards whose mean rests on values that are seldom seen. In each case the tempting answer is wrong."""

from dataclasses import replace

import numpy as np

from benchmarks.cases import CONTROL, Case, numbered
from benchmarks.revenue import lognormal_revenue
from benchmarks.running import ending
from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Continuous, Metric, NoWorseThan, Resample
from stoprule.policies.core.epochs import Plan
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.distributions import World
from stoprule.policies.simulation.simulator import play, results

BUDGET, COHORT, PERIOD = 40_000, 1_000, 1_000


def latency(usual: float, time_out: float = 0, one_in: float = np.inf) -> Resample:
    """Lognormal around the usual mean, in milliseconds, but for a time-out once in so many requests."""
    z = np.linspace(-3, 3, 13)
    chances, times = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum(), np.exp(0.3 * z)
    return Resample([*times * usual / (times @ chances), time_out], [*chances * (1 - 1 / one_in), 1 / one_in])


_SLOWER = latency(200), latency(170, 30_000, 500)
TIME_OUTS = Case(
    "Time-outs, 1 in 500", _SLOWER, BeatsControl(CONTROL, tolerance=5, minimize=True), Continuous(), max_pulls=BUDGET
)
_REVENUE = (lognormal_revenue(0.05, 2),)
SKEWED = Case("95% zeros, sigma 2, just good", _REVENUE, AboveThreshold(0.7, 0.299), Continuous(), max_pulls=BUDGET)
MORE_SKEWED = replace(SKEWED, name="95% zeros, sigma 2.5, just good", means=(lognormal_revenue(0.05, 2.5),))
CASES = (
    TIME_OUTS,
    replace(TIME_OUTS, name="Time-outs, 1 in 500, for the best arm", goal=BestArm(5, minimize=True)),
    SKEWED,
    replace(SKEWED, name="95% zeros, sigma 2, a hair above", goal=AboveThreshold(0.999)),
    MORE_SKEWED,
)


def by_pulls(case: Case, rng: np.random.Generator, version: int | None = None) -> bool:
    """Whether `auto` gives a wrong answer."""
    means = numbered(case.means)
    [result] = results(case.design(), means, 1, int(rng.integers(2**32)), 0, case.period, version)
    end = ending(result)
    return end.answered and case.design().is_wrong(World(case.design(), means).means, end.arm)


def by_periods(case: Case, rng: np.random.Generator, version: int | None = None) -> bool:
    return by_pulls(replace(case, period=PERIOD), rng, version)


def by_cohorts(case: Case, rng: np.random.Generator, version: int | None = None) -> bool:
    design, arms = case.design("fixed"), len(case.means)
    policy, world = create_policy(design, version=version), World(design, numbered(case.means))
    for _ in range(BUDGET // COHORT):
        policy.fold(play(Plan(np.full(arms, 1 / arms), COHORT), world, rng))
        if verdict := policy.verdict():
            return design.is_wrong(world.means, None if verdict.arm is None else design.arms[verdict.arm])
    return False


def on_a_guardrail(rng: np.random.Generator, version: int | None = None) -> bool:
    """The arm with the time-outs plainly converts better, so only its latency stands between it and the answer."""
    guard = Metric(Continuous(), NoWorseThan(CONTROL, 10, 5, minimize=True))
    goal = BeatsControl(CONTROL)
    design = replace(Case("", (0.3, 0.5), goal, Binary(), max_pulls=BUDGET).design(), metrics={"latency": guard})
    latencies, seed = {"latency": numbered(_SLOWER)}, int(rng.integers(2**32))
    [result] = results(design, numbered((0.3, 0.5)), 1, seed, version=version, metric_means=latencies)
    return result.arm is not None


ROUTES = {"Pulls": by_pulls, "With a period": by_periods, "Cohorts": by_cohorts}
