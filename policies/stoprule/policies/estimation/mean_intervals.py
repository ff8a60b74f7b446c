"""An interval for each arm's mean, from its totals alone, so that it serves every policy and any number of arms.

Each end inverts one-arm bets like those of the evidence, with fixed stakes that each get an equal part of the level.
"""

import math

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.mean_bounds import mean_bounds
from stoprule.policies.design.design import Design

_EFFECTS = np.geomspace(1e-4, 3, 16)


def mean_intervals(design: Design, totals: Tally, missing: Ints, variance: Floats) -> tuple[Floats, Floats]:
    """The two ends, each at the level delta / 2. `variance` is of one reward, and serves for unbounded ones."""
    reward, count = design.reward, totals.count
    if reward.is_bounded:
        return mean_bounds(totals, missing, reward.low, reward.high, design.delta / 2)
    nats = math.log(2 * len(_EFFECTS) / design.delta)
    radius = np.sqrt(variance) * (_EFFECTS / 2 + nats / (_EFFECTS * np.maximum(count, 1)[:, None])).min(axis=1)
    return totals.mean - radius, totals.mean + radius
