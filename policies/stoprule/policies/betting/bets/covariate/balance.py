"""A test that the covariate is alike in all arms, as it must be if it was fixed before they were drawn."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.details import SLOTS
from stoprule.policies.core.pairs import Pairs

FALSE_ALARMS = 0.001
"""The chance that it ever goes off on a sound covariate."""
_PRIOR = 25
"""The variance at which the test is sharpest, give or take a factor of a hundred."""


@dataclass(frozen=True)
class Balance:
    lead: Floats
    """By arm: the sum of its pulls' shifts, each in standard deviations from the mean of its epoch."""
    variance: Floats
    """The sub-Gaussian variance of that sum, over the coins that chose the arms."""
    uneven: Bools
    """The arms for which the alarm has gone off."""

    @classmethod
    def start(cls, arms: int) -> Self:
        return cls(np.zeros(arms), np.zeros(arms), np.zeros(arms, dtype=bool))

    def plus(self, shares: Floats, residuals: Pairs) -> "Balance":
        whole, arms = residuals.pooled(), len(shares)
        count, deviation = whole.count[0], math.sqrt(whole.other_squares[0] / whole.count[0])
        if deviation <= 1e-9 * abs(whole.other_mean[0]):  # They are alike, but for rounding.
            return self
        leads = residuals.count * (residuals.other_mean - whole.other_mean) / deviation
        lead = self.lead + np.bincount(residuals.key // SLOTS, leads, arms)
        # Kearns and Saul's constant for a coin, which is 1/4 for a fair one.
        bias = np.clip(np.abs(1 - 2 * shares), 1e-6, 1 - 1e-15)
        variance = self.variance + count * (shares > 0) * bias / (4 * np.arctanh(bias))
        later = Balance(lead, variance, self.uneven)
        return replace(later, uneven=self.uneven | (later.nats >= math.log(arms / FALSE_ALARMS)))

    @property
    def nats(self) -> Floats:
        """The logarithm of each arm's wealth: a normal mixture of bets on its lead."""
        return np.asarray(self.lead**2 / (2 * (self.variance + _PRIOR)) - np.log1p(self.variance / _PRIOR) / 2)
