"""The state that most algorithms need."""

from typing import Self

import numpy as np
from msgspec import Struct

from stoprule.policies.core.arrays import Floats
from stoprule.policies.published.tapes.sources import Request, Source


class Sums(Struct):
    """The count and sum of each arm's rewards. They are lists, which are faster than arrays one item at a time."""

    counts: list[int]
    totals: list[float]

    @classmethod
    def zeros(cls, arms: int) -> Self:
        return cls([0] * arms, [0.0] * arms)

    def warm_up(self, source: Source, pulls: int = 1) -> bool:
        """Pull every arm so many times, unless that has been done. Gives whether it was done now."""
        if self.counts[0]:
            return False
        means = source.serve(Request.each(np.arange(len(self.counts)), pulls))
        self.counts[:], self.totals[:] = [pulls] * len(means), (means * pulls).tolist()
        return True

    def add(self, arm: int, reward: float) -> tuple[int, float]:
        """Gives the arm's new count and mean."""
        count = self.counts[arm] = self.counts[arm] + 1
        total = self.totals[arm] = self.totals[arm] + reward
        return count, total / count

    def arrays(self) -> tuple[Floats, Floats]:
        """Every count and mean."""
        counts = np.array(self.counts, dtype=float)
        return counts, np.array(self.totals) / counts
