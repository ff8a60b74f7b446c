"""Large effects, steady bounded rewards and `Continuous` cohorts."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.stats import beta, norm

from benchmarks import report
from benchmarks.cases import CONTROL, UNIT, Case, numbered
from benchmarks.running import Runner
from stoprule.policies import AboveThreshold, BeatsControl, Bounded, Continuous, Resample, Spread
from stoprule.policies.core.epochs import Plan
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.distributions import World
from stoprule.policies.simulation.simulator import play, results

RUNS, COHORT = 400, 10_000

_BELL = Resample(beta(0.52 * 98.84, 0.48 * 98.84).ppf((np.arange(200) + 0.5) / 200).tolist())
LARGE = Case("One at 0.6 among 29 at -0.3; threshold 0, delta 0.01", (0.6, *[-0.3] * 29), AboveThreshold(0), UNIT, 0.01)
STEADY = Case("0 to 1, mean 0.52, deviation 0.05, a beta; threshold 0.5", (_BELL,), AboveThreshold(0.5), Bounded(0, 1))
SPIKY = Case("The same, at the mean and the two ends", (Spread(0.52, 0.05),), AboveThreshold(0.5), Bounded(0, 1))
NORMAL = Case("`Continuous`, 0 against 0.054, deviation 1", (0.0, 0.054), BeatsControl(CONTROL), Continuous())
SHIFTED = Case("`Continuous`, 5 against 5.054", (5.0, 5.054), BeatsControl(CONTROL), Continuous())


def streamed(case: Case, rng: np.random.Generator) -> int:
    [result] = results(case.design(), numbered(case.means), 1, int(rng.integers(2**32)))
    return result.pulls


def in_cohorts(case: Case, rng: np.random.Generator) -> int:
    design, arms = case.design("fixed"), len(case.means)
    policy, world, pulls = create_policy(design), World(design, numbered(case.means)), 0
    while not policy.verdict():
        policy.fold(play(Plan(np.full(arms, 1 / arms), COHORT), world, rng))
        pulls += COHORT
    return pulls


def _rows(runner: Runner) -> Iterator[list[str]]:
    ways = [(case, streamed) for case in (LARGE, STEADY, SPIKY, NORMAL)] + [(NORMAL, in_cohorts), (SHIFTED, in_cohorts)]
    for case, way in ways:
        name = f"{case.name}, in cohorts of {COHORT:,}" if way is in_cohorts else case.name
        pulls = np.array(runner.repeat(name, partial(way, case), RUNS))
        yield [name, f"{pulls.mean():,.0f} ± {pulls.std(ddof=1) / len(pulls) ** 0.5:,.0f}"]


def waste(runner: Runner) -> None:
    report.table("Steady rewards, cohorts and large effects", ["Instance", "Pulls"], _rows(runner))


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
