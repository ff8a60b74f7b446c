"""The characteristic time T* and the optimal shares w* of Garivier and Kaufmann (2016).

One arm, the hub, must be told apart from each of the others, the spokes. Give a spoke x pulls for each of the hub's.
The closest means that would change the answer then lie at the divergences d_hub and d_spoke, and a pull of the hub
yields g(x) = d_hub + x d_spoke nats. At the optimum every spoke has the same g, and the d_hub / d_spoke add up to 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from stoprule.policies.core.arrays import Floats

EDGE = 1e-12
"""How far Bernoulli means are kept from 0 and 1, where the divergence is infinite."""
_PRECISION = 1e-7
_MOST_STEPS = 100

Divergences: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""From each spoke's x to its d_hub and d_spoke."""


@dataclass(frozen=True)
class Optimum:
    time: float
    """T*: the pulls that each nat of evidence takes. It is infinite for a tie."""
    shares: Floats
    """w*, in arm order."""


def bernoulli_best_arm(means: ArrayLike) -> Optimum:
    """For two or more means from 0 to 1. Arms that tie at the top share the pulls evenly."""
    rates = np.clip(np.asarray(means, dtype=float), EDGE, 1 - EDGE)
    top = rates.max() - rates <= 1e-12 * rates.max()  # Closer than this is rounding.
    if top.sum() > 1:
        return Optimum(math.inf, top / top.sum())
    optimum = balance(bernoulli_divergences(float(rates.max()), rates[~top]), len(rates) - 1)
    shares = np.empty(len(rates))
    shares[top], shares[~top] = optimum.shares[0], optimum.shares[1:]
    return Optimum(optimum.time, shares)


def bernoulli_kl(p: Floats | float, q: Floats | float) -> Floats:
    """The divergence of the rate q from the rate p. Neither may be 0 or 1."""
    # The terms nearly cancel when the rates are close, and log1p keeps what is left.
    gap = np.subtract(p, q)
    return np.asarray(p * np.log1p(gap / q) + (1 - p) * np.log1p(-gap / (1 - q)))


def bernoulli_divergences(hub: float, spokes: Floats) -> Divergences:
    """To rates that are equal."""

    def divergences(x: Floats) -> tuple[Floats, Floats]:
        common = (hub + x * spokes) / (1 + x)
        return bernoulli_kl(hub, common), bernoulli_kl(spokes, common)

    return divergences


def gaussian_divergences(
    gaps: Floats, hub_variance: Floats | float = 1.0, variances: Floats | float = 1.0
) -> Divergences:
    """To means that have closed these gaps."""

    def divergences(x: Floats) -> tuple[Floats, Floats]:
        joint = x * hub_variance + variances
        scale = np.minimum(np.abs(gaps) / np.sqrt(joint), 1e100) ** 2 / 2
        return scale * (hub_variance / joint) * x * x, scale * (variances / joint)

    return divergences


def balance(divergences: Divergences, spokes: int) -> Optimum:
    """The optimum, with the hub's share first and then the spokes'. No spoke may tie with the hub."""
    x = np.ones(spokes)
    d_hub, d_spoke = divergences(1e9 * x)
    hardest = int(d_hub.argmin())  # Its g has the lowest ceiling, so every other spoke can match it.
    low, high, slope = -30.0, 30.0, 2.0  # The search is over the logarithm of its x. The slope is a Gaussian pair's.
    at, before = 0.0, None
    for _ in range(_MOST_STEPS):
        x[hardest] = math.exp(at)
        x, d_hub, d_spoke = _level(divergences, x, hardest)
        excess = math.log(max(float((d_hub / d_spoke)[x > 0].sum()), 1e-300))
        low, high = (low, at) if excess > 0 else (at, high)
        if abs(excess) < _PRECISION or high - low < _PRECISION:
            break
        if before is not None and excess != before[1]:
            slope = (excess - before[1]) / (at - before[0])
        before, at = (at, excess), at - excess / slope
        if not low < at < high:
            at = (low + high) / 2
    pulls = np.concatenate([[1.0], x])
    return Optimum(float(pulls.sum() / (d_hub + x * d_spoke).min()), pulls / pulls.sum())


def _level(divergences: Divergences, x: Floats, hardest: int) -> tuple[Floats, Floats, Floats]:
    """Give every spoke the g of the hardest, by Newton's method: g is concave, and its slope is d_spoke."""
    for _ in range(_MOST_STEPS):
        d_hub, d_spoke = divergences(x)
        d_spoke = np.maximum(d_spoke, 1e-300)
        g = d_hub + x * d_spoke
        moved = np.maximum(x + (g[hardest] - g) / d_spoke, 0)
        if (np.abs(moved - x) <= _PRECISION * x).all():
            break
        x = moved
    return x, d_hub, d_spoke
