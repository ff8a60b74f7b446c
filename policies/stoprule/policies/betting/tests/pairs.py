"""Tests for the best arm in which only the answer's own bets count, so that each ordered pair of arms has one."""

import numpy as np

from stoprule.policies.betting.bets.average import Average
from stoprule.policies.betting.bets.base import Bets
from stoprule.policies.betting.bets.nulls import nulls_of
from stoprule.policies.betting.bets.stakes import EFFECTS
from stoprule.policies.betting.tests.accounts import Accounts, Terms
from stoprule.policies.betting.tests.field import FieldTests, FieldWealths
from stoprule.policies.betting.tests.levels import Levels
from stoprule.policies.betting.versions import Version
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.verdicts import Rejection


class PairTests(FieldTests):
    """Each arm has a seat for good. `outright` is by pair and stake."""

    notes: Accounts | None

    def __init__(self, bets: Bets, average: Average | None, levels: Levels, version: Version) -> None:
        super().__init__(bets, levels)
        arms = len(self.design.arms)
        self.nulls, self.average = nulls_of(self.design.goal, at_least=[self.design.goal.tolerance]), average
        self._answers, self._others = np.nonzero(1 - np.eye(arms))
        self._legs = np.array([self._others, self._answers])[:, None]
        parts = np.zeros((len(self._answers), len(EFFECTS)))
        self.wealths = FieldWealths(np.arange(arms), parts, np.zeros(0), *np.zeros((2, arms + 1, arms)))
        least = self.design.least_share
        self.terms = Terms(average, bets.grid, self.nulls, self._legs, least, version.keeps_losses) if average else None
        self.notes = Accounts.start(self.terms) if self.terms else None

    def fold(self, epoch: Epoch) -> None:
        if self.terms and self.notes:
            self.notes.enter(self.terms, epoch)
        elif len(pairs := np.flatnonzero(epoch.shares[self._legs[:, 0]].all(axis=0))):
            self.wealths.outright[pairs] += self.bets.gains(self.nulls, self._legs[..., pairs], epoch)[0]
            self._value(self.wealths.outright)

    def close(self) -> None:
        """Value the accounts, once the bets have learned from all that is in them."""
        assert self.terms
        assert self.notes
        [parts], _ = self.notes.worth(self.terms)
        self._value(parts)

    def tests_of(self, answer: int | None) -> dict[int, int]:
        """For each arm that the answer has held off, the place of that test in the accounts."""
        return {int(self._others[test]): test for test in np.flatnonzero(self._answers == answer).tolist()}

    def place_of(self, test: Rejection) -> int:
        """That of the test in the accounts."""
        return int(np.flatnonzero((self._answers == test.rival) & (self._others == test.arm))[0])

    def _value(self, parts: Floats) -> None:
        self.wealths.now[self._answers, self._others] = self.bets.grid.mix(parts)
        self.wealths.peak[:] = self.wealths.now
