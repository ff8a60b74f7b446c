"""Which true means are plausible. The arms are taken to scatter about one level, by an amount that is not known."""

import math

import numpy as np

from stoprule.policies.betting.bets.base import Bets, Estimates
from stoprule.policies.betting.bets.stakes import EFFECTS
from stoprule.policies.core.arrays import Floats, Ints

OUTLIERS, MOST_OUTLIERS, FARTHER = 0.1, 4, 4.0
"""This part of the arms, and at most so many, scatter so many times as far. With none, one good arm among many is put
down to luck. With more, a search of hundreds always expects to find a splendid one."""
HOPE = 2.0
"""The prior is the stakes' own, times this power of the effect. Less allows for near ties, and widens the range."""


def fair_means(known: Estimates, threshold: float | None) -> Floats:
    """The arms' oriented means so far. Where arms are compared with each other, drift does not move them apart."""
    totals, edge = known.past.totals, known.past.edge
    return totals.mean if threshold is not None else edge + totals.count @ (totals.mean - edge) / known.seen


def plausible_means(
    bets: Bets, threshold: float | None, variance: float, least: float, arms: Ints, draws: int, rng: np.random.Generator
) -> Floats:
    """Draws from the posterior, with the axes (draw, arm). `variance` is that of a typical reward.

    Effects below `least`, in standard deviations, are within the tolerance, and so all take about as long.
    """
    count, means = bets.known.past.totals.count, fair_means(bets.known, threshold)
    noise = bets.known.variance / np.maximum(count, 1e-9)
    known, errors = means[count > 0], noise[count > 0]
    if threshold is not None:  # It is like a control whose mean is known.
        known, errors = np.append(known, threshold), np.append(errors, 0)
    outliers = min(OUTLIERS, MOST_OUTLIERS / len(count))
    usual = variance * EFFECTS[:, None] ** 2
    precision = 1 / (usual + errors)
    total = precision.sum(axis=1, keepdims=True)
    levels = precision @ known[:, None] / total
    fit = np.logaddexp(*_fits(known - levels, usual, errors, outliers)).sum(axis=1) - np.log(total[:, 0]) / 2
    chances = bets.grid.weights * np.hypot(EFFECTS, least) ** HOPE * np.exp(fit - fit.max())
    chosen = rng.choice(len(chances), draws, p=chances / chances.sum())

    level = levels[chosen] + rng.standard_normal((draws, 1)) / np.sqrt(total[chosen])
    near, far = _fits(means[arms] - level, usual[chosen], noise[arms], outliers)
    prior = usual[chosen] * np.where(rng.logistic(size=near.shape) < far - near, FARTHER**2, 1)
    trust = prior / (prior + noise[arms])
    doubt = np.sqrt(trust * noise[arms])
    return np.asarray(level + trust * (means[arms] - level) + doubt * rng.standard_normal(near.shape))


def _fits(distance: Floats, usual: Floats, noise: Floats, outliers: float) -> tuple[Floats, Floats]:
    """The log-likelihoods of a distance from the level, for a usual arm and for an outlier, each with its prior."""

    def fit(prior: float, variance: Floats) -> Floats:
        return math.log(prior) - (distance**2 / variance + np.log(variance)) / 2

    return fit(1 - outliers, usual + noise), fit(outliers, FARTHER**2 * usual + noise)
