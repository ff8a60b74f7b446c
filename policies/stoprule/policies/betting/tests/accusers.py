"""Two arms that change places can reject each other, and leave the field to a third that never beat either.

So each arm has an accuser, the rival whose own bets did most against it. An answer must itself have beaten each other
arm, or else that arm's accuser.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.betting.bets.stakes import Grid
from stoprule.policies.betting.tests.field import FieldWealths
from stoprule.policies.betting.tests.table import coarse
from stoprule.policies.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Accusers:
    """Wealths are logarithms, by seat and arm. It is stored."""

    whole: Floats
    """`now` and `peak`, before any is held back."""
    inherited: Floats
    """What a seat held when its rival sat down."""
    lowest: Floats
    """The least that the rival's own bets have been worth since then."""
    accuser: Ints
    """For each arm, the rival whose own bets have risen furthest from their lowest, or the arm itself."""
    rise: Floats
    """How far that was."""

    @classmethod
    def start(cls, seats: int, arms: int) -> Self:
        inherited, lowest = np.zeros((2, seats, arms))
        return cls(np.zeros((2, seats + 1, arms)), inherited, lowest, np.arange(arms), np.zeros(arms))

    def hold_back(self, wealths: FieldWealths, grid: Grid, threshold: float) -> None:
        """Lower the wealth against each accuser that an answer has yet to beat, to that of the answer's own bets."""
        self.whole[:] = wealths.now, wealths.peak
        own = grid.mix(wealths.outright[:-1] + (wealths.bonus[0] if wealths.bonus.size else 0)) - self.inherited
        np.minimum(self.lowest, own, out=self.lowest)
        rises = coarse(own - self.lowest)
        furthest = rises.max(axis=0) > self.rise
        self.accuser[furthest] = wealths.rivals[rises.argmax(axis=0)][furthest]
        self.rise[furthest] = rises.max(axis=0)[furthest]

        own = np.vstack([own, np.zeros(own.shape[1])])
        answers, arms = np.append(wealths.rivals, -1)[:, None], np.arange(own.shape[1])
        rows, accused = np.nonzero((own < threshold) & (arms != answers) & (self.accuser != arms))
        named = rows, self.accuser[accused]
        for wealth in (wealths.now, wealths.peak):
            wealth[named] = np.minimum(wealth[named], own[named])
