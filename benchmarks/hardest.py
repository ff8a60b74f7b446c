"""The audit's cases: in each, an answer is wrong by a hair, and so as tempting as a wrong answer can be.

Each goal runs with each reward model under these conditions. The `NoWorseThan` cases are relative, and minimise.

- At the boundary: one arm is exactly at the bar. For `BestArm`, two arms are just over the tolerance apart.
- Just good, with delay: one arm is just past the tolerance, and each reward arrives late.
- Near ties, with drift: arms lie at the bar, just under it and just past the tolerance, and all means jump together.
- Near ties, in large batches: the same arms are steady, and epochs are 25 times as long as the usual first one.
- A rate of 0.1%, and skewed revenue: as at the boundary. Only the models that fit such rewards have these two.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benchmarks.cases import CONTROL, Case, numbered
from benchmarks.running import Ending, Method, simulated
from benchmarks.tapes import drive
from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    NoWorseThan,
    Resample,
    Spread,
    SubGaussian,
)
from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.simulation.distributions import Distribution, World

GOALS = (AboveThreshold, BeatsControl, NoWorseThan, BestArm)
DELTA = 0.05
JUST_GOOD = 1 + 1e-6
"""An arm's place counts tolerances from the bar, or for `BestArm` from the other arms."""
DELAY, BATCH, PHASE = 50, 300, 60
"""In pulls: how late a reward is, how long a large epoch is, and how often drifting means jump."""


@dataclass(frozen=True)
class Rewards:
    model: RewardModel
    shape: Callable[[float], Distribution]
    """The distribution with a given mean."""
    mean: float
    tolerance: float
    """It is wide, so that runs are short."""


@dataclass(frozen=True)
class Trial:
    condition: str
    case: Case
    method: Method


def revenue(mean: float, buyers: float = 0.01) -> Resample:
    """Zeros and lognormal orders. At a mean of 1 and 1% buyers, the deviation is 15 and the largest order 2,500."""
    z = np.linspace(-4, 4, 33)
    chances, orders = np.exp(-z * z / 2), np.exp(0.91 * z)
    chances *= buyers / chances.sum()
    return Resample([0, *orders * mean / (orders @ chances)], [1 - buyers, *chances])


def clicks(rate: float) -> Resample:
    return Resample([0, 1], [1 - rate, rate])


ORDINARY = (
    Rewards(Binary(), float, 0.4, 0.22),
    Rewards(Bounded(0, 1), partial(Spread, deviation=0.25), 0.4, 0.14),
    Rewards(SubGaussian(0.25), float, 0.4, 0.12),
    Rewards(Continuous(), partial(Spread, deviation=0.25), 0.4, 0.13),
)
RARE = (Rewards(Binary(), float, 0.001, 0.004), Rewards(Continuous(), clicks, 0.001, 0.003))
SKEWED = (Rewards(Bounded(0, 12_000), revenue, 1, 3), Rewards(Continuous(), revenue, 1, 1.5))


def trials(delta: float = DELTA) -> Iterator[Trial]:
    auto = simulated("auto")
    for goal in GOALS:
        # With one candidate, a single test has the whole of delta.
        on_bar, just_good = ([0, JUST_GOOD],) * 2 if goal is BestArm else ([0], [JUST_GOOD])
        crowd = [-0.02, 0, JUST_GOOD]
        drifting = [-0.02, 0] if goal is AboveThreshold else crowd  # Against a number, no good arm stays good.
        for rewards in ORDINARY:
            case = partial(edge_case, goal, rewards, delta)
            yield Trial("At the boundary", case(on_bar), auto)
            yield Trial("Just good, with delay", replace(case(just_good), delay=DELAY), auto)
            yield Trial("Near ties, with drift", case(drifting), partial(_drift, case(drifting, fall=0.1)))
            narrow = edge_case(goal, _narrow(rewards), delta, crowd)
            yield Trial("Near ties, in large batches", narrow, partial(in_batches, BATCH))
        # Until its rare large rewards turn up, an arm looks both worse and steadier than it is.
        for condition, kinds in {"Rate of 0.1%": RARE, "Skewed revenue": SKEWED}.items():
            for rewards in kinds:
                rare = edge_case(goal, rewards, delta, just_good if goal is AboveThreshold else on_bar)
                yield Trial(condition, rare, auto)


def rarer_buyers() -> Iterator[tuple[float, Case]]:
    """Half of a just good arm's mean is steady, and the other half comes from ever rarer and larger orders."""
    for buyers in (0.1, 0.03, 0.01, 0.003, 0.001):
        means = (Resample([0.25, 0.75, 0.5 / buyers + 0.5], [(1 - buyers) / 2, (1 - buyers) / 2, buyers]),)
        yield buyers, Case(f"buyers {buyers}", means, AboveThreshold(0.5, 0.499), Continuous(), DELTA)


def edge_case(kind: type[Goal], rewards: Rewards, delta: float, places: Sequence[float], fall: float = 0) -> Case:
    """With `fall`, the means are lower by that much, and the goal is the same."""
    base, tolerance = rewards.mean - fall, rewards.tolerance
    goal: Goal
    if kind is NoWorseThan:  # This one is relative and minimises: it accepts a rise by the tolerance.
        ratio = tolerance / rewards.mean
        goal = NoWorseThan(CONTROL, ratio, ratio, relative=True, minimize=True)
        means = [base, *(base * (1 + ratio * (1 - place)) for place in places)]
    elif kind is AboveThreshold:
        goal = AboveThreshold(rewards.mean, tolerance / 2)
        means = [base + place * tolerance / 2 for place in places]
    else:
        goal = BestArm(tolerance) if kind is BestArm else BeatsControl(CONTROL, tolerance=tolerance)
        means = [base] * (kind is BeatsControl) + [base + place * tolerance for place in places]
    name = f"{kind.__name__} {rewards.model} {rewards.mean} {tolerance} {places}"
    return Case(name, tuple(map(rewards.shape, means)), goal, rewards.model, delta)


def _narrow(rewards: Rewards) -> Rewards:
    return replace(rewards, tolerance=rewards.tolerance / math.sqrt(5))


class _Drifting:
    def __init__(self, worlds: Sequence[World]) -> None:
        self._worlds, self._pulls = worlds, 0

    def tally(self, count: Ints, rng: np.random.Generator) -> Tally:
        world = self._worlds[self._pulls // PHASE % len(self._worlds)]
        self._pulls += int(count.sum())
        return world.tally(count, rng)


def _drift(fallen: Case, case: Case, runs: int, seed: int) -> Iterator[Ending]:
    worlds = [World(case.design(), numbered(phase.means)) for phase in (fallen, case)]
    return (drive("auto", case, _Drifting(worlds), rng) for rng in np.random.default_rng(seed).spawn(runs))


def in_batches(length: int, case: Case, runs: int, seed: int) -> Iterator[Ending]:
    world = World(case.design(), numbered(case.means))
    return (drive("auto", case, world, rng, length) for rng in np.random.default_rng(seed).spawn(runs))
