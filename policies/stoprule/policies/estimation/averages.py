"""Each arm's average over all the experiment's pulls, which is what a claim about whole periods speaks of.

An arm's own pulls would weigh each day by the share that the arm had then. Here a day weighs by its whole traffic, and
the bounds hold for the average so far at every look, however the means and the shares move.

Scale a bounded reward to z in [0, 1], and fix a stake k. Take a centre c from earlier epochs, low enough that k c / p
is at most 3/4 for the arm's share p. A pull has the factor 1 + k (z - c) / p if it goes to the arm, and 1 otherwise. If
the arm's mean at that pull is m, the factor's expectation is 1 + k (m - c), which is at most exp(k (m - c)). So Ville's
inequality bounds the sum of the m from below at every look. The stakes share the level, and 1 - z gives the other end.

A pull goes to one arm only, so one arm's lower factor times another's upper factor is a factor of the same kind for
their difference. That gives the lift's interval on a metric with no guardrail, which a covariate does not narrow. An
experiment of an earlier release has none of these sums, so its intervals of these kinds assume steady means.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.errors import LARGEST
from stoprule.policies.design.design import Design
from stoprule.policies.estimation.overlaps import Overlaps

_STAKES = np.geomspace(1e-4, 3, 16)
"""At an even split: for each range of bounded rewards, or for each standard deviation of others."""
_MOST_AT_RISK = 0.75


@dataclass
class _Account:
    """The sums of one arm for each column, over the epochs that the column covers."""

    pulls: Floats
    """Those of the whole experiment."""
    gains: Floats
    """For bounded rewards, by side, column and stake: the stake times a low estimate of the sum, over those pulls, of
    the mean's distance from that side's end of the range. The range counts as 1."""
    weight: Floats
    """The same as `pulls`, without the epochs in which the arm had no reward."""
    terms: Floats
    """The averages of a ratio's numerator and denominator. Another reward is a numerator over 1."""
    noise: Floats
    """The sum of each epoch's weight squared over the arm's count."""

    @classmethod
    def start(cls, design: Design) -> Self:
        arms, stakes = len(design.arms), len(_STAKES) if design.reward.is_bounded else 0
        return cls(np.zeros(arms), np.zeros((2, arms, stakes)), np.zeros(arms), np.zeros((2, arms)), np.zeros(arms))

    def enter(self, pulls: Floats, gains: Floats, weight: Floats, terms: Floats, count: Floats) -> None:
        self.pulls, self.gains = self.pulls + pulls, self.gains + gains * (pulls > 0)[:, None]
        self.weight, self.noise = self.weight + weight, self.noise + weight**2 / np.maximum(count, 1)
        self.terms = self.terms + weight / np.where(self.weight > 0, self.weight, 1) * (terms - self.terms)

    @property
    def mean(self) -> Floats:
        above, below = self.terms
        return np.asarray(above / np.where(below > np.abs(above) / LARGEST, below, np.inf))

    @property
    def doubt(self) -> Floats:
        """The variance of `mean`, for rewards whose variance is 1."""
        return np.where(self.weight > 0, self.noise / np.maximum(self.weight, 1) ** 2, np.inf)


@dataclass
class Averages:
    """It is stored. An arm's average covers the epochs in which it had a share."""

    own: _Account
    missed: Floats
    """How far the other arms' averages have moved in the epochs in which the arm had no share."""
    beside_control: tuple[_Account, _Account] | None
    """Those of each arm and of the control, over the epochs in which both had a share."""

    @classmethod
    def start(cls, design: Design) -> Self:
        """A design with a period has tests of the average, and only a ratio's lift needs more than they have."""
        compares = design.control is not None and (design.reward.terms or not design.period)
        pair = (_Account.start(design), _Account.start(design)) if compares else None
        return cls(_Account.start(design), np.zeros(len(design.arms)), pair)

    def fold(self, design: Design, epoch: Epoch, adjusted: Floats) -> None:
        """`adjusted` are the epoch's means less what a covariate explains."""
        tally, served, before = epoch.tally, epoch.shares > 0, self.own.mean
        if not (drawn := int(tally.count.sum() + epoch.missing.sum())):
            return
        pulls, count = served * (drawn / epoch.shares.sum()), tally.count.astype(float)
        known, terms = self.own.weight > 0, _terms(epoch)
        gains = _gains(design, epoch, pulls, np.where(known, before, design.reward.low))
        self.own.enter(pulls, gains, pulls * (count > 0), terms, count)
        if (staying := served & known).any():
            self.missed = self.missed + (known & ~served) * (self.own.mean - before)[staying].mean()
        if self.beside_control:
            control, (arms, controls) = [design.control or 0], self.beside_control
            shared = pulls * served[control]
            weight = shared * (count > 0) * (count[control] > 0)
            if design.period:  # Otherwise these sums give intervals, whose variance is that of the rewards themselves.
                terms[0] += (adjusted - tally.mean) * terms[1]
            arms.enter(shared, gains, weight, terms, count)
            controls.enter(shared, gains[:, control], weight, terms[:, control], count[control])

    def overlaps(self) -> Overlaps | None:
        if not self.beside_control:
            return None
        arms, controls = self.beside_control
        return Overlaps(arms.weight, arms.mean - controls.mean, controls.mean)

    def mean_bounds(self, design: Design, variance: Floats) -> tuple[Floats, Floats]:
        """The two ends, each at the level delta / 2. `variance` is of one reward, and serves for unbounded ones."""
        own, reward, level = self.own, design.reward, design.delta / 2
        if not reward.is_bounded:
            radius = _radius(design, variance, own.doubt, own.weight, level)
            return own.mean - radius, own.mean + radius
        above, below = (reward.high - reward.low) * np.maximum(_least(design, own.gains, own.pulls, level), 0)
        return reward.low + above, reward.high - below

    def lift_bounds(self, design: Design, variance: Floats) -> tuple[Floats, Floats]:
        """Those of each arm's average less the control's, each at the level delta."""
        assert self.beside_control
        (arms, controls), reward = self.beside_control, design.reward
        if not reward.is_bounded:
            base = variance[design.control or 0]
            with np.errstate(invalid="ignore"):
                blend = (variance * arms.doubt + base * controls.doubt) / (arms.doubt + controls.doubt)
            radius = _radius(design, blend, arms.doubt + controls.doubt, arms.weight, design.delta)
            return arms.mean - controls.mean - radius, arms.mean - controls.mean + radius
        # A pull goes to one arm only, so the factors of two arms' bets multiply into those of one bet on their sum.
        sums = np.maximum(_least(design, arms.gains + controls.gains[::-1], arms.pulls, design.delta), 0)
        above, below = (reward.high - reward.low) * (sums - 1)
        return above, -below


def _terms(epoch: Epoch) -> Floats:
    terms = np.array([epoch.tally.mean, np.ones(len(epoch.shares))])
    if pairs := epoch.detail.terms:
        terms[:, pairs.key] = pairs.other_mean, pairs.mean
    return terms


def _gains(design: Design, epoch: Epoch, pulls: Floats, centre: Floats) -> Floats:
    """For a reward z in [0, 1] and a centre c, a pull has the factor 1 + k (z - c) / share if it went to the arm.

    The factor's expectation is 1 + k (mean - c), which is at most exp(k (mean - c)), whatever that pull's mean is.
    """
    reward, tally = design.reward, epoch.tally
    if not reward.is_bounded:
        return np.zeros((2, len(pulls), 0))
    span, stakes = reward.high - reward.low, _STAKES / len(pulls)
    mean, centre = (np.array([x - reward.low, reward.high - x])[..., None] / span for x in (tally.mean, centre))
    leverage = stakes / np.where(epoch.shares > 0, epoch.shares, 1)[:, None]
    # Any centre is fair, so a small share lowers the centre and ruins no stake.
    centre = np.clip(centre, 0, _MOST_AT_RISK / leverage)
    # The product is least if the rewards lie at 0 and at one peak. A missing one counts as 0.
    total = np.maximum(tally.count[:, None] * mean, 1e-300)
    peak = np.clip(mean + np.minimum(tally.squares[:, None] / span**2, total) / total, 1e-300, 1)
    worst = 1 - leverage * centre
    logs = (tally.count + epoch.missing)[:, None] * np.log(worst) + total / peak * np.log1p(leverage * peak / worst)
    return np.asarray(logs + stakes * centre * pulls[:, None])


def _least(design: Design, gains: Floats, pulls: Floats, level: float) -> Floats:
    """The average below which the wealth on some stake would have passed its part of the level."""
    sums = (gains - math.log(len(_STAKES) / level)) / (_STAKES / len(design.arms))
    return np.asarray(sums.max(axis=-1) / np.maximum(pulls, 1))


def _radius(design: Design, variance: Floats, doubt: Floats, weight: Floats, level: float) -> Floats:
    """A stake k has the wealth exp(k S - k^2 V / 2), for the error S of the weighted sum, and its variance V."""
    stakes, weight = _STAKES / len(design.arms), np.maximum(weight, 1)[:, None]
    radii = math.log(len(_STAKES) / level) / (stakes * weight) + stakes * weight * doubt[:, None] / 2
    return np.where(np.isfinite(doubt), np.sqrt(variance) * radii.min(axis=1), np.inf)
