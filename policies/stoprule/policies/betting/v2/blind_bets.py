"""Bets on two arms' bounded rewards in which the counts are never evidence (section 6).

A bet gains from an imbalance of the counts in proportion to how far its centres are from the rewards. That is fair
while the coin is, but real pipelines lose exposures. So no bet gains more than it would with centres near the rewards.
"""

from itertools import product

import numpy as np

from stoprule.policies.betting.v1.bounded_bets import MOST_AT_RISK, Bets, Payoff
from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v2.first_cohort import is_first_cohort
from stoprule.policies.betting.v2.residual_bets import ResidualRule
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.mean_bounds import mean_bounds
from stoprule.policies.design.design import Design

FOR_CENTRES = 0.01
"""The part of delta for a first cohort's centres. More narrows them a little, and costs every experiment pulls."""
STRAY = 3.0
"""A centre is in doubt beyond this many standard errors from an epoch's own mean. Fewer let the counts matter less,
and cost pulls on steady traffic."""
_TOLL = 0.01
"""The nats that a first cohort pays for its slopes, which are known only as well as its centres."""


class BlindRule(ResidualRule):
    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self._level = FOR_CENTRES * design.delta / (2 * len(design.arms))

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        if len(arms) > 1 and is_first_cohort(self.seen, epoch):
            corners = self._at_corners(nulls, arms, epoch)
            return self._paid(np.min([bets.gains() for bets in corners], axis=0) - _TOLL, corners[0])
        bets, near = self._bets(nulls, arms, epoch), self._near_centres(epoch)
        gains = bets.gains()
        if len(arms) > 1 and (near != self.centre)[arms].any():
            payoff = self._payoff(nulls, arms, epoch, near[arms])
            other = self._settled(nulls, arms, epoch, payoff, bets.leverage / payoff.scale[..., None])
            gains = np.minimum(gains, other._replace(returns=np.maximum(other.returns, -MOST_AT_RISK)).gains())
        return self._paid(gains, bets)

    def slopes(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> tuple[Floats, Floats, Floats]:
        if len(arms) == 1 or not is_first_cohort(self.seen, epoch):
            return super().slopes(nulls, arms, epoch)
        corners = self._at_corners(nulls, arms, epoch)
        returns = np.array([bets.returns for bets in corners])
        steep, bend, reach = corners[0]._replace(returns=returns.min(axis=0)).slopes()
        gentle, _, _ = corners[0]._replace(returns=returns.max(axis=0)).slopes()
        # A slope that is off by e moves the gain by at most |e d| <= toll + e^2 d^2 / (4 toll).
        return (steep + gentle) / 2, bend + (steep - gentle) ** 2 / (8 * _TOLL), reach

    def _paid(self, gains: Floats, bets: Bets) -> Floats:
        """What the wealths take of these gains."""
        return gains

    def _near_centres(self, epoch: Epoch) -> Floats:
        """The past centres, each moved just far enough to agree with the epoch's own rewards, less their shifts."""
        tally, count = epoch.residual_tally, np.maximum(epoch.tally.count, 1)
        variance = np.minimum(self.variance, (tally.squares + self._span**2) / count)
        radius = STRAY * np.sqrt(variance / count) + 2 * self._span / count
        return np.where(tally.count > 0, np.clip(self.centre, tally.mean - radius, tally.mean + radius), self.centre)

    def _at_corners(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> list[Bets]:
        """The bets at the ends of an interval for each leg's true mean, with stakes that are safe for any centres.

        A gain is concave in the centres, so the least of these is at most the gain at the true means, which is fair.
        """

        def payoffs(lows: Floats, highs: Floats) -> list[Payoff]:
            legs = product(*zip(lows[arms], highs[arms], strict=True))
            return [self._payoff(nulls, arms, epoch, np.array(centre)) for centre in legs]

        anywhere = payoffs(np.full_like(self.centre, self.low), np.full_like(self.centre, self.high))
        stakes = self._stakes(nulls, arms, epoch, self._payoff(nulls, arms, epoch, self.centre[arms]))
        stakes = self._capped(stakes, np.min([payoff.worst for payoff in anywhere], axis=0))
        likely = payoffs(*mean_bounds(epoch.tally, epoch.missing, self.low, self.high, self._level))
        return [self._settled(nulls, arms, epoch, payoff, stakes) for payoff in likely]
