"""What a pull of a bounded reward pays, and lower bounds on the product of an epoch's factors from its sums.

Each pull multiplies the wealth by 1 + stake * Y. Of all rewards with a given count, mean, spread and least value, that
product is least when they lie at two points: the least value, and one peak. Each bound below takes another least value.
"""

from typing import NamedTuple

import numpy as np

from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.details import MISSING_SLOT, SLOTS
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.readings import Curves


class Range(NamedTuple):
    low: float
    high: float

    def distance(self, nulls: Nulls, rewards: Floats) -> Floats:
        """From the end that is bad for each leg's bet."""
        return np.where(nulls.weights > 0, rewards - self.low, self.high - rewards)


class Payoff(NamedTuple):
    """For each leg, Y = worst + slope * (the reward's distance from the end of the range that is bad for the bet)."""

    worst: Floats
    slope: Floats
    scale: Floats
    """E[Y] = scale * D, given that the pull goes to one of the legs."""
    fall: Floats
    """How far below its centre a leg's reward can take the excess."""


class Returns(NamedTuple):
    """An epoch's pulls, grouped on the first axis by their return, stake * Y."""

    times: Floats
    returns: Floats
    leverage: Floats
    """By how much a return moves with the null's bound."""

    def gains(self) -> Floats:
        return np.asarray((self.times * np.log1p(self.returns)).sum(axis=0))

    def curves(self) -> Curves:
        rate = self.leverage / (1 + self.returns)
        # log(1 + x) is at least x - x^2 / 2 above 0, and at least x - x^2 down to -0.68.
        return Curves((self.times * rate).sum(axis=0), (self.times * rate**2).sum(axis=0), 0.68 / rate.max(axis=0))


Groups = tuple[Floats, Floats]
"""Pulls that are grouped on the first axis: how many are in each group, and their Y."""


def payoff_of(nulls: Nulls, shares: Floats, centre: Floats, bounds: Range) -> Payoff:
    """`shares` and `centre` are by leg. Each leg is weighed by the other's probability, which cancels its own."""
    if len(shares) == 1:
        balance, scale = np.ones(shares.shape), np.ones(shares.shape[1:])
    else:
        balance = shares[::-1] / shares.sum(axis=0)
        scale = balance[0] * balance[1]
    size = np.abs(nulls.weights)
    fall = size * bounds.distance(nulls, centre)
    return Payoff(scale * nulls.excess(centre) - balance * fall, balance * size, scale, fall)


def from_the_end(nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff, bounds: Range) -> Groups:
    """The least value is the bad end of the range, as is a missing reward. For binary rewards this is exact."""
    count, distance = epoch.tally.count[arms], bounds.distance(nulls, epoch.tally.mean[arms])
    moved = (distance > 0) & (count > 0)
    spread = epoch.tally.squares[arms] / np.where(moved, count * distance, 1)
    peak = np.where(moved, distance + spread, bounds.high - bounds.low)
    hits = np.where(moved, count * distance / peak, 0)
    misses = count + epoch.missing[arms] - hits
    return np.concatenate([misses, hits]), np.concatenate([payoff.worst, payoff.worst + payoff.slope * peak])


def from_the_spread(nulls: Nulls, arms: Ints, epoch: Epoch, payoff: Payoff, bounds: Range) -> Groups:
    """No reward is further from the mean than if it held all the squares, which is Samuelson's inequality."""
    count, mean, squares = (column[arms] for column in vars(epoch.tally).values())
    distance = np.maximum(bounds.distance(nulls, mean), 0) * (count > 0)
    drop = np.minimum(distance, np.sqrt(squares * (1 - 1 / np.maximum(count, 1))))
    rise = np.where(drop > 0, squares / np.where(drop > 0, count * drop, 1), 0)
    hits = count * drop / np.where(drop > 0, drop + rise, 1)
    times = np.concatenate([epoch.missing[arms] + 0 * hits, count - hits, hits])
    places = (0 * distance, distance - drop, distance + rise)
    return times, np.concatenate([payoff.worst + payoff.slope * place for place in places])


def from_the_bins(
    nulls: Nulls, arms: Ints, residuals: Pairs, payoff: Payoff, bounds: Range, limits: tuple[float, float]
) -> Groups:
    """With a covariate, whose shifts lie within `limits`: each bin of the residuals has a least value of its own."""
    slots = np.unique(residuals.key % SLOTS)[:, None, None, None]
    keys = arms * SLOTS + slots
    bins = residuals.rows(np.minimum(np.searchsorted(residuals.key, keys), len(residuals.key) - 1))
    count, rising = bins.count * (bins.key == keys), nulls.weights > 0

    # Y = base + slope * residual + carry * shift. A missing reward is entered as 0, and counts as the bad end.
    slope, carry = np.where(rising, payoff.slope, -payoff.slope), _carry(nulls, payoff)
    end = np.where(rising, bounds.low, bounds.high) * (slots != MISSING_SLOT)
    mean = payoff.worst + slope * (bins.mean - end) + carry * bins.other_mean
    squares = slope**2 * bins.squares + 2 * slope * carry * bins.cross + carry**2 * bins.other_squares
    least = payoff.worst + slope * (np.where(rising, bins.least, bins.greatest) - end) + _least(carry, limits)
    least = np.where(count > 0, np.maximum(least, worst_with_shifts(nulls, payoff, limits)), payoff.worst)

    moved = (mean > least) & (count > 0)
    distance = np.where(moved, mean - least, 1)
    peak = distance + np.maximum(squares, 0) / (np.maximum(count, 1) * distance)
    hits = moved * count * distance / peak
    shape = -1, *least.shape[2:]
    return np.array([count - hits, hits]).reshape(shape), np.array([least, least + moved * peak]).reshape(shape)


def worst_with_shifts(nulls: Nulls, payoff: Payoff, limits: tuple[float, float]) -> Floats:
    """The least Y of each leg, whatever the pull's covariate."""
    return payoff.worst + _least(_carry(nulls, payoff) - np.sign(nulls.weights) * payoff.slope, limits)


def _least(rate: Floats, limits: tuple[float, float]) -> Floats:
    """The least that this multiple of a shift can be."""
    return np.minimum(rate * limits[0], rate * limits[1])


def _carry(nulls: Nulls, payoff: Payoff) -> Floats:
    """What a shift of both centres adds to Y through the excess. It is 0 unless the goal is relative."""
    return np.asarray(payoff.scale * nulls.weights.sum(axis=0))
