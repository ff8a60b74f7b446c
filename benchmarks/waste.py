"""Large effects, steady bounded rewards and `Continuous` cohorts, under both versions of the evidence."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.stats import beta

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
NORMAL = Case("`Continuous`, 0 against 0.06, deviation 1", (0.0, 0.06), BeatsControl(CONTROL), Continuous())
SHIFTED = Case("`Continuous`, 5 against 5.06", (5.0, 5.06), BeatsControl(CONTROL), Continuous())


def streamed(case: Case, version: int, rng: np.random.Generator) -> int:
    [result] = results(case.design(), numbered(case.means), 1, int(rng.integers(2**32)), version=version)
    return result.pulls


def in_cohorts(case: Case, version: int, rng: np.random.Generator) -> int:
    design, arms = case.design("fixed"), len(case.means)
    policy, world, pulls = create_policy(design, version=version), World(design, numbered(case.means)), 0
    while not policy.verdict():
        policy.fold(play(Plan(np.full(arms, 1 / arms), COHORT), world, rng))
        pulls += COHORT
    return pulls


def _rows(runner: Runner) -> Iterator[list[str]]:
    ways = [(case, streamed) for case in (LARGE, STEADY, SPIKY, NORMAL)] + [(NORMAL, in_cohorts), (SHIFTED, in_cohorts)]
    for case, way in ways:
        name = case.name + f", in cohorts of {COHORT:,}" * (way is in_cohorts)
        samples = (np.array(runner.repeat(name, partial(way, case, version), RUNS)) for version in (1, 2))
        yield [name, *(f"{own.mean():,.0f} ± {own.std(ddof=1) / len(own) ** 0.5:,.0f}" for own in samples)]


def waste(runner: Runner) -> None:
    report.table("Where version 2 wastes less", ["Instance", "Version 1", "Version 2"], _rows(runner))
