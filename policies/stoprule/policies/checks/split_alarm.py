"""A sharper check that the arms' counts fit their shares.

It adds two things to the bets on single arms: a wealth that bets on all arms at once, and one look at a first
cohort. Together they ever raise the alarm on healthy traffic with probability at most LEVEL.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.checks.sample_ratio import LEVEL, SampleRatio
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.warning_details import WarningDetail

SKEWS = np.array([0.002, 0.01, 0.04, 0.2])
"""How far, as a fraction, each part of the wealth expects a faulty arm's count to be off."""
_PARTS = np.array([0.05, 0.1, 0.55, 0.05, 0.25])
"""The wealth on each skew, and last on the single arms."""
FOR_FIRST_COHORT = 0.7
"""Its part of the level. Where there is none, the wealth keeps it."""
COHORT_TAIL = 0.9 * FOR_FIRST_COHORT * LEVEL
"""Counts are whole numbers, so the true tail may be a little above that of the chi-square distribution."""
FEWEST_IN_A_COHORT = 200
"""The pulls that each arm must expect, for the chi-square distribution to hold so far out in its tail."""


@dataclass
class SplitAlarm:
    single: SampleRatio
    """It also holds the suspect."""
    joint: Floats
    """The logarithm of the wealth, by skew."""
    seen: Floats
    expected: Floats
    level: float = LEVEL
    """What the wealth may spend."""

    @classmethod
    def start(cls, arms: int) -> Self:
        return cls(SampleRatio.start(arms), np.zeros(len(SKEWS)), np.zeros(arms), np.zeros(arms))

    def fold(self, shares: Floats, count: Ints) -> None:
        from scipy.special import chdtri  # It is slow to import, and a client does without.

        single, arms = self.single, np.flatnonzero(shares)
        if single.suspect is not None or not count.any() or len(arms) < 2:
            return
        shares = shares / shares.sum()  # A withdrawn arm's may be missing.
        expected = count.sum() * shares
        misfit = False
        if not self.seen.any() and expected[arms].min() >= FEWEST_IN_A_COHORT:
            self.level = LEVEL * (1 - FOR_FIRST_COHORT)
            statistic = ((count - expected)[arms] ** 2 / expected[arms]).sum()
            misfit = statistic >= chdtri(len(arms) - 1, COHORT_TAIL)
        self.joint = self.joint + self.gains(shares, count)
        self.seen, self.expected = self.seen + count, self.expected + expected
        single.fold(shares, count)
        wealth = np.log(_PARTS) + np.append(self.joint, np.logaddexp.reduce(single.wealth, axis=None))
        if not misfit and np.logaddexp.reduce(wealth) < -math.log(self.level):
            single.suspect = None  # Alone it would take the whole level.
        elif single.suspect is None:
            excess = (self.seen - self.expected) / np.sqrt(np.maximum(self.expected, 1))
            # One arm's loss is the others' gain, and a loss is by far the commoner fault.
            single.suspect = int(np.argmax(np.where(excess < 0, -excess, excess / 1.5)))
            single.too_few = bool(excess[single.suspect] < 0)

    def gains(self, shares: Floats, count: Ints) -> Floats:
        """By skew: how much likelier the counts are under a Dirichlet forecast from the past than under the shares.

        While the shares stay the same, the forecast is the posterior of a prior around them.
        """
        from scipy.special import gammaln

        arms = np.flatnonzero(shares)
        shares, count, prior = shares[arms], count[arms], len(arms) / SKEWS[:, None] ** 2
        odds = (prior * shares + self.seen[arms]) / (prior * shares + self.expected[arms])
        forecast = (prior + self.seen.sum()) * shares * odds
        total = forecast.sum(axis=1)
        chance = (gammaln(forecast + count) - gammaln(forecast)).sum(axis=1) - gammaln(total + count.sum())
        return np.asarray(chance + gammaln(total) - count @ np.log(shares))

    def warnings(self, arms: tuple[str, ...]) -> tuple[WarningDetail, ...]:
        return self.single.warnings(arms)
