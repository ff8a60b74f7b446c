"""Bets on a ratio over whole periods. They weigh every pull alike, whatever share its arm had at the time.

A test keeps its own totals of both terms, so it speaks of the ratio over just the periods that counted for it.
"""

import numpy as np

from stoprule.policies.betting.bets.average import ENTRIES, NormalAverage
from stoprule.policies.betting.bets.normal import blended
from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.errors import LARGEST

_SUMS, _LEGS = 5, 2


class RatioAverage(NormalAverage):
    """The first entry has only what a covariate adds to the sum of n D'. Five more entries follow for each leg: the
    sums of n times its mean numerator and its mean denominator, and the variances and the covariance of those two."""

    def blank(self, kinds: int, tests: int) -> Floats:
        return np.zeros((ENTRIES + _SUMS * _LEGS, kinds, tests))

    def account(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        account, count = super().account(nulls, arms, epoch), np.maximum(epoch.tally.count[arms], 1)
        pulls = account[1]
        account[0] -= pulls * nulls.excess(epoch.tally.mean[arms])
        above, below, *squares = self._terms(epoch)[:, arms]
        weight = pulls**2 / (count * np.maximum(count - 1, 1))
        by_leg = np.stack([pulls * above, pulls * below, *(weight * each for each in squares)], axis=1)
        account[ENTRIES : ENTRIES + _SUMS * len(arms)] = by_leg.reshape(-1, *pulls.shape)
        return account

    def moments(self, nulls: Nulls, arms: Ints, accounts: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """A test in which some leg has no ratio gains nothing."""
        known, pulls = self._bets.known, accounts[1]
        by_leg = accounts[ENTRIES:].reshape(_LEGS, _SUMS, *pulls.shape)[: len(arms)]
        above, below, of_above, of_below, of_both = by_leg.swapaxes(0, 1)
        defined = below > np.maximum(np.abs(above), pulls) / LARGEST**0.5
        ratio, size = above / np.where(defined, below, np.inf), np.where(defined, below / np.maximum(pulls, 1), np.inf)
        total = np.where(defined.all(axis=0), accounts[0] + pulls * nulls.excess(ratio), 0)
        # The scores' variance is cautious about rare values. The delta method's is right when the terms drift.
        with np.errstate(over="ignore", invalid="ignore"):
            own = np.fmin((of_above - 2 * ratio * of_both + ratio**2 * of_below) / size**2, LARGEST**2)
        left = blended(known, nulls, np.ones(arms.shape), (known.variance / known.plain_variance)[arms])
        return total, np.maximum(variances * accounts[2 : 2 + len(arms)], nulls.weights**2 * left * own)

    def _terms(self, epoch: Epoch) -> Floats:
        """By arm: the mean oriented numerator and denominator, the squares of each, and their products."""
        tally, sign = epoch.tally, self._bets.design.goal.sign
        sums = np.zeros((_SUMS, len(tally.count)))
        if terms := epoch.detail.terms:
            above, products = sign * terms.other_mean, sign * terms.cross
            sums[:, terms.key] = above, terms.mean, terms.other_squares, terms.squares, products
        else:  # A simulation draws the scores themselves, which is to have denominators of 1.
            sums[0], sums[1], sums[2] = tally.mean, 1, tally.squares
        return sums
