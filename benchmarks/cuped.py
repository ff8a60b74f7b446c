"""What a covariate saves, beside GrowthBook's sequential test with CUPED on the same users and coins."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import RegressionAdjustedStatistic, SampleMeanStatistic

from benchmarks import datasets, report
from benchmarks.datasets import MMLU_PRO
from benchmarks.peers import FIRST_LOOK, GIVE_UP, GROWTH
from benchmarks.running import Ending, Runner
from benchmarks.users import Arrivals, Population, Users, run_design
from stoprule.policies import BeatsControl, Binary, Bounded, RewardModel
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.design.design import Design

RUNS, PAIRS, PAIR_RUNS = 200, 40, 5
_EVEN = np.full(2, 0.5)


@dataclass(frozen=True)
class Comparison:
    """The second arm is the better one."""

    name: str
    reward: RewardModel
    tolerance: float
    population: Population


def ratings(correlation: float, rng: np.random.Generator, places: Ints) -> Users:
    """Two uniform parts, of which the covariate is one. The means are 0.5 and 0.51."""
    known, rest = rng.random((2, len(places))) - 0.5
    spread = 0.69 * (correlation * known + math.sqrt(1 - correlation**2) * rest)
    return Users(known, np.array([0.5 + spread, 0.51 + spread]))


def conversions(rates: tuple[float, float], correlation: float, rng: np.random.Generator, places: Ints) -> Users:
    """The covariate is a user's own chance, from a beta distribution. The second arm turns some misses into hits."""
    size = 1 / correlation**2 - 1 if correlation else 1
    known = rng.beta(size * rates[0], size * (1 - rates[0]), len(places))
    first = rng.random(len(places)) < (known if correlation else rates[0])
    second = first | (rng.random(len(places)) < (rates[1] - rates[0]) / (1 - rates[0]))
    return Users(known, 1.0 * np.array([first, second]))


def questions(scores: Floats, others: Floats, rng: np.random.Generator, places: Ints) -> Users:
    drawn = rng.integers(len(others), size=len(places))
    return Users(others[drawn], scores[:, drawn])


def made_up(correlation: float) -> Iterator[Comparison]:
    covariate = f"correlation {correlation:g}" if correlation else "pure noise"
    yield Comparison(f"Bounded, 0.5 against 0.51; {covariate}", Bounded(0, 1), 0.005, partial(ratings, correlation))
    for rates, tolerance in (((0.3, 0.33), 0.01), ((0.05, 0.06), 0.005)):
        name = f"Binary, {rates[0]:.0%} against {rates[1]:.0%}; {covariate}"
        yield Comparison(name, Binary(), tolerance, partial(conversions, rates, correlation))


def model_pairs(path: Path, seed: int) -> Iterator[Comparison]:
    """Some of the pairs that are 2 to 10 points apart. The covariate is the other models' score on the question."""
    scores = datasets.scores(path)
    scores = scores[scores.mean(axis=1).argsort()]
    pairs = [
        pair for pair in combinations(range(len(scores)), 2) if 0.02 <= np.ptp(scores[[*pair]].mean(axis=1)) <= 0.1
    ]
    for pair in np.random.default_rng(seed).permutation(pairs)[:PAIRS]:
        others = np.delete(scores, pair, axis=0).mean(axis=0)
        yield Comparison(f"Models {pair}", Binary(), 0.01, partial(questions, scores[pair], others))


def growthbook(design: Design, arrivals: Arrivals) -> Ending:
    """Its sequential interval for the absolute difference, at the default tuning, with regression adjustment."""
    config, sums = SequentialConfig(difference_type="absolute", alpha=design.delta), np.zeros((6, 2))
    while arrivals.pulls < GIVE_UP:
        (arms, after, before, _), _ = arrivals.take(int(GROWTH * arrivals.pulls) or 2 * FIRST_LOOK, _EVEN)
        before = np.nan_to_num(before)  # With a constant, it makes no adjustment.
        sums += [np.bincount(arms, own, 2) for own in (None, after, after**2, before, before**2, before * after)]
        if not sums[1].all():  # It gives no interval against a mean of 0.
            continue
        control, variant = (
            RegressionAdjustedStatistic(
                n=int(n),
                post_statistic=SampleMeanStatistic(n=int(n), sum=y, sum_squares=yy),
                pre_statistic=SampleMeanStatistic(n=int(n), sum=x, sum_squares=xx),
                post_pre_sum_of_products=xy,
                theta=0,
            )
            for n, y, yy, x, xx, xy in sums.T.tolist()
        )
        low, high = SequentialTwoSidedTTest(control, variant, config).confidence_interval
        if low > 0 or high < design.goal.tolerance:
            return Ending(arrivals.pulls, True, design.arms[1] if low > 0 else None)
    return Ending(arrivals.pulls, False)


def four_ways(case: Comparison, rng: np.random.Generator) -> list[Ending]:
    """`auto` without the covariate and with it, and then GrowthBook."""
    design = Design(arms=("a", "b"), goal=BeatsControl("a", tolerance=case.tolerance), reward=case.reward)
    seed, populations = int(rng.integers(2**32)), (partial(_without_covariate, case.population), case.population)
    methods = partial(run_design, budget=GIVE_UP), growthbook
    return [method(design, Arrivals(population, seed)) for method in methods for population in populations]


def _without_covariate(population: Population, rng: np.random.Generator, places: Ints) -> Users:
    return population(rng, places)._replace(covariates=np.full(len(places), np.nan))


def table(runner: Runner, data: Path) -> None:
    def row(name: str, cases: list[Comparison], runs: int) -> list[str]:
        """Over several cases, the pulls and the ratios are geometric means."""
        ends = [runner.repeat(case.name, partial(four_ways, case), runs) for case in cases]
        pulls = np.array([[[end.pulls for end in run] for run in case] for case in ends], dtype=float)
        means, relative = np.exp(np.log(pulls.mean(axis=1)).mean(axis=0)), pulls / pulls.mean(axis=1, keepdims=True)

        def ratio(above: int, below: int) -> str:
            spread = (relative[..., above] - relative[..., below]).var(axis=1, ddof=1).mean()
            value = means[above] / means[below]
            return f"{value:.3f} ± {value * math.sqrt(spread / pulls[..., 0].size):.3f}"

        wrong = np.mean([[end.arm != "b" for end in run[1::2]] for case in ends for run in case], axis=0)
        figures = [f"{means[0]:,.0f}", f"{means[1]:,.0f}", ratio(1, 0), f"{means[3]:,.0f}", ratio(3, 2), ratio(1, 3)]
        return [name, f"{pulls[..., 0].size:,}", *figures, f"{wrong[0]:.1%}; {wrong[1]:.1%}"]

    def rows() -> Iterator[list[str]]:
        yield from (row(case.name, [case], RUNS) for correlation in (0.7, 0) for case in made_up(correlation))
        if (data / MMLU_PRO).exists():
            yield row(
                f"{PAIRS} pairs of models on MMLU-Pro", list(model_pairs(data / MMLU_PRO, runner.seed)), PAIR_RUNS
            )

    headers = ["Instance", "Runs", "`auto`, without", "`auto`, with", "With / without", "GrowthBook, with"]
    report.table("Covariates", [*headers, "Its with / without", "`auto` / GrowthBook", "Wrong, each"], rows())
    if not (data / MMLU_PRO).exists():
        print(f"\nSkipped the pairs of models: they need {data / MMLU_PRO}. docs/benchmarks.md says where to get it.")
