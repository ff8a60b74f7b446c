"""Tests for the best arm in which only the answer's own bets count, so that each ordered pair of arms has one."""

import numpy as np

from stoprule.policies.betting.bets.average import Average
from stoprule.policies.betting.bets.base import Bets
from stoprule.policies.betting.bets.nulls import nulls_of
from stoprule.policies.betting.bets.stakes import EFFECTS
from stoprule.policies.betting.tests.accounts import Accounts
from stoprule.policies.betting.tests.field import FieldTests, FieldWealths
from stoprule.policies.betting.tests.levels import Levels
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Epoch


class PairTests(FieldTests):
    """Each arm has a seat for good. `outright` is by pair and stake."""

    notes: Accounts | None

    def __init__(self, bets: Bets, average: Average | None, levels: Levels) -> None:
        super().__init__(bets, levels)
        arms = len(self.design.arms)
        self.nulls, self.average = nulls_of(self.design.goal, at_least=[self.design.goal.tolerance]), average
        self._answers, self._others = np.nonzero(1 - np.eye(arms))
        self._legs = np.array([self._others, self._answers])[:, None]
        parts = np.zeros((len(self._answers), len(EFFECTS)))
        self.wealths = FieldWealths(np.arange(arms), parts, np.zeros(0), *np.zeros((2, arms + 1, arms)))
        self.notes = Accounts.start(average, 1, len(self._answers)) if average else None

    def fold(self, epoch: Epoch) -> None:
        if self.average and self.notes:
            self.notes.enter(self.average, self.nulls, self._legs, epoch, self.design.least_share)
        elif len(pairs := np.flatnonzero(epoch.shares[self._legs[:, 0]].all(axis=0))):
            self.wealths.outright[pairs] += self.bets.gains(self.nulls, self._legs[..., pairs], epoch)[0]
            self._value(self.wealths.outright)

    def close(self) -> None:
        assert self.average
        assert self.notes
        [parts], _ = self.average.worth(self.nulls, self._legs, self.notes.closed)
        self._value(parts)

    def periods_of(self, answer: int | None) -> dict[int, int]:
        own = self._answers == answer
        return (
            dict(zip(self._others[own].tolist(), self.notes.periods[own].tolist(), strict=True)) if self.notes else {}
        )

    def _value(self, parts: Floats) -> None:
        self.wealths.now[self._answers, self._others] = self.bets.grid.mix(parts)
        self.wealths.peak[:] = self.wealths.now
