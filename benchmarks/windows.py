"""Experiments with a seven-day window and delayed conversions, through the server's state machine on a moved clock.

The benchmark's cases have the default whole weeks. The audit's have steady means, so that `auto` steers freely by early
rewards, and each arm has another delay: it converts only after day 3, or at once, or mostly within hours.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from benchmarks import cases, report
from benchmarks.cases import CONTROL, Case
from benchmarks.running import Runner
from stoprule.policies import AboveThreshold, BeatsControl, BestArm, NoWorseThan, Outcome
from stoprule.policies.core.arrays import Floats
from tests.support.driver import Driver

DAY, WINDOW_DAYS, MOST_DAYS = timedelta(days=1), 7, 120
RUNS = 100

Delays: TypeAlias = Callable[[np.random.Generator, int], Floats]
"""Draws the days from a pull to its conversion."""


def usual(rng: np.random.Generator, size: int) -> Floats:
    """60% come within six hours, and the rest at any time in the week."""
    return np.where(rng.random(size) < 0.6, rng.uniform(0, 0.25, size), rng.uniform(0.25, WINDOW_DAYS, size))


def at_once(rng: np.random.Generator, size: int) -> Floats:
    return np.zeros(size)


def after_day_three(rng: np.random.Generator, size: int) -> Floats:
    return rng.uniform(3, WINDOW_DAYS, size)


def after_day_two(rng: np.random.Generator, size: int) -> Floats:
    return rng.uniform(2, 3, size)


@dataclass(frozen=True)
class Delayed:
    case: Case
    delays: Sequence[Delays]
    """By arm."""
    users_a_day: int = 5_000
    steady: bool = False
    steps_a_day: int = 12
    """Users come, and conversions are reported, this many times a day."""


class Run(NamedTuple):
    days: float
    wrong: bool
    last_arm_users: int


def run(delayed: Delayed, rng: np.random.Generator) -> Run:
    case, design, often = delayed.case, delayed.case.design(), delayed.steps_a_day
    driver = Driver(
        **{name: getattr(design, name) for name in ("arms", "goal", "reward", "delta", "policy", "max_pulls")},
        window=timedelta(days=WINDOW_DAYS),
        grace=timedelta(0),
        missing=0,
        steady=delayed.steady,
        seed=int(rng.integers(2**32)),
    )
    rates, users, step = np.array(case.means), 0, 0
    due: defaultdict[int, list[int]] = defaultdict(list)
    while not driver.result and step < MOST_DAYS * often:
        batch = driver.next_batch(round(delayed.users_a_day / often))
        arms = np.array(batch.arms, dtype=int)
        users += int(np.count_nonzero(arms == len(rates) - 1))
        for place in np.flatnonzero(rng.random(len(arms)) < rates[arms]).tolist():
            due[step + int(delayed.delays[arms[place]](rng, 1)[0] * often)].append(batch.ids[place])
        if converted := due.pop(step, []):
            driver.report_batch(converted, [1.0] * len(converted))
        driver.jump(DAY / often)
        step += 1
    answered = driver.result and driver.result.outcome in (Outcome.ARM, Outcome.NONE)
    return Run(step / often, bool(answered and design.is_wrong(rates, driver.result.arm)), users)


_LIFT = BeatsControl(CONTROL, tolerance=0.005)
TEN_VARIANTS = Delayed(cases.TEN_VARIANTS, [usual] * 11)
BROKEN = Delayed(Case("Control 5%, 4.9%, 5.8% and 0.5%", (0.05, 0.049, 0.058, 0.005), _LIFT), [usual] * 4)
STARVED = (
    Delayed(
        Case("Control 1% and 0.1%, 2,000 a day", (0.01, 0.001), BeatsControl(CONTROL, tolerance=0.001)),
        [usual] * 2,
        2_000,
    ),
    Delayed(Case("Control 5%, and 4.5% only after day 2", (0.05, 0.045), _LIFT), [usual, after_day_two]),
    Delayed(Case("Control 5%, and 6% only after day 2", (0.05, 0.06), _LIFT), [usual, after_day_two]),
)


def at_the_limits() -> Iterator[tuple[str, list[Delayed]]]:
    """For each goal, a tempting answer that is wrong by a hair, with delays that favour it or the right one."""
    limits = (
        Case("AboveThreshold", (0.3, 0.3, 0.3), AboveThreshold(0.3, 0.05)),
        Case("BeatsControl", (0.3, 0.3, 0.3), BeatsControl(CONTROL, tolerance=0.05)),
        Case("NoWorseThan", (0.35, 0.2999, 0.2999), NoWorseThan(CONTROL, 0.05, 0.05)),
        Case("BestArm", (0.3501, 0.3, 0.3), BestArm(0.05)),
        Case("BeatsControl, where none is wrong", (0.3, 0.3501, 0.25), BeatsControl(CONTROL, tolerance=0.05)),
    )
    for case in limits:
        delays = [after_day_three, at_once, usual], [at_once, after_day_three, usual]
        yield (
            case.name,
            [Delayed(replace(case, max_pulls=8_000), own, 400, steady=True, steps_a_day=1) for own in delays],
        )


def _mean(values: Floats, digits: int = 1) -> str:
    return f"{values.mean():,.{digits}f} ± {values.std(ddof=1) / len(values) ** 0.5:,.{digits}f}"


def _rows(runner: Runner) -> Iterator[list[str]]:
    for delayed in (TEN_VARIANTS, BROKEN, *STARVED):
        days, wrong, users = np.array(runner.repeat(delayed.case.name, partial(run, delayed), RUNS), dtype=float).T
        yield [delayed.case.name, _mean(days), _mean(users, 0), f"{wrong.mean():.0%}"]


def table(runner: Runner) -> None:
    report.table("Whole weeks", ["Instance", "Days", "Last arm's users", "Wrong"], _rows(runner))
