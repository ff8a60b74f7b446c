"""Bets on binary and bounded rewards: each pull multiplies the wealth by 1 + stake * Y, and the null makes E[Y] <= 0.

For two arms, Y draws on nothing but the coin that chose between them, so it stays fair when all the means drift.
Section 2 has the proof.
"""

from typing import NamedTuple

import numpy as np

from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design

MOST_AT_RISK = 0.9
"""The largest part of a wealth that one pull can lose. More suits huge effects, and makes a mishap dearer."""


class Payoff(NamedTuple):
    """For each leg, Y = worst + slope * (the reward's distance from the end of the range that is bad for the bet)."""

    worst: Floats
    slope: Floats
    scale: Floats
    """E[Y] = scale * D, given that the pull goes to one of the legs."""
    fall: Floats
    """How far below its centre a leg's reward can take the excess."""


class Bets(NamedTuple):
    """An epoch's pulls, grouped on the first axis by their return, stake * Y."""

    times: Floats
    returns: Floats
    leverage: Floats
    """By how much a return moves with the null's bound."""

    def gains(self) -> Floats:
        return np.asarray((self.times * np.log1p(self.returns)).sum(axis=0))

    def slopes(self) -> tuple[Floats, Floats, Floats]:
        rate = self.leverage / (1 + self.returns)
        # log(1 + x) is at least x - x^2 / 2 above 0, and at least x - x^2 down to -0.68.
        return (self.times * rate).sum(axis=0), (self.times * rate**2).sum(axis=0), 0.68 / rate.max(axis=0)


class BoundedRule(Rule):
    def __init__(self, design: Design) -> None:
        reward = design.reward
        self.low, self.high = (-reward.high, -reward.low) if design.goal.minimize else (reward.low, reward.high)
        self._span = self.high - self.low
        super().__init__(design)

    def _estimate(self) -> None:
        totals, extreme = self.past.totals, self._span**2 / 4
        middle = self.low + self._span / 2
        level = middle + totals.count @ (totals.mean - middle) / (self.seen + 1)
        overall = totals.count @ totals.mean / max(self.seen, 1)
        squares = totals.squares.sum() + totals.count @ (totals.mean - overall) ** 2
        # One imagined extreme reward keeps a run of zeros from passing for certainty.
        pooled = (squares + (min(extreme, squares) if squares > 1e-12 * extreme else extreme)) / (self.seen + 1)
        # An arm's own rewards take over from everyone's once a few extreme ones could have shown up.
        own = totals.count / (totals.count + 2 * extreme / pooled)
        self.centre = level + own * (totals.mean - level)
        spread = totals.squares / np.maximum(totals.count, 1) + (totals.mean - self.centre) ** 2
        # Its variance waits longer, or an arm with few successes would look sure to be bad.
        own = totals.count / (totals.count + 80 * extreme / pooled)
        self.variance = np.maximum(pooled + own * (spread - pooled), 1e-12 * pooled)
        self.pulls_per_news = float(4 * extreme / pooled)

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        return self._bets(nulls, arms, epoch).gains()

    def slopes(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> tuple[Floats, Floats, Floats]:
        return self._bets(nulls, arms, epoch).slopes()

    def _bets(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Bets:
        payoff = self._payoff(nulls, arms, epoch, self.centre[arms])
        return self._settled(
            nulls, arms, epoch, payoff, self._capped(self._stakes(nulls, arms, epoch, payoff), payoff.worst)
        )

    def _payoff(self, nulls: Nulls, arms: Ints, epoch: Epoch, centre: Floats) -> Payoff:
        if len(arms) == 1:
            balance, scale = np.ones(arms.shape), np.ones(arms.shape[1:])
        else:  # Each leg is weighed by the other's probability, which cancels its own.
            shares = epoch.shares[arms]
            balance = shares[::-1] / shares.sum(axis=0)
            scale = balance[0] * balance[1]
        size = np.abs(nulls.weights)
        fall = size * np.where(nulls.weights > 0, centre - self.low, self.high - centre)
        return Payoff(scale * nulls.excess(centre) - balance * fall, balance * size, scale, fall)

    def _stakes(self, nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff) -> Floats:
        variance = (payoff.slope * np.abs(nulls.weights) * self.variance[arms]).sum(axis=0)
        largest = 1 / np.maximum(np.sqrt(variance), payoff.fall.max(axis=0) / (1.5 * len(arms)))
        return self.grid.stakes(variance, largest, self.centre[arms[-1]], self.seen)

    def _capped(self, stakes: Floats, worst: Floats) -> Floats:
        return np.asarray(stakes / np.maximum(1, stakes * (-worst.min(axis=0) / MOST_AT_RISK)[..., None]))

    def _settled(self, nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff, stakes: Floats) -> Bets:
        tally = epoch.tally
        count, mean = tally.count[arms], tally.mean[arms]
        distance = np.where(nulls.weights > 0, mean - self.low, self.high - mean)
        moved = (distance > 0) & (count > 0)
        # Of all rewards with this count, mean and spread, the wealth is least when `hits` of them lie at `peak` and
        # the rest at the bad end. Binary rewards do, so for them this is exact. A missing one is at the bad end.
        peak = np.where(moved, distance + tally.squares[arms] / np.where(moved, count * distance, 1), self._span)
        hits = np.where(moved, count * distance / peak, 0)
        misses = count + epoch.missing[arms] - hits
        returns = stakes * np.concatenate([payoff.worst, payoff.worst + payoff.slope * peak])[..., None]
        return Bets(np.concatenate([misses, hits])[..., None], returns, stakes * payoff.scale[..., None])
