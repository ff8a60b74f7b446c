"""Bets on bounded rewards whose centres move with each pull's covariate, settled from binned sums (section 13)."""

import numpy as np

from stoprule.policies.betting.v1.bounded_bets import Bets, Payoff
from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v2.covariates import Adjustment
from stoprule.policies.betting.v2.steady_bets import SteadyRule
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.details import MISSING_SLOT, SLOTS
from stoprule.policies.core.epochs import Epoch

LEAST_LEFT = 0.02
"""The stakes count on no less than this part of the variance being left."""


class ResidualRule(SteadyRule):
    adjustment: Adjustment | None = None

    def _estimate(self) -> None:
        super()._estimate()
        if self.adjustment and (plain := self.past.totals.squares.sum()):
            self.variance *= np.clip(self.adjustment.residuals.totals.squares.sum() / plain, LEAST_LEFT, 1)

    def _bets(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Bets:
        payoff = self._payoff(nulls, arms, epoch, self.centre[arms])
        stakes = self._capped(self._stakes(nulls, arms, epoch, payoff), self._floor(nulls, payoff))
        return self._settled(nulls, arms, epoch, payoff, stakes)

    def _floor(self, nulls: Nulls, payoff: Payoff) -> Floats:
        """The least Y of each leg, whatever the pull's covariate."""
        if not self.adjustment:
            return payoff.worst
        return payoff.worst + self._least(_carry(nulls, payoff) - np.sign(nulls.weights) * payoff.slope)

    def _least(self, rate: Floats) -> Floats:
        """The least that this multiple of a shift can be."""
        low, high = self.adjustment.limits if self.adjustment else (0, 0)
        return np.minimum(rate * low, rate * high)

    def _settled(self, nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff, stakes: Floats) -> Bets:
        if not (residuals := epoch.detail.residuals):
            return super()._settled(nulls, arms, epoch, payoff, stakes)
        slots = np.unique(residuals.key % SLOTS)[:, None, None, None]
        keys = arms * SLOTS + slots
        bins = residuals.rows(np.minimum(np.searchsorted(residuals.key, keys), len(residuals.key) - 1))
        count, rising = bins.count * (bins.key == keys), nulls.weights > 0

        # Y = base + slope * residual + carry * shift. A missing reward is entered as 0, and counts as the bad end.
        slope, carry = np.where(rising, payoff.slope, -payoff.slope), _carry(nulls, payoff)
        end = np.where(rising, self.low, self.high) * (slots != MISSING_SLOT)
        mean = payoff.worst + slope * (bins.mean - end) + carry * bins.other_mean
        squares = slope**2 * bins.squares + 2 * slope * carry * bins.cross + carry**2 * bins.other_squares
        least = payoff.worst + slope * (np.where(rising, bins.least, bins.greatest) - end) + self._least(carry)
        least = np.where(count > 0, np.maximum(least, self._floor(nulls, payoff)), payoff.worst)

        # Section 2's bound, in each bin, from the bin's own least Y.
        moved = (mean > least) & (count > 0)
        distance = np.where(moved, mean - least, 1)
        peak = distance + np.maximum(squares, 0) / (np.maximum(count, 1) * distance)
        hits = moved * count * distance / peak
        shape = -1, *least.shape[2:], 1
        returns = stakes * np.array([least, least + moved * peak]).reshape(shape)
        return Bets(np.array([count - hits, hits]).reshape(shape), returns, stakes * payoff.scale[..., None])


def _carry(nulls: Nulls, payoff: Payoff) -> Floats:
    """What a shift of both centres adds to Y through the excess. It is 0 unless the goal is relative."""
    return np.asarray(payoff.scale * nulls.weights.sum(axis=0))
