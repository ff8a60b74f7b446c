"""Tests for the best arm in which only the answer's own bets count, each at delta / (K - 1) (sections 8 and 9).

Section 5 lets any rival's bets count against an arm. That fails for averages, and where a rival may be unsafe.
"""

import math

import numpy as np

from stoprule.policies.betting.v1.best_tests import BestTests, BestWealths
from stoprule.policies.betting.v1.nulls import nulls_of
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.betting.v1.stakes import EFFECTS
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design


class PairTests(BestTests):
    """Each arm has a seat for good. The wealth on each stake is kept by ordered pair of arms."""

    notes = None

    def __init__(self, design: Design, rule: Rule, part: float) -> None:
        super().__init__(design, rule)
        arms = len(design.arms)
        self.nulls = nulls_of(design.goal, at_least=[design.goal.tolerance])
        self.threshold = math.log((arms - 1) / (part * design.delta))
        self._answers, self._others = np.nonzero(1 - np.eye(arms))
        self._legs = np.array([self._others, self._answers])[:, None]
        parts = np.zeros((len(self._answers), len(EFFECTS)))
        self.wealths = BestWealths(np.arange(arms), parts, np.zeros(0), *np.zeros((2, arms + 1, arms)))

    def fold(self, epoch: Epoch) -> None:
        if len(pairs := np.flatnonzero(epoch.shares[self._legs[:, 0]].all(axis=0))):
            self.wealths.outright[pairs] += self.rule.gains(self.nulls, self._legs[..., pairs], epoch)[0]
            self._value(self.wealths.outright)

    def _value(self, parts: Floats) -> None:
        self.wealths.now[self._answers, self._others] = self.rule.grid.mix(parts)
        self.wealths.peak[:] = self.wealths.now
