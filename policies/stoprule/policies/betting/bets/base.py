"""What all bets have in common: estimates from earlier epochs, and the factor that an epoch multiplies a wealth by."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.betting.bets.stakes import Grid
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.readings import Curves
from stoprule.policies.design.design import Design


class Adjustment(NamedTuple):
    """What the bets know of a covariate, oriented. It comes from earlier epochs alone, so stakes may depend on it."""

    residuals: Past
    limits: tuple[float, float]
    """Of every shift."""


@dataclass(frozen=True)
class Estimates:
    """What the coming bets are based on."""

    past: Past
    centre: Floats
    """Each arm's estimated mean."""
    variance: Floats
    """Each arm's estimated variance, less what a covariate explains. It is positive."""
    plain_variance: Floats
    """That of the rewards themselves."""
    ready: Bools
    """The arms that can be bet on."""
    pulls_per_news: float = 0
    """About how many pulls go by before one moves a wealth."""
    adjustment: Adjustment | None = None

    @cached_property
    def seen(self) -> int:
        """The number of rewards in `past`."""
        return int(self.past.totals.count.sum())


class Bets(ABC):
    """The bets that suit one kind of reward."""

    excused: Floats | None = None
    """The part of each arm's surprise that is only due to a first cohort's having had nothing to be compared with."""

    fewest = 0
    """The rewards that each arm of a test needs before an answer may rest on it. With 0 there is no gate."""

    def __init__(self, design: Design, grid: Grid) -> None:
        self.design, self.grid = design, grid
        self.learn(Past.empty(len(design.arms)))

    def learn(self, past: Past, adjustment: Adjustment | None = None) -> None:
        """Base the coming bets on these epochs, which must all be earlier than the ones bet on."""
        self.known = self.estimate(past, adjustment)

    def expect(self, epoch: Epoch) -> None:  # noqa: B027
        """Note the epoch that is about to fold, for the bets on later ones."""

    @abstractmethod
    def estimate(self, past: Past, adjustment: Adjustment | None = None) -> Estimates: ...

    @abstractmethod
    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        """The logarithm of the factor that each wealth is multiplied by, with the axes (kind, test, stake).

        `arms` has the axes (leg, 1, test), and each of them has a positive share in the epoch. Under its null, a
        factor's expectation is at most 1.
        """

    @abstractmethod
    def curves(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Curves:
        """How the gains would change, at the same stakes, if the nulls' bounds were lower by d.

        For d >= 0 they rise by at least slope * d - bend * d^2 / 2. Down to d = -reach the same holds with twice
        the bend. Intervals come from this.
        """
