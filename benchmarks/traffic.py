"""What late rewards and a weekly swing cost `auto`, in pulls and in wrong answers."""

import argparse
import math
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

from benchmarks.cases import FIVE_RATES, NO_LIFT, TEN_VARIANTS, Case, numbered
from benchmarks.running import Ending, Runner, Sample, ending, simulated
from stoprule.policies import BestArm
from stoprule.policies.simulation.simulator import results

WEEKS = 3
"""A steady run of the mean length lasts this long."""
# The tolerance is a ratio, so that the other arms are wrong answers all through a swing.
NARROW_LEAD = Case(
    "Best of 5.51% and three at 5%; tolerance 10%", (0.0551, 0.05, 0.05, 0.05), BestArm(0.1, relative=True)
)
CASES = (FIVE_RATES, TEN_VARIANTS, NO_LIFT, NARROW_LEAD)


def swinging(week: float, case: Case, runs: int, seed: int) -> Iterable[Ending]:
    def means(pulls: int) -> dict[str, float]:
        return numbered(rate * (1 + 0.5 * math.sin(2 * math.pi * pulls / week)) for rate in case.means)

    return map(ending, results(case.design(), means, runs, seed))


def cell(sample: Sample, steady: Sample) -> str:
    change = "" if sample is steady else f" ({sample.mean / steady.mean - 1:+.0%})"
    return f"{sample.mean:,.0f} ± {sample.error:,.0f}{change}; {sample.wrong / len(sample.pulls):.1%} wrong"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    given = parser.parse_args()
    print(
        "| Experiment | Delta | Steady | Rewards late by 10% of the run | Weekly swing of 50% |\n|---|---|---|---|---|"
    )
    with ProcessPoolExecutor(given.jobs) as pool:
        measure = partial(Runner(pool).measure, runs=given.runs)
        for case in CASES:
            steady = measure(case, simulated("auto"))
            late = measure(replace(case, delay=round(steady.mean / 10)), simulated("auto"))
            swung = measure(case, partial(swinging, steady.mean / WEEKS))
            print(f"| {case.name} | {case.delta} | {' | '.join(cell(run, steady) for run in (steady, late, swung))} |")


if __name__ == "__main__":
    main()
