"""A simulated source that never keeps the algorithm waiting, and answers requests without drawing each reward.

It serves a published policy when means are steady and rewards have no delay, and counts only the rewards that are read.
The sums of a bulk request are drawn from their exact distributions. So is the number of Frac-Test's groups that fall
below its cut, for normal rewards and those with two values. For other rewards a group's mean is taken to be normal.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.published.tapes.serial import Serial
from stoprule.policies.published.tapes.sources import Partial, Request, Starved
from stoprule.policies.simulation.distributions import World

SHORTEST_BLOCK, LONGEST_BLOCK = 64, 8_192


def run_instantly(
    policy: Serial[Any], world_at: Callable[[int], World], rng: np.random.Generator, pulls: int, budget: int
) -> Tally:
    """Run from `pulls` to the verdict or the budget. Gives the count and mean of the rewards that it took."""
    source = _Instant(policy, world_at, rng, pulls, budget)
    policy.advance(source)
    return source.finish()


class _Instant:
    def __init__(
        self, policy: Serial[Any], world_at: Callable[[int], World], rng: np.random.Generator, pulls: int, budget: int
    ) -> None:
        self._policy, self._world_at, self._rng = policy, world_at, rng
        self._budget, self._left = budget, budget - pulls
        self._partial = policy.tapes.partial
        self._counts, self._totals = np.zeros(policy.arms, dtype=np.int64), np.zeros(policy.arms)
        # Single rewards are drawn a block ahead and taken from its end. Only those taken count as pulls.
        self._blocks: dict[int, Floats] = {}
        self._ahead: list[list[float]] = [[] for _ in range(policy.arms)]

    def read(self, arm: int) -> float:
        if not self._left:
            raise Starved
        self._left -= 1
        return (self._ahead[arm] or self._draw_block(arm)).pop()

    def serve(self, request: Request) -> Floats:
        partial, self._partial = self._partial or Partial.empty(request), None
        if request.pulls - int(partial.count.sum()) > self._left:
            if self._left:
                part = request.part(self._left)
                self._draw(part.arms, part.counts)
            raise Starved
        counts = request.counts - partial.count
        world, means = self._draw(request.arms, counts)
        policy = self._policy
        if request.cut is None:
            return (partial.total + counts * policy.standard(means)) / request.counts
        cut = policy.original(request.cut)
        chances = [world.chance_worse(arm, request.size, cut) for arm in request.arms.tolist()]
        return partial.below + self._rng.binomial(request.groups - partial.count // request.size, chances)

    def finish(self) -> Tally:
        for arm in self._blocks:
            self._count_block(arm)
        return Tally(self._counts, self._totals / np.maximum(self._counts, 1), np.zeros(len(self._counts)))

    def _draw(self, arms: Ints, counts: Ints) -> tuple[World, Floats]:
        pulls, every = int(counts.sum()), np.zeros_like(self._counts)
        every[arms] = counts
        world = self._world_at(self._budget - self._left + pulls // 2)
        means = world.tally(every, self._rng).mean
        self._left -= pulls
        self._counts += every
        self._totals += every * means
        return world, means[arms]

    def _draw_block(self, arm: int) -> list[float]:
        if arm in self._blocks:
            self._count_block(arm)
        size = min(LONGEST_BLOCK, max(SHORTEST_BLOCK, int(self._counts[arm]) // 2))
        self._blocks[arm] = self._world_at(self._budget - self._left).rewards(arm, size, self._rng)
        self._ahead[arm] = self._policy.standard(self._blocks[arm]).tolist()
        return self._ahead[arm]

    def _count_block(self, arm: int) -> None:
        taken = self._blocks[arm][len(self._ahead[arm]) :]
        self._counts[arm] += len(taken)
        self._totals[arm] += taken.sum()
