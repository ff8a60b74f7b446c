"""Users drawn one by one, each with a covariate and a reward for every arm, so that methods can share their draws."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from benchmarks.running import Ending
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.details import Detail, Observed
from stoprule.policies.core.epochs import Epoch, Periods, Situation, Tally
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.tracks import MAIN
from stoprule.policies.design.design import Design
from stoprule.policies.monitor import Monitor
from stoprule.policies.registry import create_policy
from stoprule.policies.summaries import with_observed

BLOCK = 4_096
PERIOD = 2_800
"""The pulls in a period, if the design has one."""


class Users(NamedTuple):
    covariates: Floats
    """NaN is absent."""
    rewards: Floats
    """The axes are (arm, user). For a ratio these are the numerators."""
    denominators: Floats | float = 1.0


Population: TypeAlias = Callable[[np.random.Generator, Ints], Users]
"""From the users' places in the order of arrival."""
Split: TypeAlias = Callable[[int], Floats]
"""From the pulls so far to the arms' shares."""


class Arrivals:
    """The same seed gives the same users and the same coins, however many are taken at a time."""

    def __init__(self, population: Population, seed: int) -> None:
        self._population, self._rng = population, np.random.default_rng(seed)
        self._waiting: list[Floats] = []
        self.pulls = 0

    def take(self, count: int, shares: Floats) -> tuple[Observed, Floats]:
        """The next pulls, and their denominators."""
        while (ready := len(self._waiting[0]) if self._waiting else 0) < count:
            covariates, rewards, denominators = self._population(self._rng, self.pulls + ready + np.arange(BLOCK))
            block = [self._rng.random(BLOCK), covariates, rewards.T, np.broadcast_to(denominators, rewards.shape).T]
            self._waiting = (
                [np.concatenate(parts) for parts in zip(self._waiting, block, strict=True)] if ready else block
            )
        coins, covariates, rewards, denominators = (column[:count] for column in self._waiting)
        self._waiting, self.pulls = [column[count:] for column in self._waiting], self.pulls + count
        arms, users = shares.cumsum()[:-1].searchsorted(coins, side="right"), np.arange(count)
        return Observed(arms, rewards[users, arms], covariates), denominators[users, arms]


def run_design(design: Design, arrivals: Arrivals, budget: int, cohort: int = 0, split: Split | None = None) -> Ending:
    """With a `cohort`, the pulls come so many at a time, and only as sums. A `split` overrides the design's weights."""
    arms, rng = len(design.arms), np.random.default_rng(0)
    monitor = Monitor(policy := create_policy(design))
    weights = design.shares(design.weights) if design.weights else None
    while not (verdict := policy.verdict()) and (left := budget - arrivals.pulls) > 0:
        limit = min(left, PERIOD - arrivals.pulls % PERIOD) if design.period else left
        weights = split(arrivals.pulls) if split else weights
        plan = policy.plan(Situation(rng, np.zeros(arms), limit, np.zeros(arms, dtype=bool), weights))
        assert plan is not None  # No arm is retired.
        (observed, denominators), terms = arrivals.take(cohort or plan.length, plan.shares), None
        if monitor.main.ratio:
            scores, terms = monitor.main.ratio.of_pulls(observed.arms, observed.rewards, denominators)
            observed = observed._replace(rewards=scores)
        epoch = Epoch.empty(plan.shares)
        if cohort:
            sums = Pairs.of(observed.arms, np.nan_to_num(observed.covariates), observed.rewards)
            tally = Tally.of(arms, observed.arms, observed.rewards)
            epoch = replace(epoch, tally=tally, detail=Detail(cohort=sums, terms=terms))
        else:
            epoch = with_observed(epoch, MAIN, observed, replace(monitor.main.detail(observed), terms=terms))
        monitor.fold(replace(epoch, closes=Periods()) if design.period and not arrivals.pulls % PERIOD else epoch)
    return Ending(
        arrivals.pulls, bool(verdict), design.arms[verdict.arm] if verdict and verdict.arm is not None else None
    )
