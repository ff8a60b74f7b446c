"""The published policies, beside the stopping times that their papers report and beside each other.

Li and Cheung's instances are those of `datasets.cells` with 10 and 50 arms, at delta 0.001. As in their paper, the arms
are shuffled in each run. Garivier and Kaufmann's are those of their Table 1, with their threshold that has no proof.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import datasets, report
from benchmarks.cases import FIVE_RATES, FOUR_RATES, UNIT, Case, numbered
from benchmarks.running import Runner, Sample
from stoprule.policies import AboveThreshold, simulate

DELTA, ARMS = 0.001, (10, 50)
CUT = 10**6
"""SEE's tail is heavy when arms sit at the threshold, so runs on Li and Cheung's instances are cut here."""
D_TRACKING = {FOUR_RATES: 4_052, FIVE_RATES: 1_406}
NO_OPTIONS: Mapping[str, float] = {}


def pulls(policy: str, options: Mapping[str, float], case: Case, rng: np.random.Generator) -> int:
    means, seed = numbered(case.means[arm] for arm in rng.permutation(len(case.means))), int(rng.integers(2**32))
    asked = {"goal": case.goal, "reward": case.reward, "delta": case.delta, "max_pulls": case.max_pulls}
    return int(simulate(means, **asked, policy=policy, options=options, runs=1, seed=seed).pulls[0])  # type: ignore[arg-type]


def _sample(runner: Runner, policy: str, case: Case, runs: int, options: Mapping[str, float] = NO_OPTIONS) -> Sample:
    ends = runner.repeat(f"{case.name} {len(case.means)}", partial(pulls, policy, options, case), runs)
    return Sample(np.array(ends, dtype=float), 0, sum(end == case.max_pulls for end in ends))


def _reproduced(runner: Runner, data: Path) -> Iterator[list[str]]:
    def row(policy: str, theirs: Sequence[tuple[Case, float]], runs: int, **options: float) -> list[str]:
        samples = [_sample(runner, policy, case, runs, options) for case, _ in theirs]
        means = [mean for _, mean in theirs]
        ratios = [sample.mean / mean for sample, mean in zip(samples, means, strict=True)]
        name = ", ".join([f"`{policy}`", *(f"`{option}={value:g}`" for option, value in options.items())])
        spread, cut = f"{min(ratios):.2f} to {max(ratios):.2f}", sum(sample.unanswered for sample in samples)
        return [name, str(len(theirs)), str(runner.runs(runs)), report.ratio(samples, means), spread, str(cut)]

    def of(agent: str) -> list[tuple[Case, float]]:
        cells = (cell for cell in datasets.cells(data) if cell.case.delta == DELTA and len(cell.case.means) in ARMS)
        return [(replace(cell.case, max_pulls=CUT), cell.means[agent]) for cell in cells if agent in cell.means]

    yield row("hdoc", of("HDoC_Kano"), 40)
    # On the others it sticks to an arm at the threshold, and the paper's means are cut off.
    yield row("apgai", [(case, mean) for case, mean in of("APGAI") if case.name == "AllWorse"], 40)
    yield row("see", of("SEE_recycle"), 40)
    yield row("see", of("SEE_recycle"), 40, beta_base=1_000)
    yield row("track-and-stop", list(D_TRACKING.items()), 200, unproven_threshold=1)


def _plentiful(runner: Runner) -> Iterator[list[str]]:
    """Of 2,000 arms, the good ones have the mean 1 and the rest 0."""
    for good in (20, 200, 2_000):
        case = Case(f"{good} good", (1.0,) * good + (0.0,) * (2_000 - good), AboveThreshold(0.5), UNIT, DELTA)
        yield [f"{good:,}", *(report.pulls(_sample(runner, policy, case, 20)) for policy in ("pseeb", "see"))]


def _entropy(runner: Runner) -> Iterator[list[str]]:
    """The count of `entropy-elimination` covers all the copies of its parallel simulation."""
    for case in D_TRACKING:
        usable, exact = _sample(runner, "gap-entropy", case, 100), _sample(runner, "entropy-elimination", case, 5)
        yield [case.name, report.pulls(usable), f"{exact.mean:.0e}"]


def tables(runner: Runner, data: Path) -> None:
    headers = ["Policy", "Instances", "Runs of each", "Ours / published", "Range", "Runs cut"]
    report.table("Published policies, beside their papers", headers, _reproduced(runner, data))
    report.table("As good arms become plentiful", ["Good arms", "`pseeb`", "`see`"], _plentiful(runner))
    report.table("Gap entropy", ["Instance", "`gap-entropy`", "`entropy-elimination`"], _entropy(runner))
