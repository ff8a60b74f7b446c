"""Bets on binary and bounded rewards: each pull multiplies the wealth by 1 + stake * Y, and the null makes E[Y] <= 0.

For two arms, Y draws on nothing but the coin that chose between them, so it stays fair when all the means drift.
But it gains from an imbalance of the counts in proportion to how far its centres are from the rewards, and real
pipelines lose exposures. So no bet gains more than it would with centres near the rewards.
"""

from itertools import product
from typing import Protocol

import numpy as np

from stoprule.policies.betting.bets import payoffs
from stoprule.policies.betting.bets.base import Adjustment, Bets, Estimates
from stoprule.policies.betting.bets.first_cohort import is_first_cohort
from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.betting.bets.payoffs import Payoff, Range, Returns
from stoprule.policies.betting.bets.stakes import Grid
from stoprule.policies.betting.versions import Version
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.mean_bounds import mean_bounds
from stoprule.policies.core.readings import Curves
from stoprule.policies.design.design import Design

MOST_AT_RISK = 0.9
"""The largest part of a wealth that one pull can lose. More suits huge effects, and makes a mishap dearer."""
LEAST_LEFT = 0.02
"""The stakes count on a covariate leaving no less than this part of the variance."""
TOLL = 0.01
"""The nats that a first cohort pays for its slopes, which are known only as well as its centres."""


class Staking(Protocol):
    """How the stakes are chosen."""

    def stakes(self, bets: "BoundedBets", nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff) -> Floats: ...

    def capped(self, stakes: Floats, worst: Floats) -> Floats:
        """So that no pull, whose Y is at least `worst`, puts too much at risk."""

    def paid(self, gains: Floats, leverage: Floats) -> Floats:
        """What the wealths take of these gains."""


class AdaptiveStaking:
    """Stakes that follow the variance of earlier epochs."""

    def stakes(self, bets: "BoundedBets", nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff) -> Floats:
        centre, own = bets.known.centre[arms], bets.known.variance[arms]
        variance = (payoff.slope * np.abs(nulls.weights) * own).sum(axis=0)
        fall = payoff.fall.max(axis=0) / (1.5 * len(arms))
        if bets.boldness is None:
            largest = 1 / np.maximum(np.sqrt(variance), fall)
        else:
            widest = np.maximum((centre - bets.range.low) * (bets.range.high - centre), own)
            width = (own / widest).max(axis=0)
            largest = np.maximum(width, 1e-3) ** -bets.boldness / np.maximum(np.sqrt(variance), np.sqrt(width) * fall)
        return bets.grid.stakes(variance, largest, centre[-1], bets.known.seen)

    def capped(self, stakes: Floats, worst: Floats) -> Floats:
        return np.asarray(stakes / np.maximum(1, stakes * (-worst.min(axis=0) / MOST_AT_RISK)[..., None]))

    def paid(self, gains: Floats, leverage: Floats) -> Floats:
        return gains


class BoundedBets(Bets):
    def __init__(self, design: Design, grid: Grid, version: Version, staking: Staking) -> None:
        reward = design.reward
        self.range = Range(-reward.high, -reward.low) if design.goal.minimize else Range(reward.low, reward.high)
        self.span = reward.high - reward.low
        self.boldness = None if reward.is_binary else version.boldness  # Binary rewards are as wide as can be.
        self._staking, self._stray = staking, version.stray
        self._level_of_centres = version.for_centres * design.delta / (2 * len(design.arms))
        super().__init__(design, grid)

    def estimate(self, past: Past, adjustment: Adjustment | None = None) -> Estimates:
        totals, extreme, seen = past.totals, self.span**2 / 4, int(past.totals.count.sum())
        middle = self.range.low + self.span / 2
        level = middle + totals.count @ (totals.mean - middle) / (seen + 1)
        overall = totals.count @ totals.mean / max(seen, 1)
        squares = totals.squares.sum() + totals.count @ (totals.mean - overall) ** 2
        # One imagined extreme reward keeps a run of zeros from passing for certainty.
        pooled = (squares + (min(extreme, squares) if squares > 1e-12 * extreme else extreme)) / (seen + 1)
        # An arm's own rewards take over from everyone's once a few extreme ones could have shown up.
        own = totals.count / (totals.count + 2 * extreme / pooled)
        centre = level + own * (totals.mean - level)
        spread = totals.squares / np.maximum(totals.count, 1) + (totals.mean - centre) ** 2
        # Its variance waits longer, or an arm with few successes would look sure to be bad.
        own = totals.count / (totals.count + 80 * extreme / pooled)
        variance = plain = np.maximum(pooled + own * (spread - pooled), 1e-12 * pooled)
        if adjustment and (whole := totals.squares.sum()):
            variance = plain * np.clip(adjustment.residuals.totals.squares.sum() / whole, LEAST_LEFT, 1)
        ready = np.ones(len(centre), dtype=bool)
        return Estimates(past, centre, variance, plain, ready, float(4 * extreme / pooled), adjustment)

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        if corners := self._at_corners(nulls, arms, epoch):
            gains = np.min([returns.gains() for returns in corners], axis=0) - TOLL
            return self._staking.paid(gains, corners[0].leverage)
        returns = self._returns(nulls, arms, epoch)
        gains = returns.gains()
        if len(arms) > 1 and ((near := self._near_centres(epoch)) != self.known.centre)[arms].any():
            payoff = self._payoff(nulls, arms, epoch, near[arms])
            other = self._settled(nulls, arms, epoch, payoff, returns.leverage / payoff.scale[..., None])
            gains = np.minimum(gains, other._replace(returns=np.maximum(other.returns, -MOST_AT_RISK)).gains())
        return self._staking.paid(gains, returns.leverage)

    def curves(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Curves:
        if not (corners := self._at_corners(nulls, arms, epoch)):
            return self._returns(nulls, arms, epoch).curves()
        returns = np.array([corner.returns for corner in corners])
        steep = corners[0]._replace(returns=returns.min(axis=0)).curves()
        gentle = corners[0]._replace(returns=returns.max(axis=0)).curves()
        # A slope that is off by e moves the gain by at most |e d| <= toll + e^2 d^2 / (4 toll).
        bend = steep.bend + (steep.slope - gentle.slope) ** 2 / (8 * TOLL)
        return Curves((steep.slope + gentle.slope) / 2, bend, steep.reach)

    def _payoff(self, nulls: Nulls, arms: Ints, epoch: Epoch, centre: Floats) -> Payoff:
        return payoffs.payoff_of(nulls, epoch.shares[arms], centre, self.range)

    def _returns(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Returns:
        """At the centres of the earlier epochs."""
        payoff, adjustment = self._payoff(nulls, arms, epoch, self.known.centre[arms]), self.known.adjustment
        worst = payoffs.worst_with_shifts(nulls, payoff, adjustment.limits) if adjustment else payoff.worst
        stakes = self._staking.capped(self._staking.stakes(self, nulls, arms, epoch, payoff), worst)
        return self._settled(nulls, arms, epoch, payoff, stakes)

    def _settled(self, nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff, stakes: Floats) -> Returns:
        if (residuals := epoch.detail.residuals) and (adjustment := self.known.adjustment):
            times, pays = payoffs.from_the_bins(nulls, arms, residuals, payoff, self.range, adjustment.limits)
        elif self.boldness is None:
            times, pays = payoffs.from_the_end(nulls, arms, epoch, payoff, self.range)
        else:
            times, pays = payoffs.from_the_spread(nulls, arms, epoch, payoff, self.range)
        return Returns(times[..., None], stakes * pays[..., None], stakes * payoff.scale[..., None])

    def _near_centres(self, epoch: Epoch) -> Floats:
        """The past centres, each moved just far enough to agree with the epoch's own rewards, less their shifts."""
        centre = self.known.centre
        if self._stray is None:
            return centre
        tally, count = epoch.residual_tally, np.maximum(epoch.tally.count, 1)
        variance = np.minimum(self.known.variance, (tally.squares + self.span**2) / count)
        radius = self._stray * np.sqrt(variance / count) + 2 * self.span / count
        return np.where(tally.count > 0, np.clip(centre, tally.mean - radius, tally.mean + radius), centre)

    def _at_corners(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> list[Returns]:
        """For two arms in a first cohort: the returns at the ends of an interval for each leg's true mean.

        The stakes are safe for any centres. A gain is concave in the centres, so the least of these is at most the gain
        at the true means, which is fair.
        """
        if len(arms) == 1 or not self._level_of_centres or not is_first_cohort(self.known.seen, epoch):
            return []

        def corners(lows: Floats, highs: Floats) -> list[Payoff]:
            legs = product(*zip(lows[arms], highs[arms], strict=True))
            return [self._payoff(nulls, arms, epoch, np.array(centre)) for centre in legs]

        centre, (low, high) = self.known.centre, self.range
        anywhere = corners(np.full_like(centre, low), np.full_like(centre, high))
        stakes = self._staking.stakes(self, nulls, arms, epoch, self._payoff(nulls, arms, epoch, centre[arms]))
        stakes = self._staking.capped(stakes, np.min([payoff.worst for payoff in anywhere], axis=0))
        likely = corners(*mean_bounds(epoch.tally, epoch.missing, low, high, self._level_of_centres))
        return [self._settled(nulls, arms, epoch, payoff, stakes) for payoff in likely]
