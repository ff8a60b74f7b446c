"""What a covariate says of a pull's reward, by earlier epochs. It only moves centres, so no guarantee rests on it.

Covariates are summed by *order*: their sign and power of 4. One line is fitted through the orders that it explains
best, so outliers and codes such as -999 fall outside it. Each order, and the absent covariate, then departs from the
line as far as its own rewards clearly show.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.details import SLOTS, Observed
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.design.rewards import RewardModel

FEWEST = 30
"""Rewards before anything is fitted."""
SCEPTICISM = 10
"""A term with the t-statistic t is scaled by t^2 / (t^2 + this). Less learns sooner, and makes noise dearer."""
COHORT_REACH = 2
"""How many ranges a cohort's shifts may span either way. Sums cannot be clipped, so with less the slope must shrink.
More caps the large stakes."""
ABSENT = 1_000
"""The key of pulls with no covariate."""
_BELOW_ALL = 170
"""4 to the minus this is less than any covariate whose square can be told from 0."""


def profile_of(observed: Observed) -> Pairs:
    known = ~np.isnan(observed.rewards)
    covariates, times = observed.covariates[known], None if observed.times is None else observed.times[known]
    return Pairs.of(_orders(covariates), _known(covariates), observed.rewards[known], times)


def cohort_profile(cohort: Pairs) -> Pairs:
    """A cohort goes by its largest covariate, so one with an outlier is kept apart from the others."""
    whole = cohort.pooled()
    return replace(whole, key=_orders(np.maximum(-whole.least, whole.greatest)))


def _known(covariates: Floats) -> Floats:
    return np.where(np.isnan(covariates), 0, covariates)


def _orders(covariates: Floats) -> Ints:
    known = _known(covariates)
    order = np.maximum(np.frexp(known)[1] // 2 + _BELOW_ALL, 0) * np.sign(known)
    return np.where(np.isnan(covariates), ABSENT, order).astype(np.int64)


@dataclass(frozen=True)
class Predictor:
    """A pull's shift is how far its reward is expected to lie from the mean of all."""

    orders: Pairs
    levels: Floats
    """By order: the shift at its mean covariate."""
    slopes: Floats
    slope: float
    """That of the one line, which is all that a cohort's sums can use."""
    deviation: float
    """Of the covariates on that line."""
    limits: tuple[float, float]
    """No shift lies outside these, and 0 lies within. The stakes are capped for them."""

    def shifts(self, covariates: Floats) -> Floats:
        """A covariate of an order that is new has none."""
        orders, keys = self.orders, _orders(covariates)
        row = np.minimum(orders.key.searchsorted(keys), len(orders) - 1)
        distance = _known(covariates).clip(orders.least[row], orders.greatest[row]) - orders.mean[row]
        return np.where(orders.key[row] == keys, self.levels[row] + self.slopes[row] * distance, 0).clip(*self.limits)

    def cohort_residuals(self, cohort: Pairs, model: RewardModel) -> Pairs:
        """Each arm's residuals and shifts. The shifts draw on the cohort's covariates, but on no arm or reward."""
        whole, slope = cohort.pooled(), self.slope
        if deviation := math.sqrt(whole.squares[0] / whole.count[0]):  # An outlier must not swamp the rewards.
            slope *= min(1, 2 * self.deviation / deviation)
        ends = np.sort(slope * (np.array([whole.least[0], whole.greatest[0]]) - whole.mean))
        if model.is_bounded:
            part = min(
                limit / end if abs(end) > abs(limit) else 1 for limit, end in zip(self.limits, ends, strict=True)
            )
            slope, ends = slope * part, ends * part
        shift, squares = slope * (cohort.mean - whole.mean), (slope * np.sqrt(cohort.squares)) ** 2
        return Pairs(
            cohort.key * SLOTS,
            cohort.count,
            cohort.other_mean - shift,
            np.maximum(cohort.other_squares - 2 * slope * cohort.cross + squares, 0),
            np.full(len(shift), model.low - ends[1]),
            np.full(len(shift), model.high - ends[0]),
            shift,
            squares,
            slope * cohort.cross - squares,
        )


def fit(profile: Pairs, model: RewardModel, *, cohorts: bool) -> Predictor | None:
    """`cohorts` says that the coming epochs are expected as sums."""
    count, total = profile.count, int(profile.count.sum())
    level = float(count @ profile.other_mean / total)
    noise = math.sqrt((profile.other_squares.sum() + count @ (profile.other_mean - level) ** 2) / total)
    if count @ (profile.key != ABSENT) < FEWEST or noise <= 1e-12 * abs(level):
        return None
    up, cross = (profile.other_mean - level) / noise, profile.cross / noise  # Rewards in units of their deviation.
    levels, slopes, slope, deviation = _line(profile, up, cross)

    # A few rewards of an order may be far more variable than all, or be one lucky draw.
    own = np.maximum(profile.other_squares / noise**2 / count + (up - levels) ** 2 / count, 1)
    levels += _believed((up - levels) * np.sqrt(count / own)) * (up - levels)
    spread = _spread(profile.squares, profile.squares + count * profile.mean**2, 1e-12)
    bend = (cross - slopes * profile.squares) / spread
    slopes += _believed(bend / np.sqrt(own)) * bend / spread

    levels, slopes = noise * (levels - count @ levels / total), noise * slopes
    reached = levels + slopes * (np.array([profile.least, profile.greatest]) - profile.mean)
    low, high = min(model.low - level, 0), max(model.high - level, 0)
    if cohorts:  # The next one's extremes may lie further out, and are not clipped.
        reached, (low, high) = 2 * reached, COHORT_REACH * (model.high - model.low) * np.array([-1, 1])
    limits = float(max(reached.min(initial=0), low)), float(min(reached.max(initial=0), high))
    return Predictor(profile, levels, slopes, noise * slope, deviation, limits)


def _line(profile: Pairs, up: Floats, cross: Floats) -> tuple[Floats, Floats, float, float]:
    """The line's level and slope in each order, which are 0 in those left out; its slope; its covariates' deviation."""
    rows = (profile.key != ABSENT).nonzero()[0]
    middle = profile.mean[rows[profile.count[rows].cumsum().searchsorted(profile.count[rows].sum() / 2)]]
    rows = rows[np.maximum(profile.greatest - middle, middle - profile.least)[rows].argsort(kind="stable")]

    # A candidate for each number of orders, from the middle outwards.
    across = profile.mean - middle
    terms = np.array([np.ones(len(up)), across, up, across**2, across * up]) * profile.count
    terms[3:] += np.array([profile.squares, cross])
    count, sum_across, sum_up, squares, products = terms[:, rows].cumsum(axis=1)
    spread = _spread(squares - sum_across**2 / count, squares, 1e-6)
    t = (products - sum_across * sum_up / count) / spread
    best = int(np.round(t**2, 6).argmax())
    slope, on_line = float(_believed(t)[best] * t[best] / spread[best]), rows[: best + 1]

    levels, slopes = np.zeros((2, len(up)))
    step = sum_up[best] / count[best] * _believed(sum_up / np.sqrt(count))[best]
    levels[on_line], slopes[on_line] = step + slope * (across[on_line] - sum_across[best] / count[best]), slope
    return levels, slopes, slope, float(spread[best] / math.sqrt(count[best]))


def _spread(squares: Floats, plain_squares: Floats, precision: float) -> Floats:
    """The root of centred squares, or infinity where they are no more than rounding."""
    return np.where(squares > precision**2 * plain_squares, np.sqrt(np.abs(squares)), np.inf)


def _believed(t: Floats) -> Floats:
    return t**2 / (t**2 + SCEPTICISM)
