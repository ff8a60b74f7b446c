"""A weighted average of one arm's mean, or of its difference from the control's, in every segment at once.

A few running sums give bounds that hold at every look, so a segment needs no wealth of its own for each stake.

Scale bounded rewards to [0, 1], and take centres c from earlier epochs. For an arm a and the control b, each of the
segment's pulls has a weight t and a deviation x. That is t (X - c_a) / p_a if it went to a, -t (X - c_b) / p_b if it
went to b, and otherwise 0. Then E[x] = t (D - c_a + c_b), where D is the lift at that pull, and |x| is at most B, the
greatest t / p so far. The weight is 1 with a period, and otherwise in proportion to p_a p_b / (p_a + p_b). It is 0
while either arm has no share. For a stake k with k B < 1, the inequality of Fan, Grama and Liu gives

    exp(k x - g x^2) <= 1 + k x,     where g = (-log(1 - k B) - k B) / B^2,

and the right side has an expectation of at most exp(k E[x]). So exp(k (S - sum t D) - g V) is at most a
supermartingale, where S is the sum of x + t (c_a - c_b), and V that of x^2. It stays so with the latest B for all the
pulls, since g rises with B. The low end of an interval is the weighted average lift at which a mixture of the stakes
reaches its threshold, and the high end is its mirror image. A relative lift divides by the ends of the control's own
interval, and so rests on that too.

Unbounded rewards have the wealth of a normal estimate, at the larger of the arm's own variance and that of all the arms
in the segment. It is asymptotic, and for `SubGaussian` it is exact only at a steady split with steady means.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stoprule.policies.betting.bets.stakes import log_average, tapered
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.errors import LARGEST

STAKES = np.geomspace(0.002, 0.9, 12)
"""At an even split: for each range of bounded rewards, or for each standard deviation of others."""
WEIGHTS = tapered(STAKES, (0.02, 1), (0.6, 2))
_NEWTON_STEPS = 3


class Deviations(NamedTuple):
    """An epoch's bounded rewards on a scale from 0 to 1, measured from centres that earlier epochs gave."""

    centre: Floats
    """By segment and arm."""
    sums: Floats
    squares: Floats
    """By side, segment and arm. A missing reward is 0 on the low side, and 1 on the high side."""


class Bets(NamedTuple):
    """If the average is m, a stake k has at most a fair wealth in exp(k (totals[0] - pulls m / unit) - cost), and
    likewise in exp(k (pulls m / unit - totals[1]) - cost). The costs have the axes (side, segment, arm, stake)."""

    totals: Floats
    costs: Floats
    stakes: Floats
    pulls: Floats
    unit: Floats | float

    def against_zero(self, side: int) -> Floats:
        """The log-wealth against an average of at most 0 on side 0, and of at least 0 on side 1."""
        gains = (1 - 2 * side) * self.totals[side][..., None] * self.stakes
        return log_average(gains - self.costs[side], WEIGHTS)

    def bounds(self, nats: float) -> Floats:
        """The low and the high end, at which the wealth reaches so many nats. They are infinite with no pulls."""
        start = np.log(WEIGHTS) - self.costs
        gap = ((nats - start) / self.stakes).min(axis=-1)
        known = (self.pulls > 0) & (gap < LARGEST)
        # The log-wealth is convex in the gap, so Newton's steps from above stay on the safe side.
        start, gap = np.where(known[..., None], start, 0), np.where(known, gap, 0)
        for _ in range(_NEWTON_STEPS):
            parts = np.exp(np.clip(start + gap[..., None] * self.stakes - nats, -100, 100))
            gap = gap - np.log(parts.sum(axis=-1)) * parts.sum(axis=-1) / (parts @ self.stakes)
        sides = np.array([-1.0, 1.0])[:, None, None]
        ends = self.unit * (self.totals + sides * gap) / np.where(known, self.pulls, 1)
        return np.asarray(np.where(known, ends, sides * np.inf))


@dataclass
class Contrast:
    """It is stored. It has one leg or two, and the axes of its sums end in (segment, arm)."""

    terms: Floats
    """By term and leg: the sums of the numerators and of the denominators, each pull weighed by its rate."""
    spread: Floats
    """For unbounded rewards, by leg: the sum of the pulls' rates, and then that of their squares.

    For bounded rewards, by side: the sum of the pulls' scores, and then that of their squared deviations.
    """
    pulls: Floats
    """The weighted number of the segment's pulls, to any arm."""
    reach: Floats
    """By arm: the greatest rate so far. No score has deviated by more."""

    @classmethod
    def start(cls, legs: int, shape: tuple[int, int], *, bounded: bool) -> Self:
        spread = np.zeros((2, 2 if bounded else legs, *shape))
        return cls(np.zeros((2, legs, *shape)), spread, np.zeros(shape), np.zeros(shape[1]))

    def enter(
        self, legs: Ints, weight: Floats, shares: Floats, drawn: Ints, sums: Floats, deviations: Deviations | None
    ) -> None:
        """Take in an epoch. `weight` is by arm, and 0 unless all its `legs` had a share. `drawn` is by segment.

        `sums` has the count, the sum of the numerators and that of the denominators, each by segment and arm.
        """
        rates = (weight / np.where(shares > 0, shares, 1)[legs])[:, None]
        count, *terms = rates * sums[:, :, legs].swapaxes(1, 2)
        pulls = weight * drawn[:, None]
        self.terms, self.pulls = self.terms + terms, self.pulls + pulls
        self.reach = np.maximum(self.reach, rates.max(axis=(0, 1)))
        if deviations is None:
            self.spread = self.spread + np.array([count, rates * count])
            return
        # The control's rewards count against the arm, so its sides change places.
        for sign, arms, rate in zip((1, -1), legs, rates, strict=False):
            scores = pulls * deviations.centre[:, arms] + rate * deviations.sums[::sign, :, arms]
            self.spread = self.spread + np.array([sign * scores, rate**2 * deviations.squares[::sign, :, arms]])

    @property
    def means(self) -> Floats:
        """By leg, and NaN where there is none. At a steady split they are the plain averages."""
        above, below = self.terms
        return np.asarray(above / np.where(below > np.abs(above) / LARGEST, below, np.nan))

    def bounded_bets(self, span: float) -> Bets:
        """A stake that some epoch's rate made too risky is lost for good."""
        totals, squares = self.spread
        stakes = STAKES / len(self.reach)
        risk = np.maximum(self.reach[:, None], 1) * stakes
        safe = np.minimum(risk, 0.999)
        costs = squares[..., None] * stakes**2 * (-np.log1p(-safe) - safe) / safe**2
        return Bets(totals, np.where(risk == safe, costs, LARGEST), stakes, self.pulls, span)

    def normal_bets(self, legs: Ints, variance: Floats) -> Bets:
        """`variance` is that of one reward, by segment and arm. It is NaN where it cannot be trusted."""
        rates, squares = self.spread
        doubts, means = squares / np.where(rates > 0, rates, np.nan) ** 2, self.means
        pulls = 1 / doubts.sum(axis=0)
        unit = np.sqrt((variance[:, legs].swapaxes(0, 1) * doubts).sum(axis=0) * pulls)
        total = pulls * (means[0] - means[1:].sum(axis=0)) / unit
        pulls, total = (np.where(np.isfinite(total), each, 0) for each in (pulls, total))
        costs = pulls[..., None] * STAKES**2 / 2
        return Bets(np.array([total, total]), np.array([costs, costs]), STAKES, pulls, np.nan_to_num(unit))
