"""Simulated users, each with a covariate that is like their own reward of an earlier time.

A user has a rank from 0 to 1, and the covariate is the arms' average reward at that rank. So it is alike in all arms.
With some chance the user's reward has the same rank, and otherwise a fresh one. That chance sets the correlation.
"""

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.details import Observed
from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.simulation.distributions import World

_MOST_LEVELS = 16


def check_correlation(correlation: float) -> None:
    check_number("correlation", correlation)
    if abs(correlation) >= 1:
        raise InvalidArgumentError("correlation", f"must be between -1 and 1, exclusive, not {correlation!r}")


class CovariateWorld:
    def __init__(self, world: World, sign: float, correlation: float) -> None:
        """Arms whose rewards differ widely in shape get as near to the correlation as they can."""
        values, chances = world.outcomes()
        tops = chances.cumsum(axis=1)
        edges = np.unique(np.round(np.append(tops, [0, 1]), 12))
        edges = edges[np.unique(np.linspace(0, len(edges) - 1, _MOST_LEVELS + 1).round().astype(np.int64))]
        widths = np.diff(edges)
        # The axes are (arm, level of the covariate, reward).
        same_rank = np.diff(np.clip(edges[:, None], (tops - chances)[:, None], tops[:, None]), axis=1)
        by_level = (same_rank * values[:, None]).sum(axis=2) / widths
        levels, means = by_level.mean(axis=0), by_level @ widths
        spread = levels - levels @ widths
        deviations = np.sqrt((chances * (values - means[:, None]) ** 2).sum(axis=1) * (spread**2 @ widths))
        wanted, most = abs(correlation) * deviations, (by_level - means[:, None]) * spread @ widths
        kept = np.where(most > wanted, wanted / np.where(most > 0, most, 1), 1)[:, None, None]
        joint = (kept * same_rank + (1 - kept) * widths[:, None] * chances[:, None]).reshape(len(values), -1)
        self._joint = joint / joint.sum(axis=1, keepdims=True)
        self._levels, self._values = np.sign(correlation) * sign * levels, sign * values

    def observe(self, count: Ints, rng: np.random.Generator) -> Observed:
        """`count` fresh users of each arm."""
        times = rng.multinomial(count, self._joint).reshape(len(count), len(self._levels), -1)
        arms, levels, rewards = times.nonzero()
        return Observed(arms, self._values[arms, rewards], self._levels[levels], times[arms, levels, rewards])
