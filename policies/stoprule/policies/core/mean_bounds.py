"""Bounds on the mean of bounded rewards, from their tally alone. They hold at every count at once.

Each end inverts one-arm bets with fixed stakes, which each get an equal part of the level.
"""

import math

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally

_LEVERAGES = np.geomspace(1e-4, 1e4, 21)


def mean_bounds(tally: Tally, missing: Ints, low: float, high: float, level: float) -> tuple[Floats, Floats]:
    """For each arm, the two ends. Each is wrong with probability at most `level`."""
    span, nats = high - low, math.log(len(_LEVERAGES) / level)
    squares = tally.squares / span**2
    above = _least(tally.count, (tally.mean - low) / span, squares, missing, nats)
    below = _least(tally.count, (high - tally.mean) / span, squares, missing, nats)
    return low + span * above, high - span * below


def _least(count: Ints, mean: Floats, squares: Floats, missing: Ints, nats: float) -> Floats:
    """For rewards z in [0, 1] with mean m, the product of (1 + k z) / (1 + k m) is a martingale. Solve it for m."""
    total = np.maximum(count * mean, 1e-300)
    peak = np.clip(mean + squares / total, 1e-300, 1)
    logs = (total / peak)[:, None] * np.log1p(_LEVERAGES * peak[:, None])
    ends = np.expm1((logs - nats) / np.maximum(count + missing, 1)[:, None]) / _LEVERAGES
    return np.asarray(np.maximum(ends.max(axis=1), 0))
