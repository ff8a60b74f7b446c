"""Bets that weigh every pull alike, so that the wealth as it stands speaks for the average so far (section 8).

Each stake is fixed once, as the rate kappa at which one pull of the experiment, to any arm, earns on the excess.
"""

import math
from abc import abstractmethod

import numpy as np

from stoprule.policies.betting.v1.bounded_bets import MOST_AT_RISK, Bets, Payoff
from stoprule.policies.betting.v1.normal_bets import SubGaussianRule
from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.betting.v1.stakes import EFFECTS
from stoprule.policies.betting.v2.blind_bets import BlindRule
from stoprule.policies.betting.v2.residual_means import ResidualMeanRule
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


class PeriodRule(Rule):
    """It keeps an account for each test, with the axes (entry, kind, test, ...), from which the wealths follow."""

    @abstractmethod
    def blank(self, kinds: int, tests: int) -> Floats:
        """The accounts of no pulls."""

    @abstractmethod
    def account(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        """Those of one epoch. `arms` are as for `gains`."""

    @abstractmethod
    def worth(self, nulls: Nulls, arms: Ints, accounts: Floats) -> tuple[Floats, Curves]:
        """The logarithm of the wealth on each stake, and how it would move with the null."""

    def joined(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def gaps(self, variance: float) -> Floats:
        """The excess that each stake is best for, at an even split."""
        return EFFECTS * math.sqrt(variance)

    def _weigh(self, stakes: Floats, usual: tuple[float, float], least: float) -> None:
        """Spread the wealth over the stakes. Those below `least` look for effects that the tolerance makes needless."""
        low = min(max(usual[0], least), usual[1])
        taper = np.minimum(1, np.minimum((stakes / low) ** (2 if least > usual[0] else 0.8), (usual[1] / stakes) ** 2))
        self.grid.weights = taper / taper.sum()


def _even_rate(design: Design, legs: int) -> float:
    """At an even split, a pull's expected Y is this times the excess."""
    return 1 / (legs * len(design.arms))


class BoundedPeriodRule(BlindRule, PeriodRule):
    """A stake that the shares of some epoch make too risky is lost for good, and the smaller ones go on."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self._design, goal = design, design.goal
        self._weigh(BOUNDED_STAKES, USUAL_BOUNDED, goal.tolerance * (1 if goal.relative else 4 / self._span))

    def blank(self, kinds: int, tests: int) -> Floats:
        return np.zeros((4, kinds, tests, len(BOUNDED_STAKES)))

    def account(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        with np.errstate(divide="ignore"):
            slope, bend, reach = self.slopes(nulls, arms, epoch)
        return np.array([self.gains(nulls, arms, epoch), slope, bend, 1 / reach])

    def joined(self, first: Floats, second: Floats) -> Floats:
        return np.concatenate([first[:3] + second[:3], np.maximum(first[3:], second[3:])])

    def worth(self, nulls: Nulls, arms: Ints, accounts: Floats) -> tuple[Floats, Curves]:
        parts, slope, bend, steepest = accounts
        with np.errstate(divide="ignore"):
            return parts, Curves(slope, bend, 1 / steepest)

    def gaps(self, variance: float) -> Floats:
        return BOUNDED_STAKES * variance / self._span

    def _stakes(self, nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff) -> Floats:
        farthest = np.maximum(self._span * np.abs(nulls.weights).max(axis=0), np.abs(nulls.excess(self._middle(arms))))
        kappa = BOUNDED_STAKES * (_even_rate(self._design, len(arms)) / farthest)[..., None]
        return np.asarray(kappa / (payoff.scale * epoch.shares[arms].sum(axis=0))[..., None])

    def _capped(self, stakes: Floats, worst: Floats) -> Floats:
        return np.asarray(stakes * (stakes * -worst.min(axis=0)[..., None] <= MOST_AT_RISK))

    def _paid(self, gains: Floats, bets: Bets) -> Floats:
        return np.where(bets.leverage > 0, gains, -LARGEST)

    def _middle(self, arms: Ints) -> Floats:
        return np.full(arms.shape, self.low + self._span / 2)


class _NormalPeriodRule(PeriodRule):
    """An epoch of n pulls has the factor exp(kappa n D' - kappa^2 n^2 V / 2), so three sums tell all."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self._design = design
        self._weigh(EFFECTS, USUAL_EFFECTS, 0 if design.goal.relative else design.goal.tolerance / design.reward.sigma)

    def blank(self, kinds: int, tests: int) -> Floats:
        return np.zeros((4, kinds, tests))

    def leg_means(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        return epoch.tally.mean[arms]

    def leg_variances(self, nulls: Nulls, arms: Ints) -> Floats:
        return self.variance[arms]

    def account(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        """The sums of n D', of n, and for each leg of n^2 over its count. An epoch that a leg missed is left out."""
        count, account = epoch.tally.count[arms], self.blank(len(nulls.bounds), arms.shape[-1])
        pulls = float(epoch.tally.count.sum() / epoch.shares.sum()) * count.all(axis=0)
        account[0], account[1] = pulls * nulls.excess(self.leg_means(nulls, arms, epoch)), pulls
        account[2 : 2 + len(arms)] = pulls**2 / np.maximum(count, 1)
        return account

    def worth(self, nulls: Nulls, arms: Ints, accounts: Floats) -> tuple[Floats, Curves]:
        total, pulls, *by_leg = accounts[..., None]
        variances = (nulls.weights**2 * self.leg_variances(nulls, arms))[..., None]
        # Rewards that never varied get a scale from their distance to the null, as in version 1.
        if math.isinf(self._design.reward.sigma):
            variances = np.maximum(variances, nulls.excess(self.centre[arms])[..., None] ** 2)
        kappa = EFFECTS * _even_rate(self._design, len(arms)) / np.sqrt(variances.mean(axis=0))
        kappa = kappa * self.ready[arms][..., None].all(axis=0)
        parts = kappa * total - (kappa**2 * variances * by_leg[: len(arms)]).sum(axis=0) / 2
        return parts, Curves(kappa * pulls, np.zeros(parts.shape), np.full(parts.shape, np.inf))


class SubGaussianPeriodRule(_NormalPeriodRule, SubGaussianRule):
    pass


class ContinuousPeriodRule(ResidualMeanRule, _NormalPeriodRule):
    """Leaving out a warm-up would tilt the average, so every epoch counts, at the variances as they stand."""
