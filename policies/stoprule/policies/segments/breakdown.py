"""One metric's means and lifts in every segment. The intervals of all its segments and arms hold together."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import SegmentSums, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import RewardModel, Tails
from stoprule.policies.estimation.ratio_scores import RatioScores
from stoprule.policies.segments.contrasts import Bets, Contrast, Deviations

FEWEST, PER_SKEW, MOST = 200, 20, 2_500
"""An unknown variance is trusted after this many rewards for each unit of the squared coefficient of variation, but
after no fewer than the first number, and after no more than the last."""
_PRIOR = 20
"""A centre leans on the wider average as if that were so many of its own rewards."""


@dataclass
class Breakdown:
    """It is stored. The axes of its arrays end in (segment, arm)."""

    totals: Tally
    own: Contrast
    lift: Contrast | None
    """Each arm against the control, over the epochs in which both had a share."""
    ratio: RatioScores | None = None

    @classmethod
    def start(cls, design: Design, reward: RewardModel) -> Self:
        shape, bounded = (len(design.segmentation), len(design.arms)), reward.is_bounded
        lift = None if design.shared_control is None else Contrast.start(2, shape, bounded=bounded)
        ratio = RatioScores(math.prod(shape)) if reward.terms else None
        return cls(SegmentSums.empty(*shape).tally, Contrast.start(1, shape, bounded=bounded), lift, ratio)

    def fold(self, design: Design, reward: RewardModel, shares: Floats, epoch: SegmentSums) -> None:
        """With a period every pull weighs alike. With none, a pull weighs by how much its epoch's shares can tell."""
        tally, drawn = epoch.tally, epoch.drawn.sum(axis=1)
        if not drawn.any():
            return
        deviations = self._deviations(reward, epoch) if reward.is_bounded else None
        sums = np.array([tally.count, tally.count * tally.mean, tally.count])
        if terms := epoch.terms:
            sums.reshape(3, -1)[1:, terms.key] = terms.count * terms.other_mean, terms.count * terms.mean
        kept, shares = shares.sum(), shares / shares.sum()  # A withdrawn arm's pulls are missing from both.
        for contrast in filter(None, (self.own, self.lift)):
            legs = self._legs(design, contrast)
            served = (shares[legs] > 0).all(axis=0)
            precision = len(legs) * len(shares) / (1 / np.where(served, shares[legs], 1)).sum(axis=0)
            contrast.enter(legs, served * (1 / kept if design.period else precision), shares, drawn, sums, deviations)
        self.totals += tally
        if self.ratio:
            self.ratio = self.ratio.plus(terms)
            self.totals = self.ratio.totals.reshaped(tally.count.shape)

    def bets(self, design: Design, reward: RewardModel, contrast: Contrast) -> Bets:
        if reward.is_bounded:
            return contrast.bounded_bets(reward.high - reward.low)
        return contrast.normal_bets(self._legs(design, contrast), self._variance(reward))

    def estimates(self, design: Design, reward: RewardModel, *, relative: bool) -> tuple[Floats, Floats | None]:
        """The means, and the lifts if there is a control. Each has the rows low, estimate and high.

        An estimate is NaN where there is none. An arm's mean is the control's plus its lift, as for the whole.
        """
        means, control, span = self.own.means[0], [design.shared_control or 0], reward.high - reward.low
        bounds = self.bets(design, reward, self.own).bounds(nats_for_all(design, len(design.arms)))
        if reward.is_bounded:
            bounds = reward.low + bounds.clip(0, span)
        if not self.lift:
            return _around(means, bounds), None
        lifts, base = np.subtract(*self.lift.means), means[:, control]
        means = np.where(np.isnan(lifts), means, base + lifts).clip(reward.low, reward.high)
        lifts = np.where(np.isnan(lifts), np.nan, means - base)
        ends = self.bets(design, reward, self.lift).bounds(nats_for_all(design, len(design.arms) - 1))
        if reward.is_bounded:
            ends = ends.clip(-span, span)
        if relative:
            least, most = np.maximum(_around(base, bounds[:, :, control])[::2], 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                low, high = ends / np.where([ends[0] < 0, ends[1] > 0], least, most)
            ends, lifts = np.array([np.maximum(low, -1), high]), lifts / np.where(base > 0, base, np.nan)
        return _around(means, bounds), _around(lifts, ends)

    def _legs(self, design: Design, contrast: Contrast) -> Ints:
        arms = np.arange(len(design.arms))
        return np.array([arms] if contrast is self.own else [arms, np.full_like(arms, design.shared_control or 0)])

    def _deviations(self, reward: RewardModel, epoch: SegmentSums) -> Deviations:
        span, count = reward.high - reward.low, self.totals.count
        past = count * (self.totals.mean - reward.low) / span
        centre = past.sum() / max(count.sum(), 1)
        centre = ((past.sum(axis=1) + _PRIOR * centre) / (count.sum(axis=1) + _PRIOR))[:, None]
        centre = ((past + _PRIOR * centre) / (count + _PRIOR)).clip(0, 1)
        tally, ends = epoch.tally, np.array([-centre, 1 - centre])
        gap = (tally.mean - reward.low) / span - centre
        squares = tally.squares / span**2 + tally.count * gap**2 + epoch.missing * ends**2
        return Deviations(centre, tally.count * gap + epoch.missing * ends, squares)

    def _variance(self, reward: RewardModel) -> Floats:
        """An arm whose large rewards came up short seems to vary less, so none is taken to vary less than all do."""
        count, mean, squares = self.totals.count, self.totals.mean, self.totals.squares
        if reward.tails is Tails.SUB_GAUSSIAN:
            return np.full(count.shape, float(reward.sigma) ** 2)
        everyone = np.maximum(count.sum(axis=1, keepdims=True), 1)
        level, pooled = ((each.sum(axis=1, keepdims=True) / everyone) for each in (count * mean, squares))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            trusted = (count >= np.clip(PER_SKEW * pooled / level**2, FEWEST, MOST)) & (pooled > 1e-24 * level**2)
        return np.where(trusted, np.maximum(squares / np.maximum(count - 1, 1), pooled), np.nan)


def nats_for_all(design: Design, arms: int) -> float:
    """What a wealth must reach if all the segments share one delta, with so many arms in each."""
    return math.log(len(design.segmentation) * arms / design.delta)


def _around(estimate: Floats, ends: Floats) -> Floats:
    return np.array([np.minimum(ends[0], estimate), estimate, np.maximum(ends[1], estimate)])
