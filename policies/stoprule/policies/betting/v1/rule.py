"""How one epoch changes a wealth (sections 1 to 3)."""

from abc import ABC, abstractmethod

import numpy as np

from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v1.past import Past
from stoprule.policies.betting.v1.stakes import Grid
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design


class Rule(ABC):
    """The bets that suit one kind of reward."""

    past: Past
    seen: int
    """The number of rewards in `past`."""
    centre: Floats
    """Each arm's estimated mean."""
    variance: Floats
    """Each arm's estimated variance. It is positive."""
    ready: Bools
    """The arms that can be bet on."""
    pulls_per_news: float = 0
    """About how many pulls go by before one moves a wealth."""

    def __init__(self, design: Design) -> None:
        self.grid = Grid(design)
        self.ready = np.ones(len(design.arms), dtype=bool)
        self.learn(Past.empty(len(design.arms)))

    def learn(self, past: Past) -> None:
        """Base the coming bets on these epochs, which must all be earlier than the ones bet on."""
        self.past, self.seen = past, int(past.totals.count.sum())
        self._estimate()

    @abstractmethod
    def _estimate(self) -> None:
        """Set `centre`, `variance`, `ready` and `pulls_per_news` from `past`."""

    @abstractmethod
    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        """The logarithm of the factor that each wealth is multiplied by, with the axes (kind, test, stake).

        `arms` has the axes (leg, 1, test), and each of them has a positive share in the epoch. Under its null, a
        factor's expectation is at most 1.
        """

    @abstractmethod
    def slopes(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> tuple[Floats, Floats, Floats]:
        """How the gains would change, at the same stakes, if the nulls' bounds were lower by d: (slope, bend, reach).

        For d >= 0 they rise by at least slope * d - bend * d^2 / 2. Down to d = -reach the same holds with twice
        the bend. Intervals come from this.
        """
