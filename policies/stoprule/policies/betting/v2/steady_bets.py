"""Bets on bounded rewards that vary far less than their range allows (section 15)."""

import numpy as np

from stoprule.policies.betting.v1.bounded_bets import Bets, BoundedRule, Payoff
from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design

BOLDNESS = 0.2
"""The stakes grow by this power of how steady the rewards are, as the cap makes even a large effect slow to prove.
More puts more of the wealth at the cap, and finds a tiny effect later."""


class SteadyRule(BoundedRule):
    """Binary rewards are as wide as can be, so their bets are version 1's."""

    def __init__(self, design: Design) -> None:
        self._is_binary = design.reward.is_binary
        super().__init__(design)

    def _stakes(self, nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff) -> Floats:
        if self._is_binary:
            return super()._stakes(nulls, arms, epoch, payoff)
        centre, own = self.centre[arms], self.variance[arms]
        widest = np.maximum((centre - self.low) * (self.high - centre), own)
        width = (own / widest).max(axis=0)
        variance = (payoff.slope * np.abs(nulls.weights) * own).sum(axis=0)
        largest = 1 / np.maximum(np.sqrt(variance), np.sqrt(width) * payoff.fall.max(axis=0) / (1.5 * len(arms)))
        return self.grid.stakes(variance, largest * np.maximum(width, 1e-3) ** -BOLDNESS, centre[-1], self.seen)

    def _settled(self, nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff, stakes: Floats) -> Bets:
        if self._is_binary:
            return super()._settled(nulls, arms, epoch, payoff, stakes)
        count, mean, squares = (column[arms] for column in vars(epoch.tally).values())
        distance = np.maximum(np.where(nulls.weights > 0, mean - self.low, self.high - mean), 0) * (count > 0)
        # No reward is further from the mean than if it held all the squares (Samuelson), so section 2's bound may
        # start from there and not from the end of the range.
        drop = np.minimum(distance, np.sqrt(squares * (1 - 1 / np.maximum(count, 1))))
        rise = np.where(drop > 0, squares / np.where(drop > 0, count * drop, 1), 0)
        hits = count * drop / np.where(drop > 0, drop + rise, 1)
        times = np.concatenate([epoch.missing[arms] + 0 * hits, count - hits, hits])
        places = (0 * distance, distance - drop, distance + rise)
        returns = np.concatenate([payoff.worst + payoff.slope * place for place in places])
        return Bets(times[..., None], stakes * returns[..., None], stakes * payoff.scale[..., None])
