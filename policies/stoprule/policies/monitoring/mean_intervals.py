"""An interval for each arm's mean, from its totals alone, so that it serves every policy and any number of arms.

Each end inverts one-arm bets like those of the evidence, with fixed stakes that each get an equal part of the level.
"""

import math

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import Tails

_LEVERAGES = np.geomspace(1e-4, 1e4, 21)
_EFFECTS = np.geomspace(1e-4, 3, 16)


def mean_intervals(design: Design, totals: Tally, missing: Ints, variance: Floats) -> tuple[Floats, Floats]:
    """The two ends, each at the level delta / 2. `variance` is for `Continuous`, and infinite while it is unknown."""
    reward, count = design.reward, totals.count
    if reward.is_bounded:
        span, nats = reward.high - reward.low, math.log(2 * len(_LEVERAGES) / design.delta)
        squares = totals.squares / span**2
        low = _least(count, (totals.mean - reward.low) / span, squares, missing, nats)
        high = _least(count, (reward.high - totals.mean) / span, squares, missing, nats)
        return reward.low + span * low, reward.high - span * high
    deviation = reward.sigma if reward.tails is Tails.SUB_GAUSSIAN else np.sqrt(variance)
    nats = math.log(2 * len(_EFFECTS) / design.delta)
    radius = deviation * (_EFFECTS / 2 + nats / (_EFFECTS * np.maximum(count, 1)[:, None])).min(axis=1)
    return totals.mean - radius, totals.mean + radius


def _least(count: Ints, mean: Floats, squares: Floats, missing: Ints, nats: float) -> Floats:
    """For rewards z in [0, 1] with mean m, the product of (1 + k z) / (1 + k m) is a martingale. Solve it for m."""
    total = np.maximum(count * mean, 1e-300)
    peak = np.clip(mean + squares / total, 1e-300, 1)
    logs = (total / peak)[:, None] * np.log1p(_LEVERAGES * peak[:, None])
    ends = np.expm1((logs - nats) / np.maximum(count + missing, 1)[:, None]) / _LEVERAGES
    return np.asarray(np.maximum(ends.max(axis=1), 0))
