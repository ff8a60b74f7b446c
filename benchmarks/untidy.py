"""Traffic as real pipelines deliver it, through the server's state machine and through `analyze`.

In every case the arm "1" is wrong by a hair on average, and the fault is one that could make it look right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from stoprule.analysis import analyze
from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Bounded, Goal, NoWorseThan, Outcome, Result
from stoprule.policies.core.arrays import Floats
from stoprule.policies.design.design import Design
from stoprule.policies.design.sums import Sums
from tests.support.driver import Driver

DAY, WEEK = timedelta(days=1), timedelta(days=7)
RATES = {AboveThreshold: (0.04, 0.05), BeatsControl: (0.05, 0.05), NoWorseThan: (0.05, 0.055), BestArm: (0.0551, 0.05)}
CAP, ORDER, SMALL, HUGE = 100, 60, 20, 500
"""Orders that are small and huge by turns have the usual one's mean once they are clipped."""


@dataclass(frozen=True)
class Fault:
    name: str
    users: Sequence[int]
    """On each day."""
    level: Sequence[float] = (1,)
    """A factor on every arm's rate, by day. Like the next two, it repeats."""
    swing: Sequence[float] = (0,)
    """By what fraction the arm "1" is better than its average."""
    share: Sequence[float] = (0.5,)
    """Its weight, among two arms."""
    swap: bool = False
    """There is a third arm, and two of the three swing against each other."""
    lost: float = 0
    """The greatest part of one arm's exposures that is lost at random."""
    lost_zeros: float = 0
    """The part that the arm "1" loses of the exposures that would count against it."""
    period: timedelta | None = None
    orders: bool = False
    """Rewards are orders, and one arm's lie beyond the cap."""
    pulls: bool = False
    """The users come one by one, and `auto` splits them. Rates are eight times as high, so that few are needed."""


_WEEKDAYS = Fault("Weekday effects", (20_000,) * 14, swing=(0.25, 0.25, *[-0.1] * 5))
_DRIFTS = (
    _WEEKDAYS,
    Fault("A novelty effect", (20_000,) * 14, swing=(0.3, 0.15, *[-0.09] * 12)),
    replace(_WEEKDAYS, name="Arms change places", swap=True),
)
FAULTS = (
    Fault("Up to 2% of one arm's exposures lost", (100_000,) * 4, lost=0.02),
    Fault("One huge first cohort, with that loss", (400_000,), lost=0.02),
    Fault("The level halves midway, with that loss", (100_000,) * 4, level=(1, 1, 0.5, 0.5), lost=0.02),
    Fault("Values out of range", (300,) * 2, orders=True, pulls=True),
    *(replace(fault, name=f"{fault.name}, with a period", period=WEEK) for fault in _DRIFTS),
    replace(_WEEKDAYS, name="Weekday effects, with a period, under `auto`", users=(100,) * 7, period=WEEK, pulls=True),
    Fault("A ramp from 5% while the level falls", (60_000,) * 4, level=(1, 0.3, 0.3, 0.3), share=(0.95, 0.5, 0.5, 0.5)),
    Fault("One arm loses 3% of the users who do not convert", (500_000,) * 4, lost_zeros=0.03),
)


def through_the_machine(kind: type[Goal], fault: Fault, rng: np.random.Generator) -> bool:
    rates, settings = _rates(kind, fault), _settings(kind, fault)
    arms = [str(arm) for arm in range(rates.shape[1])]
    driver = Driver(arms=arms, **settings, seed=int(rng.integers(2**32)), **_served(fault))
    days = _pulled(driver, fault, rates, rng) if fault.pulls else _aggregated(driver, fault, rates, rng)
    for _ in days:
        if driver.result:
            break
    if not driver.result:
        driver.cancel()
    return _is_wrong(driver.experiment.settings, fault, rates, driver.result)


def through_analyze(kind: type[Goal], fault: Fault, rng: np.random.Generator) -> bool:
    rates, lines = _rates(kind, fault), ["date,arm,reward" if fault.pulls else "date,arm,count,sum"]
    odd, days = int(rng.integers(2)), [date(2026, 3, 2) + day * DAY for day in range(len(rates))]
    if fault.pulls:
        for day, users, own in zip(days, fault.users, rates, strict=True):
            arms = rng.integers(len(own), size=users)
            lines += (
                f"{day},{arm},{value:g}" for arm, value in zip(arms, _rewards(fault, own, arms, odd, rng), strict=True)
            )
    else:
        for day, (_, sums) in zip(days, _cohorts(fault, rates, rng), strict=True):
            lines += (f"{day},{arm},{own.count},{own.sum}" for arm, own in sums.items())
    weights = {str(arm): share for arm, share in enumerate(_shares(fault, 0))}
    options = _settings(kind, fault) | {"weights": weights, "cumulative": None if fault.pulls else False}
    with NamedTemporaryFile("w", suffix=".csv") as file:
        print(*lines, sep="\n", file=file, flush=True)
        analysis = analyze(file.name, **options)
    return _is_wrong(analysis.settings, fault, rates, analysis.result)


def _scale(fault: Fault) -> float:
    return 4 * ORDER if fault.orders else 8 if fault.pulls else 1


def _settings(kind: type[Goal], fault: Fault) -> dict[str, Any]:
    """Under a loss at random the alarm only warns, so that it hides no fault of the evidence."""
    bar, tolerance = 0.05 * _scale(fault), 0.005 * _scale(fault)
    goal = {
        AboveThreshold: AboveThreshold(bar, tolerance),
        BeatsControl: BeatsControl("0", tolerance=tolerance),
        NoWorseThan: NoWorseThan("0", 0.1, 0.1, relative=True, minimize=True),
        BestArm: BestArm(0.1, relative=True),
    }[kind]
    reward, on_mismatch = Bounded(0, CAP, clip=True) if fault.orders else Binary(), "warn" if fault.lost else None
    calendar = {"period": fault.period} if fault.period else {"steady": True}  # Those cases last less than a week.
    return {"goal": goal, "reward": reward, "delta": 0.05, "on_mismatch": on_mismatch, **calendar}


def _served(fault: Fault) -> dict[str, Any]:
    return {"window": DAY / 2, "missing": 0, "combine": "sum"} if fault.orders else {}


def _rates(kind: type[Goal], fault: Fault) -> Floats:
    """The true means, by day and arm."""
    days, (rival, tempting) = len(fault.users), RATES[kind]
    swing = np.resize(fault.swing, days) * (-1 if kind is NoWorseThan else 1)
    if not fault.swap:
        rates = [rival + 0 * swing, tempting * (1 + swing)]
    elif kind is BestArm:  # The arm "1" is never the best, but it is always ahead of one of the others.
        rates = [rival * (1 + swing), tempting + 0 * swing, rival * (1 - swing)]
    else:
        rates = [rival + 0 * swing, tempting * (1 + swing), tempting * (1 - swing)]
    return np.transpose(rates) * np.resize(fault.level, days)[:, None] * _scale(fault)


def _shares(fault: Fault, day: int) -> list[float]:
    share = fault.share[day % len(fault.share)]
    return [1 / 3] * 3 if fault.swap else [1 - share, share]


def _cohorts(fault: Fault, rates: Floats, rng: np.random.Generator) -> Iterator[tuple[list[float], dict[str, Sums]]]:
    kept = np.ones(rates.shape[1])
    kept[rng.integers(2)] -= fault.lost * rng.random()
    for day, users in enumerate(fault.users):
        count = rng.binomial(rng.multinomial(users, shares := _shares(fault, day)), kept)
        hits = rng.binomial(count, rates[day])
        count[1] -= rng.binomial(count[1] - hits[1], fault.lost_zeros)
        yield shares, {str(arm): Sums(*own) for arm, own in enumerate(zip(count.tolist(), hits.tolist(), strict=True))}


def _aggregated(driver: Driver, fault: Fault, rates: Floats, rng: np.random.Generator) -> Iterator[None]:
    for day, (shares, sums) in enumerate(_cohorts(fault, rates, rng)):
        began = driver.micros
        driver.jump(DAY)
        driver.report_cohort(str(day), dict(zip(sums, shares, strict=True)), sums, began)
        yield


def _pulled(driver: Driver, fault: Fault, rates: Floats, rng: np.random.Generator) -> Iterator[None]:
    odd = int(rng.integers(2))
    for users, own in zip(fault.users, rates, strict=True):
        batch = driver.next_batch(users)
        driver.report_batch(batch.ids, _rewards(fault, own, np.array(batch.arms, dtype=int), odd, rng).tolist())
        driver.jump(DAY)
        yield


def _rewards(fault: Fault, means: Floats, arms: Any, odd: int, rng: np.random.Generator) -> Floats:
    if not fault.orders:
        return 1.0 * (rng.random(len(arms)) < means[arms])
    orders = np.where(arms == odd, rng.choice([SMALL, HUGE], len(arms)), ORDER)
    return 1.0 * orders * (rng.random(len(arms)) < means[arms] / ORDER)


def _is_wrong(design: Design, fault: Fault, rates: Floats, result: Result) -> bool:
    means = np.average(rates, axis=0, weights=fault.users)
    return result.outcome in (Outcome.ARM, Outcome.NONE) and design.is_wrong(means, result.arm)
