"""Bets on unbounded rewards: the likelihood ratio of an epoch's means, given each arm's count."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stoprule.policies.betting.bets import first_cohort, variances
from stoprule.policies.betting.bets.base import Adjustment, Bets, Estimates
from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.betting.bets.stakes import Grid
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.errors import LARGEST
from stoprule.policies.core.readings import Curves
from stoprule.policies.design.design import Design

LAPSE = 2
"""An epoch pays for more variance once the part that its covariates leave is this many times 1 / sqrt(n) above the
usual. Less guards sooner against covariates that stop coming, and costs pulls while they come."""


class _Wager(NamedTuple):
    gaps: Floats
    """The excess that each stake bets on."""
    noise: Floats
    """The variance of the epoch's excess."""
    usable: Bools

    def slope(self) -> Floats:
        return np.asarray(self.gaps * (self.usable / self.noise)[..., None])


def _wager(grid: Grid, known: Estimates, arms: Ints, epoch: Epoch, by_leg: Floats) -> _Wager:
    """`by_leg` is what one reward of each leg adds to the variance of the excess."""
    count, variance = epoch.tally.count[arms], by_leg.mean(axis=0)
    stakes = grid.stakes(variance, 1 / np.sqrt(variance), known.centre[arms[-1]], known.seen)
    # Two arms' counts must not depend on the epoch's rewards, and they may if it was cut short.
    usable = np.asarray(count.all(axis=0) & (epoch.whole or len(arms) == 1))
    return _Wager(stakes * variance[..., None], (by_leg / np.maximum(count, 1)).sum(axis=0), usable)


def straight(slope: Floats) -> Curves:
    return Curves(slope, np.zeros(slope.shape), np.full(slope.shape, np.inf))


def blended(known: Estimates, nulls: Nulls, plain: Floats, residual: Floats) -> Floats:
    """With a covariate, each leg takes off such a part of its shifts that their unknown mean cancels in the excess."""
    if not known.adjustment:
        return plain
    size = np.abs(nulls.weights)
    part = size.min(axis=0) / size
    return np.asarray((1 - part) * plain + part * residual)


def leg_means(known: Estimates, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
    return blended(known, nulls, epoch.tally.mean[arms], epoch.residual_tally.mean[arms])


def leg_variances(known: Estimates, nulls: Nulls, arms: Ints) -> Floats:
    """What one reward of each leg adds to the variance of the excess. A variance is convex, so a blend's is less."""
    return nulls.weights**2 * blended(known, nulls, known.plain_variance[arms], known.variance[arms])


class SubGaussianBets(Bets):
    def estimate(self, past: Past, adjustment: Adjustment | None = None) -> Estimates:
        variance = np.full(len(self.design.arms), float(self.design.reward.sigma) ** 2)
        return Estimates(past, past.totals.mean, variance, variance, np.ones(len(variance), dtype=bool))

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        wager, excess = self._wager(nulls, arms, epoch), nulls.excess(epoch.tally.mean[arms])
        return np.asarray(wager.slope() * (excess[..., None] - wager.gaps / 2))

    def curves(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Curves:
        return straight(self._wager(nulls, arms, epoch).slope())

    def _wager(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> _Wager:
        return _wager(self.grid, self.known, arms, epoch, leg_variances(self.known, nulls, arms))


class ContinuousBets(Bets):
    """Each arm's variance is estimated from its own earlier rewards, so the guarantee is asymptotic."""

    def __init__(self, design: Design, grid: Grid, *, first_cohorts: bool, fewest: int = 0) -> None:
        """With `first_cohorts`, two arms at nearly even shares may use a first cohort's own variance."""
        super().__init__(design, grid)
        self._first_cohorts, self.fewest = first_cohorts, fewest
        if fewest:
            self.learn(replace(self.known.past, cubes=np.zeros(len(design.arms))))

    def estimate(self, past: Past, adjustment: Adjustment | None = None) -> Estimates:
        return variances.estimate(past, adjustment)

    def expect(self, epoch: Epoch) -> None:
        if not self.known.seen and self._is_first_cohort(epoch):
            self.excused = first_cohort.excused_surprise(epoch.tally)

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        return self._by_trust(lambda known: self._gains(known, nulls, arms, epoch), arms, epoch)

    def curves(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Curves:
        return straight(self._by_trust(lambda known: self._wager(known, nulls, arms, epoch).slope(), arms, epoch))

    def _is_first_cohort(self, epoch: Epoch) -> bool:
        return self._first_cohorts and first_cohort.is_first_cohort(self.known.seen, epoch)

    def _by_trust(self, value: Callable[[Estimates], Floats], arms: Ints, epoch: Epoch) -> Floats:
        """Each test's value, at the variances that it may trust."""
        if len(arms) > 1 and self._is_first_cohort(epoch):
            return value(first_cohort.own_estimates(epoch.tally)) * first_cohort.are_even(arms, epoch)
        if len(arms) > 1 and self.excused is not None:
            surer = first_cohort.surer_estimates(self.known, self.excused)
            return np.where(first_cohort.are_even(arms, epoch), value(surer), value(self.known))
        return value(self.known)

    def _wager(self, known: Estimates, nulls: Nulls, arms: Ints, epoch: Epoch) -> _Wager:
        # Rewards that never varied get a scale from their distance to the null. With none, there is no bet.
        by_leg = np.maximum(nulls.weights**2 * known.variance[arms], nulls.excess(known.centre[arms]) ** 2)
        has_scale = (by_leg > nulls.weights**2 * variances.LEAST_VARIANCE).any(axis=0)
        wager = _wager(self.grid, known, arms, epoch, np.maximum(by_leg, leg_variances(known, nulls, arms)))
        return wager._replace(usable=wager.usable & has_scale & known.ready[arms].all(axis=0))

    def _gains(self, known: Estimates, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        gaps, noise, usable = self._wager(known, nulls, arms, epoch)
        plain, residual, count = epoch.tally, epoch.residual_tally, np.maximum(epoch.tally.count, 1)

        def of_excess(plain: Floats, residual: Floats) -> Floats:
            by_leg = blended(known, nulls, plain[arms], residual[arms])
            return np.asarray((nulls.weights**2 * by_leg / count[arms]).sum(axis=0))

        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            expected, own = noise, plain.squares / count + (plain.mean - known.centre) ** 2
            left = own
            if known.adjustment:
                left = residual.squares / count + (residual.mean - known.adjustment.residuals.totals.mean) ** 2
                # Covariates may stop coming, or stop telling. The epoch then pays for the variance that they left.
                part = np.where(plain.squares > 0, residual.squares / plain.squares, 1)
                part = part * np.maximum(1 - LAPSE * min(1, 2 * abs(1 - part).max()) / np.sqrt(count), 0)
                expected = np.maximum(noise, of_excess(known.plain_variance, known.plain_variance * part))
            # A third of the variance is the epoch's own, so that one huge reward cannot carry a test.
            cost = gaps * ((2 * expected + of_excess(own, left)) / noise / 6)[..., None]
            gains = gaps / noise[..., None] * (nulls.excess(leg_means(known, nulls, arms, epoch))[..., None] - cost)
        return np.where(usable[..., None], np.clip(gains, -LARGEST, LARGEST), 0)
