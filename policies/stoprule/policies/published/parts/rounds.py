"""What Algorithms 1 and 4 of Chen, Li and Qiao 2017 share: their setting, and the body of a round."""

from typing import Self, TypeVar

import numpy as np
from msgspec import Struct

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.design.rewards import Tails
from stoprule.policies.published.parts.blocks import Elimination, FracTest, MedElim, unif_sampl
from stoprule.policies.published.tapes.serial import BEST, Serial
from stoprule.policies.published.tapes.sources import Request

State = TypeVar("State")

LARGEST_DELTA = 0.009
"""The proofs assume a delta below 0.01."""


class Round(Struct):
    """Find a good arm, estimate its mean, test whether many arms are far below it, and if so eliminate them."""

    arms: Ints
    entrants: int
    """How many arms it began with."""
    epsilon: float
    delta: float
    thetas: tuple[float, float]
    elimination_delta: float
    search: MedElim
    estimate: float | None = None
    elimination: Elimination | None = None
    done: bool = False

    @classmethod
    def begin(cls, arms: Ints, r: int, delta: float, thetas: tuple[float, float], elimination_delta: float) -> Self:
        search = MedElim(arms, 0.125 * 0.5**r, 0.01)
        return cls(arms, len(arms), 0.5**r, delta, thetas, elimination_delta, search)

    def request(self, rng: np.random.Generator) -> Request:
        if not self.search.done:
            return self.search.request()
        if self.estimate is None:
            return unif_sampl(self.search.arms, 0.125 * self.epsilon, self.delta)
        return (self.elimination or self._test(self.estimate)).request(rng)

    def take(self, reply: Floats) -> dict[int, float]:
        """Gives the arms that it drops, each with its distance below the cut."""
        dropped = {}
        if not self.search.done:
            self.search.take(reply)
        elif self.estimate is None:
            self.estimate = float(reply[0])
        elif self.elimination:
            dropped = self.elimination.take(reply)
            self.arms, self.done = self.elimination.arms, self.elimination.done
        elif self._test(self.estimate).judge(reply):
            self.elimination = self._elimination(self.estimate)
        else:
            self.done = True
        return dropped

    def fewest_pulls(self) -> int:
        """Those of its Frac-Test and of Elimination's first. No arm goes before both, and later rounds cost more."""
        return sum(test.groups * test.size for test in (self._test(0), self._elimination(0).test))

    def _test(self, estimate: float) -> FracTest:
        low, high = estimate - 1.75 * self.epsilon, estimate - 1.125 * self.epsilon
        return FracTest(self.arms, low, high, *self.thetas, self.delta)

    def _elimination(self, estimate: float) -> Elimination:
        low, high = estimate - 0.75 * self.epsilon, estimate - 0.625 * self.epsilon
        return Elimination(self.arms, low, high, self.elimination_delta)


class UnitGaps(Serial[State]):
    """The paper's means lie within 1 of each other, so bounded rewards are measured in their whole range."""

    scope = BEST
    source = "Chen, Li and Qiao 2017"
    assumes = "Steady means, one best arm, and no gap above sigma for SubGaussian."
    bulk = True
    part_of_range = 1

    @property
    def delta(self) -> float:
        return min(self.design.delta, LARGEST_DELTA)

    def assumptions(self) -> tuple[str, ...]:
        close = ("No two means differ by more than sigma.",) if self.design.reward.tails is Tails.SUB_GAUSSIAN else ()
        return (*super().assumptions(), "One arm is better than all the others.", *close)
