"""Experiments with a seven-day window and delayed conversions, through the server's state machine."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import NamedTuple, TypeAlias
from unittest.mock import patch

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
    policy: str = "auto"
    leased: bool = False
    steered: bool = True
    steady: bool = False
    steps_a_day: int = 12
    """Users come, and conversions are reported, this many times a day."""


class Run(NamedTuple):
    days: float
    wrong: bool
    last_arm_users: int
    warned: float
    """The day on which an arm first looked broken, or NaN."""


def run(delayed: Delayed, rng: np.random.Generator) -> Run:
    if not delayed.steered:
        with patch("stoprule.server.machine.epochs.planning.Planner.early_tally", return_value=None):
            return run(replace(delayed, steered=True), rng)
    case, design, often = delayed.case, delayed.case.design(delayed.policy), delayed.steps_a_day
    driver = Driver(
        **{name: getattr(design, name) for name in ("arms", "goal", "reward", "delta", "policy", "max_pulls")},
        window=timedelta(days=WINDOW_DAYS),
        grace=timedelta(0),
        missing=0,
        steady=delayed.steady,
        lease=DAY / often if delayed.leased else None,
        seed=int(rng.integers(2**32)),
    )
    rates, users, warned, step = np.array(case.means), 0, np.nan, 0
    due: defaultdict[int, list[int | str]] = defaultdict(list)
    while not driver.result and step < MOST_DAYS * often:
        keys, arms = _serve(driver, round(delayed.users_a_day / often), step)
        users += int(np.count_nonzero(arms == len(rates) - 1))
        for place in np.flatnonzero(rng.random(len(arms)) < rates[arms]).tolist():
            due[step + int(delayed.delays[arms[place]](rng, 1)[0] * often)].append(keys[place])
        if converted := due.pop(step, []):
            (driver.report_units if delayed.leased else driver.report_batch)(converted, [1.0] * len(converted))
        driver.jump(DAY / often)
        step += 1
        if np.isnan(warned) and delayed.policy == "fixed" and _looks_broken(driver):
            warned = step / often
    answered = driver.result and driver.result.outcome in (Outcome.ARM, Outcome.NONE)
    return Run(step / often, bool(answered and design.is_wrong(rates, driver.result.arm)), users, warned)


def _serve(driver: Driver, users: int, step: int) -> tuple[Sequence[int | str], np.ndarray]:
    """The keys that rewards go by, and the arms."""
    if not driver.experiment.settings.lease:
        batch = driver.next_batch(users)
        return batch.ids, np.array(batch.arms, dtype=int)
    lease, units = driver.lease(), [f"{step} {user}" for user in range(users)]
    return units, np.array(driver.expose(lease, units)[0] if lease.bounds else [], dtype=int)


def _looks_broken(driver: Driver) -> bool:
    return any(warning.code == "arm_looks_broken" for warning in driver.status(brief=True).warning_details)


_LIFT = BeatsControl(CONTROL, tolerance=0.005)
TEN_VARIANTS = Delayed(cases.TEN_VARIANTS, [usual] * 11)
BROKEN = Delayed(Case("Control 5%, 4.9%, 5.8% and 0.5%", (0.05, 0.049, 0.058, 0.005), _LIFT), [usual] * 4)
LATE = Delayed(
    Case("Control 5%, 4.9%, 4.8%, and 6% only after day 3", (0.05, 0.049, 0.048, 0.06), _LIFT),
    [at_once] * 3 + [after_day_three],
)
LATE_BEST = replace(LATE, case=replace(LATE.case, name="The best of the same four", goal=BestArm(0.005)))
BROKEN_BEST = replace(BROKEN, case=replace(BROKEN.case, name="The best of those with 0.5%", goal=BestArm(0.005)))
NO_LIFT = Delayed(cases.NO_LIFT, [usual] * 5)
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


def _runs(runner: Runner, delayed: Delayed) -> Floats:
    return np.array(runner.repeat(delayed.case.name, partial(run, delayed), RUNS), dtype=float).T


def _mean(values: Floats, digits: int = 1) -> str:
    return f"{values.mean():,.{digits}f} ± {values.std(ddof=1) / len(values) ** 0.5:,.{digits}f}"


def _steering_rows(runner: Runner) -> Iterator[list[str]]:
    for delayed in (TEN_VARIANTS, BROKEN, replace(BROKEN, leased=True), BROKEN_BEST, LATE, LATE_BEST, NO_LIFT):
        blind, steered = (_runs(runner, replace(delayed, steady=True, steered=steered)) for steered in (False, True))
        name = delayed.case.name + ", assigned locally" * delayed.leased
        days = _mean(blind[0]), _mean(steered[0]), f"{steered[0].mean() / blind[0].mean():.2f}"
        yield [name, *days, _mean(blind[2], 0), _mean(steered[2], 0), f"{steered[1].mean():.0%}"]


def _weekly_rows(runner: Runner) -> Iterator[list[str]]:
    for delayed in (TEN_VARIANTS, BROKEN, *STARVED):
        days, wrong, users, _ = _runs(runner, delayed)
        yield [delayed.case.name, _mean(days), _mean(users, 0), f"{wrong.mean():.0%}"]


def by_default(runner: Runner) -> None:
    report.table("Whole weeks by default", ["Instance", "Days", "Last arm's users", "Wrong"], _weekly_rows(runner))


def _warning_rows(runner: Runner) -> Iterator[list[str]]:
    for rate in (0, 0.005, 0.0125, 0.025, 0.05):
        case = Case(f"Three at 5% and one at {rate:.2%}", (0.05, 0.05, 0.05, rate), _LIFT, max_pulls=35_000)
        warned = _runs(runner, replace(BROKEN, case=case, policy="fixed"))[3]
        days = warned[warned <= WINDOW_DAYS]
        yield [case.name, f"{len(days) / len(warned):.0%}", f"{np.median(days):.1f}" if len(days) else "-"]


def steering(runner: Runner) -> None:
    headers = ["Days, blind", "Days, steered", "Ratio", "Last arm's users, blind", "Steered", "Wrong"]
    report.table("Early rewards steer `auto`, with steady means", ["Instance", *headers], _steering_rows(runner))
    headers = ["Instance", "Warned within the window", "Median day"]
    report.table("An arm that looks broken, under `fixed`", headers, _warning_rows(runner))
