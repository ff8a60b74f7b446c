"""Bets on unbounded rewards: the likelihood ratio of an epoch's means, given each arm's count (section 3)."""

import math

import numpy as np

from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.errors import LARGEST
from stoprule.policies.design.design import Design

SHORTEST_WARM_UP, LONGEST_WARM_UP = 200, 25_000
"""The rewards of an arm that only go to estimate its variance: the fewest if it is steady, the most if it is not.

Shorter ones answer sooner, and err more often on skewed rewards.
"""
CAUTION = 12
"""A variance in doubt is usually too low, and so is the doubt itself, since the largest rewards are yet to come.

A higher value errs less on skewed rewards, and costs pulls until the variance settles.
"""
_LEAST_VARIANCE = LARGEST**-2


class _NormalRule(Rule):
    def slopes(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> tuple[Floats, Floats, Floats]:
        gaps, noise, usable = self._bets(nulls, arms, epoch)
        slope = gaps * (usable / noise)[..., None]
        return slope, np.zeros(slope.shape), np.full(slope.shape, np.inf)

    def _variances(self, nulls: Nulls, arms: Ints) -> tuple[Floats, Bools | bool]:
        """What one reward of each leg adds to the variance of the excess, and whether that can be relied on."""
        return nulls.weights**2 * self.variance[arms], True

    def _bets(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> tuple[Floats, Floats, Bools]:
        """The excess that each stake bets on, the variance of the epoch's excess, and whether the epoch is used."""
        variances, reliable = self._variances(nulls, arms)
        count, variance = epoch.tally.count[arms], variances.mean(axis=0)
        stakes = self.grid.stakes(variance, 1 / np.sqrt(variance), self.centre[arms[-1]], self.seen)
        # Two arms' counts must not depend on the epoch's rewards, and they may if it was cut short.
        usable = np.asarray(count.all(axis=0) & reliable & (epoch.whole or len(arms) == 1))
        return stakes * variance[..., None], (variances / np.maximum(count, 1)).sum(axis=0), usable


class SubGaussianRule(_NormalRule):
    def __init__(self, design: Design) -> None:
        self.variance = np.full(len(design.arms), float(design.reward.sigma) ** 2)
        super().__init__(design)

    def _estimate(self) -> None:
        self.centre = self.past.totals.mean

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        gaps, noise, usable = self._bets(nulls, arms, epoch)
        excess = nulls.excess(epoch.tally.mean[arms])
        return np.asarray(gaps * (usable / noise)[..., None] * (excess[..., None] - gaps / 2))


class ContinuousRule(_NormalRule):
    """Each arm's variance is estimated from its own earlier rewards, so the guarantee is asymptotic."""

    def _estimate(self) -> None:
        totals = self.past.totals
        varied = totals.squares > 0
        # The relative error of the variance. It is near 1 for as long as a single reward accounts for most of it.
        doubt = np.where(varied, np.minimum(self.past.surprise, totals.squares), 1) / np.where(
            varied, totals.squares, 1
        )
        self.centre, margin = totals.mean, 1 + doubt + CAUTION * doubt**2
        self.variance = np.maximum(margin * totals.squares / np.maximum(totals.count - 1, 1), _LEAST_VARIANCE)
        self.ready = totals.count >= np.maximum(SHORTEST_WARM_UP, LONGEST_WARM_UP * doubt**2)
        self.pulls_per_news = 0 if self.ready.sum() >= min(2, len(self.ready)) else math.inf

    def _variances(self, nulls: Nulls, arms: Ints) -> tuple[Floats, Bools | bool]:
        # Rewards that never varied get a scale from their distance to the null. With none, there is no bet.
        variances = np.maximum(nulls.weights**2 * self.variance[arms], nulls.excess(self.centre[arms]) ** 2)
        has_scale = (variances > nulls.weights**2 * _LEAST_VARIANCE).any(axis=0)
        return variances, np.asarray(has_scale & self.ready[arms].all(axis=0))

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        gaps, noise, usable = self._bets(nulls, arms, epoch)
        count, mean = np.maximum(epoch.tally.count[arms], 1), epoch.tally.mean[arms]
        squares = epoch.tally.squares[arms] / count + (mean - self.centre[arms]) ** 2
        observed = (nulls.weights**2 * squares / count).sum(axis=0)
        # A third of the variance is the epoch's own, so that one huge reward cannot carry a test.
        with np.errstate(over="ignore", invalid="ignore"):
            cost = gaps * ((2 + observed / noise) / 6)[..., None]
            gains = gaps / noise[..., None] * (nulls.excess(mean)[..., None] - cost)
        return np.where(usable[..., None], np.clip(gains, -LARGEST, LARGEST), 0)
