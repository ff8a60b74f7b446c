"""Answers of several arms: the cases of the benchmark, and those of the audit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.cases import CONTROL, Case
from benchmarks.hardest import DELTA, JUST_GOOD, Trial, in_batches
from benchmarks.running import simulated
from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Bounded

RATE, TOLERANCE = 0.3, 0.4
"""In the audit. The tolerance is wide, so that runs are short."""
GOOD = RATE + JUST_GOOD * TOLERANCE
PULLS_A_PERIOD = 25
"""For each arm."""


@dataclass(frozen=True)
class Measured:
    case: Case
    published: str | None
    """The policy that it is compared with."""
    runs: int = 300


def _all_above(name: str, means: tuple[float, ...], threshold: float) -> Measured:
    return Measured(Case(f"All above {threshold}, of {name}", means, AboveThreshold(threshold, count="all")), "hdoc")


def _top(count: int, name: str, means: tuple[float, ...], tolerance: float) -> Measured:
    case = Case(f"Top {count} of {name}; tolerance {tolerance}", means, BestArm(tolerance, count=count))
    return Measured(case, "lucb", 100)


def measured(data: Path) -> Iterator[Measured]:
    """Those that need published data are left out without it."""
    spread = (*[0.1] * 3, 0.35, 0.45, 0.55, 0.65, *[0.9] * 3)
    yield _all_above("0.1 (three), 0.35, 0.45, 0.55, 0.65 and 0.9 (three)", spread, 0.5)
    yield _all_above("0.1, 0.2, ... 0.6", (0.1, 0.2, 0.3, 0.4, 0.5, 0.6), 0.35)
    yield _all_above("0.55 (three) and 0.45 (seven)", (*[0.55] * 3, *[0.45] * 7), 0.5)
    yield _top(3, "ten from 0.3 to 0.7", tuple(np.linspace(0.3, 0.7, 10).tolist()), 0.02)
    yield _top(5, "0.6 (five) and 0.5 (fifteen)", (*[0.6] * 5, *[0.5] * 15), 0.02)
    if (path := data / datasets.MMLU_PRO).exists():
        scores = tuple(datasets.scores(path).mean(axis=1).tolist())
        yield _all_above("28 models on MMLU-Pro", scores, 0.6)
        yield _top(3, "28 models on MMLU-Pro", scores, 0.01)
    if (data / datasets.CAPTIONS).exists():
        name, goal = "Five above 0.35, of the 3,925 captions; tolerance 0.02", AboveThreshold(0.35, 0.02, count=5)
        yield Measured(Case(name, datasets.captions(data, 558), goal, Bounded(0, 1)), None, 40)


def _at_the_edges(arms: int, delta: float) -> list[Case]:
    """Each arm can make the answer wrong, by a hair. `arms` does not count a control."""
    few = 2 if arms < 10 else 5
    mixed, top = (*[GOOD] * (arms // 2), *[RATE] * (arms - arms // 2)), (*[GOOD] * few, *[RATE] * (arms - few))
    every = AboveThreshold(RATE, TOLERANCE, count="all")
    controlled = BeatsControl(CONTROL, tolerance=TOLERANCE, count="all")
    case = partial(Case, delta=delta)
    return [
        case("All; every arm is at the bar", (RATE,) * arms, every),
        case("All; every arm is at the bar plus the tolerance", (GOOD,) * arms, every),
        case("All that beat a control; half are at each", (RATE, *mixed), controlled),
        case("A few; one too few are good, and the rest are at the bar", (*top[1:], RATE), replace(every, count=few)),
        case("The top few; the rest tie, the tolerance below them", top, BestArm(TOLERANCE, count=few)),
    ]


def trials(arms: int, delta: float = DELTA) -> Iterator[Trial]:
    for case in _at_the_edges(arms, delta):
        is_slow = arms >= 10 and case.goal.count != "all"  # Its usual epochs would take ten times as long to run.
        yield Trial(case.name, case, partial(in_batches, 4 * arms) if is_slow else simulated("auto"))


def with_a_period(arms: int, delta: float = DELTA) -> list[Case]:
    at_the_bar, just_good, *_, top = _at_the_edges(arms, delta)
    return [
        replace(case, name=f"{case.name}; {arms} arms and a period", period=PULLS_A_PERIOD * arms)
        for case in (at_the_bar, just_good, top)
    ]


def of_very_many(delta: float = DELTA) -> Iterator[Case]:
    """With so many arms the top k go by seats, and arms near a bar draw on a reserve."""
    yield Case("The top 2 of 60", (GOOD, GOOD, *[RATE] * 58), BestArm(TOLERANCE, count=2), delta=delta)
    near = (*[0.5] * 10, *[0.5 + JUST_GOOD * 0.06] * 10, *[0.0] * 490)
    yield Case("All of 510, of which 20 are near the bar", near, AboveThreshold(0.5, 0.06, count="all"), delta=delta)
