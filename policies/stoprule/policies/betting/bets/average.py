"""Bets that weigh every pull alike, so that the wealth as it stands speaks for the average so far.

Each stake is fixed once, as the rate kappa at which one pull of the experiment, to any arm, earns on the excess.
"""

import math
from typing import Protocol

import numpy as np

from stoprule.policies.betting.bets.base import Bets
from stoprule.policies.betting.bets.bounded import MOST_AT_RISK, BoundedBets
from stoprule.policies.betting.bets.normal import leg_means, leg_variances, straight
from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.betting.bets.payoffs import Payoff
from stoprule.policies.betting.bets.stakes import EFFECTS, tapered
from stoprule.policies.betting.bets.tails import USUAL, errors_needed
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.errors import LARGEST
from stoprule.policies.core.readings import Curves
from stoprule.policies.design.design import Design

BOUNDED_STAKES, USUAL_BOUNDED = np.geomspace(0.001, 2, len(EFFECTS)), (0.04, 0.5)
"""The excess times the range over the variance, which for rare conversions is the relative lift, and the stretch of it
that gets most of the wealth. A wider stretch suits more experiments, and each a little less."""
USUAL_EFFECTS = (0.01, 0.1)
"""The same stretch for unbounded rewards, in standard deviations. Any stake finds a larger one in a period."""
ENTRIES = 4


class Average(Protocol):
    """It keeps an account for each test, with the axes (entry, kind, test, ...), from which the wealths follow."""

    def blank(self, kinds: int, tests: int) -> Floats:
        """The accounts of no pulls."""

    def account(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        """Those of one epoch. `arms` are as for `Bets.gains`."""

    def joined(self, first: Floats, second: Floats) -> Floats: ...

    def worth(self, nulls: Nulls, arms: Ints, accounts: Floats) -> tuple[Floats, Curves]:
        """The logarithm of the wealth on each stake, and how it would move with the null."""

    def gaps(self, variance: float) -> Floats:
        """The excess that each stake is best for, at an even split."""

    def largest_usual_gap(self, variance: float) -> float:
        """The excess beyond which stakes get little of the wealth."""


def average_weights(design: Design) -> Floats:
    """Stakes that look for effects which the tolerance makes needless get little of the wealth."""
    goal, reward = design.goal, design.reward
    if reward.is_bounded:
        stakes, (low, high) = BOUNDED_STAKES, USUAL_BOUNDED
        least = goal.tolerance * (1 if goal.relative else 4 / (reward.high - reward.low))
    else:
        stakes, (low, high), least = EFFECTS, USUAL_EFFECTS, 0 if goal.relative else goal.tolerance / reward.sigma
    return tapered(stakes, (min(max(low, least), high), 2 if least > low else 0.8), (high, 2))


def _even_rate(design: Design, legs: int) -> float:
    """At an even split, a pull's expected Y is this times the excess."""
    return 1 / (legs * len(design.arms))


class EvenStaking:
    """A stake that the shares of some epoch make too risky is lost for good, and the smaller ones go on."""

    def stakes(self, bets: BoundedBets, nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff) -> Floats:
        middle = np.full(arms.shape, bets.range.low + bets.span / 2)
        farthest = np.maximum(bets.span * np.abs(nulls.weights).max(axis=0), np.abs(nulls.excess(middle)))
        kappa = BOUNDED_STAKES * (_even_rate(bets.design, len(arms)) / farthest)[..., None]
        return np.asarray(kappa / (payoff.scale * epoch.shares[arms].sum(axis=0))[..., None])

    def capped(self, stakes: Floats, worst: Floats) -> Floats:
        return np.asarray(stakes * (stakes * -worst.min(axis=0)[..., None] <= MOST_AT_RISK))

    def paid(self, gains: Floats, leverage: Floats) -> Floats:
        return np.where(leverage > 0, gains, -LARGEST)


class BoundedAverage:
    """The entries are each stake's log-wealth, slope, bend, and the inverse of its reach."""

    def __init__(self, bets: BoundedBets) -> None:
        self._bets = bets

    def blank(self, kinds: int, tests: int) -> Floats:
        return np.zeros((ENTRIES, kinds, tests, len(BOUNDED_STAKES)))

    def account(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        with np.errstate(divide="ignore"):
            curves = self._bets.curves(nulls, arms, epoch)
        return np.array([self._bets.gains(nulls, arms, epoch), curves.slope, curves.bend, 1 / curves.reach])

    def joined(self, first: Floats, second: Floats) -> Floats:
        return np.concatenate([first[:3] + second[:3], np.maximum(first[3:], second[3:])])

    def worth(self, nulls: Nulls, arms: Ints, accounts: Floats) -> tuple[Floats, Curves]:
        parts, slope, bend, steepest = accounts
        with np.errstate(divide="ignore"):
            return parts, Curves(slope, bend, 1 / steepest)

    def gaps(self, variance: float) -> Floats:
        return BOUNDED_STAKES * variance / self._bets.span

    def largest_usual_gap(self, variance: float) -> float:
        return USUAL_BOUNDED[1] * variance / self._bets.span


class NormalAverage:
    """An epoch of n pulls has the factor exp(kappa n D' - kappa^2 n^2 V / 2), so three sums tell all.

    Leaving out the warm-up of `Continuous` would tilt the average, so every epoch counts, at the latest variances.
    """

    def __init__(self, bets: Bets) -> None:
        self._bets = bets

    def blank(self, kinds: int, tests: int) -> Floats:
        return np.zeros((ENTRIES, kinds, tests))

    def account(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        """The sums of n D', of n, and for each leg of n^2 over its count. An epoch that a leg missed is left out."""
        count, account = epoch.tally.count[arms], self.blank(len(nulls.bounds), arms.shape[-1])
        pulls = float(epoch.tally.count.sum() / epoch.shares.sum()) * count.all(axis=0)
        account[0], account[1] = pulls * nulls.excess(leg_means(self._bets.known, nulls, arms, epoch)), pulls
        account[2 : 2 + len(arms)] = pulls**2 / np.maximum(count, 1)
        return account

    def joined(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def worth(self, nulls: Nulls, arms: Ints, accounts: Floats) -> tuple[Floats, Curves]:
        design, known = self._bets.design, self._bets.known
        variances = leg_variances(known, nulls, arms)
        if math.isinf(design.reward.sigma):  # Rewards that never varied get a scale from their distance to the null.
            variances = np.maximum(variances, nulls.excess(known.centre[arms]) ** 2)
        kappa = EFFECTS * _even_rate(design, len(arms)) / np.sqrt(variances.mean(axis=0))[..., None]
        kappa = kappa * known.ready[arms][..., None].all(axis=0)
        total, by_leg = self.moments(nulls, arms, accounts, variances)
        if self._bets.fewest:
            beyond_usual = np.maximum(errors_needed(known.past, nulls, arms, by_leg) - USUAL, 0)
            total = total - beyond_usual * np.sqrt(by_leg.sum(axis=0))
        parts = kappa * total[..., None] - kappa**2 * by_leg.sum(axis=0)[..., None] / 2
        # No wealth rises until its arms are through the gate, so they stay in play and no period is lost to them.
        through = known.past.totals.count[arms][..., None].min(axis=0) >= self._bets.fewest
        return np.where(through, parts, np.minimum(parts, 0)), straight(kappa * accounts[1][..., None])

    def moments(self, nulls: Nulls, arms: Ints, accounts: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """The sum of n D', and each leg's part of its variance. `variances` are those of `leg_variances`."""
        return accounts[0], variances * accounts[2 : 2 + len(arms)]

    def gaps(self, variance: float) -> Floats:
        return EFFECTS * math.sqrt(variance)

    def largest_usual_gap(self, variance: float) -> float:
        return USUAL_EFFECTS[1] * math.sqrt(variance)
