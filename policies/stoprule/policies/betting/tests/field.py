"""What both kinds of tests for the best arm have in common: a wealth against each arm, towards each possible answer."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.bets.average import Average
from stoprule.policies.betting.bets.base import Bets
from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.betting.tests.levels import Levels
from stoprule.policies.betting.tests.ranking import Ranking, rank
from stoprule.policies.betting.tests.table import FieldRows
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.verdicts import Rejection


@dataclass(frozen=True)
class FieldWealths:
    """Logarithms. Where there is one row more than there are seats, the last is for an arm that holds none."""

    rivals: Ints
    """The arm in each seat."""
    outright: Floats
    """The wealth on each stake."""
    bonus: Floats
    """What each seat's rival has earned since it sat down: in its seat, and as the leader."""
    now: Floats
    """By seat and arm: the whole wealth towards that seat's rival as the answer."""
    peak: Floats
    """The most that `now` has been, as far as that has not lapsed."""


class FieldTests(ABC):
    nulls: Nulls
    wealths: FieldWealths
    notes: object = None
    """What is stored beside the wealths."""
    average: Average | None = None

    def __init__(self, bets: Bets, levels: Levels) -> None:
        self.design, self.bets = bets.design, bets
        self.threshold = -math.log(levels.beaten)
        self._ranked: tuple[object, Ranking] | None = None

    @abstractmethod
    def fold(self, epoch: Epoch) -> None:
        """Settle the bets on an oriented epoch, which they have not yet learned from."""

    @property
    def ranking(self) -> Ranking:
        if not self._ranked or self._ranked[0] is not self.bets.known:
            self._ranked = self.bets.known, rank(self.bets.known)
        return self._ranked[1]

    @property
    def opened(self) -> Bools:
        return np.ones(len(self.design.arms), dtype=bool)

    def rows(self, *, joint: bool) -> FieldRows:
        """Of the arms that hold no seat, only the one that has lost least can be the answer."""
        answers = np.append(self.wealths.rivals, np.argmin(self.wealths.peak[-1]))
        return FieldRows(answers, self.wealths.peak[self.seats(answers)], self.threshold)

    def columns(self, arms: Ints) -> FieldWealths:
        return self.wealths

    def set_columns(self, arms: Ints, wealths: FieldWealths) -> None:
        self.wealths = wealths

    def seats(self, answers: Ints) -> Ints:
        """The row of `now` and `peak` for each possible answer."""
        seats = np.full(len(self.design.arms), len(self.wealths.rivals))
        seats[self.wealths.rivals] = np.arange(len(self.wealths.rivals))
        return seats[answers]

    def challengers(self, answers: Ints) -> Bools:
        """For each possible answer, the arms that stand in its way."""
        standing: Bools = self.wealths.peak[self.seats(answers)] < self.threshold
        standing[np.arange(len(answers)), answers] = False
        return standing

    def strongest(self, among: Bools) -> Ints:
        """As many of these arms as there are seats, the best first."""
        arms = np.flatnonzero(among)
        return arms[np.argsort(-self.ranking.score[arms], kind="stable")[: len(self.wealths.rivals)]]

    def has_faded(self, test: Rejection) -> bool:
        [seat] = np.flatnonzero(self.wealths.rivals == test.rival).tolist() or [-1]
        return bool(self.wealths.now[seat, test.arm] < 0)

    def leaders(self, among: Bools) -> Ints:
        """As many of these arms as the answer needs, the best first."""
        return self.strongest(among)[: self.design.count]

    def open_pairs(self, leaders: Ints, among: Bools) -> Bools:
        """By leader and arm: the tests among these arms that are still needed to make the leaders the answer."""
        standing = self.challengers(leaders) & among
        standing[:, leaders] = False
        return standing

    def shortfall(self) -> float:
        """The nats by which the nearest answer is short, in the test that is furthest behind."""
        if self.design.wants_several:
            leaders = self.leaders(self.opened)
            lacking = self.threshold - self.wealths.now[self.seats(leaders)]
            return float((lacking * self.open_pairs(leaders, self.opened)).max())
        short = (self.threshold - self.wealths.now[:-1]) * self.challengers(self.wealths.rivals)
        return float(short.max(axis=1).min())
