"""What the folded epochs say about each arm. Stakes and allocation may use it freely."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally


@dataclass(frozen=True)
class Past:
    totals: Tally
    surprise: Floats
    """How far the epochs' sums of squares strayed from what was expected, added in quadrature."""
    edge: Floats
    """The mean by which the arm's rewards passed the level of their own epochs, which drift does not move."""
    cubes: Floats | None = None
    """If a gate needs it: about the sum of cubed distances from the mean. An epoch's sum and its squares vary together
    by that much, so no epoch has to carry it."""

    @classmethod
    def empty(cls, arms: int) -> Self:
        return cls(Tally.empty(arms), np.zeros(arms), np.zeros(arms))

    def columns(self, arms: Ints) -> "Past":
        """That of these arms alone."""
        return self._map(lambda values: values[arms])

    def placed(self, arms: Ints, size: int) -> "Past":
        """The reverse of `columns`: these are among `size` arms, and the others have no rewards."""

        def place(values: Any) -> Any:
            whole = np.zeros(size, values.dtype)
            whole[arms] = values
            return whole

        return self._map(place)

    def _map(self, change: Callable[[Any], Any]) -> "Past":
        cubes = None if self.cubes is None else change(self.cubes)
        return Past(Tally(*map(change, vars(self.totals).values())), change(self.surprise), change(self.edge), cubes)

    def plus(self, tally: Tally) -> "Past":
        before, totals = self.totals, self.totals + tally
        expected = before.squares * (tally.count / np.maximum(before.count, 1))
        residual = tally.mean - self.edge
        level = tally.count @ residual / max(int(tally.count.sum()), 1)
        edge = self.edge + (residual - level) * (tally.count / np.maximum(totals.count, 1))
        strayed, cubes = totals.squares - before.squares - expected, self.cubes
        if cubes is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                cubes = np.nan_to_num(cubes + before.count * (totals.mean - before.mean) * strayed)
        return Past(totals, np.hypot(self.surprise, strayed), edge, cubes)
