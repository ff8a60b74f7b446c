"""Each arm's variance for `Continuous` rewards, and whether enough of them have come to trust it."""

import math
from dataclasses import replace

import numpy as np

from stoprule.policies.betting.bets.base import Adjustment, Estimates
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import LARGEST

SHORTEST_WARM_UP, LONGEST_WARM_UP = 200, 25_000
"""The rewards of an arm that only go to estimate its variance: the fewest if it is steady, the most if it is not.

Shorter ones answer sooner, and err more often on skewed rewards.
"""
CAUTION = 12
"""A variance in doubt is usually too low, and so is the doubt itself, since the largest rewards are yet to come.

A higher value errs less on skewed rewards, and costs pulls until the variance settles.
"""
LEAST_VARIANCE = LARGEST**-2


def doubt_of(past: Past) -> Floats:
    """The relative error of each variance. It is near 1 for as long as a single reward accounts for most of it."""
    squares = past.totals.squares
    return np.asarray(np.where(squares > 0, np.minimum(past.surprise, squares), 1) / np.where(squares > 0, squares, 1))


def estimate(past: Past, adjustment: Adjustment | None = None) -> Estimates:
    totals = past.totals
    varied, doubt = totals.squares > 0, doubt_of(past)
    margin = 1 + doubt + CAUTION * doubt**2
    variance = plain = np.maximum(margin * totals.squares / np.maximum(totals.count - 1, 1), LEAST_VARIANCE)
    ready = totals.count >= np.maximum(SHORTEST_WARM_UP, LONGEST_WARM_UP * doubt**2)
    if adjustment:
        residuals = adjustment.residuals
        # The residuals' squares fall as the fit gets better, which is no reason to doubt them.
        own = estimate(replace(residuals, surprise=np.minimum(residuals.surprise, past.surprise)))
        # While their variance is in doubt, they are taken to vary no less than the rewards, and seldom more.
        most = plain * np.maximum(residuals.totals.squares / np.where(varied, totals.squares, np.inf), 1)
        variance = np.where(own.ready, np.minimum(own.variance, most), most)
    pulls_per_news = 0 if ready.sum() >= min(2, len(ready)) else math.inf
    return Estimates(past, totals.mean, variance, plain, ready, pulls_per_news, adjustment)
