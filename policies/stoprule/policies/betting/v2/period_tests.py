"""Tests whose wealths move only at the end of a period, and only by whole periods (section 8)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v2.pair_tests import PairTests
from stoprule.policies.betting.v2.period_bets import PeriodRule
from stoprule.policies.betting.v2.standing_tests import StandingBarTests
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.readings import Curves
from stoprule.policies.design.design import Design


@dataclass
class Books:
    """The accounts of some tests. A period counts for a test only if its legs had their share in all of it."""

    closed: Floats
    running: Floats
    unbroken: Bools
    """Whether the running period still counts."""
    periods: Ints
    """How many have counted."""
    curves: Curves | None = None
    """As of the last period's end."""

    @classmethod
    def start(cls, rule: PeriodRule, kinds: int, tests: int) -> Self:
        blank = rule.blank(kinds, tests)
        return cls(blank, blank.copy(), np.ones(tests, dtype=bool), np.zeros(tests, dtype=np.int64))

    def enter(self, design: Design, rule: PeriodRule, nulls: Nulls, legs: Ints, epoch: Epoch) -> None:
        if epoch.tally.count.any() or epoch.missing.any():
            self.unbroken &= (epoch.shares[legs[:, 0]] >= design.least_share * (1 - 1e-6)).all(axis=0)
            if len(tests := np.flatnonzero(self.unbroken)):
                account = rule.account(nulls, legs[..., tests], epoch)
                self.running[:, :, tests] = rule.joined(self.running[:, :, tests], account)
        if epoch.closes:
            tests = np.flatnonzero(self.unbroken)
            self.closed[:, :, tests] = rule.joined(self.closed[:, :, tests], self.running[:, :, tests])
            self.periods[tests] += epoch.closes.count
            self.running[:], self.unbroken[:] = 0, True


class PeriodBarTests(StandingBarTests):
    """Every arm is open from the first pull, so all have the same level."""

    notes: Books  # type: ignore[assignment]
    rule: PeriodRule

    def __init__(self, design: Design, rule: PeriodRule, part: float) -> None:
        super().__init__(design, rule, part)
        self._arms = np.flatnonzero(self.candidates | design.vacant)
        self.wealths.above_threshold[self._arms] = -math.log(self.levels.mean())
        self.notes = Books.start(rule, 2, len(self._arms))

    def fold(self, epoch: Epoch) -> None:
        self.notes.enter(self.design, self.rule, self.nulls, self.legs(self._arms), epoch)

    def close(self) -> None:
        """Value the accounts at a period's end, once the rule has learned from all of it."""
        wealths, arms = self.wealths, self._arms
        wealths.parts[:, arms], curves = self.rule.worth(self.nulls, self.legs(arms), self.notes.closed)
        wealths.peak[:, arms] = wealths.now[:, arms] = self.rule.grid.mix(wealths.parts[:, arms])
        # The control borrows a neighbour's, which nobody reads.
        place = np.maximum(np.cumsum(self.candidates | self.design.vacant) - 1, 0)
        self.notes.curves = Curves(curves.slope[:, place], curves.bend[:, place], curves.reach[:, place])

    def in_play(self, retired: Bools) -> tuple[Bools, int | None]:
        """The arms that need traffic, and the one that they are measured against. Only closed periods decide it."""
        return self.live & ~retired, self.control

    def periods_of(self, answer: int | None) -> dict[int, int]:
        """For each arm that the answer speaks of, how many periods its test covers."""
        periods = dict(zip(self._arms.tolist(), self.notes.periods.tolist(), strict=True))
        return {arm: count for arm, count in periods.items() if answer in (None, arm) and self.candidates[arm]}


class PeriodBestTests(PairTests):
    notes: Books  # type: ignore[assignment]
    rule: PeriodRule

    def __init__(self, design: Design, rule: PeriodRule, part: float) -> None:
        super().__init__(design, rule, part)
        self.notes = Books.start(rule, 1, len(self._answers))

    def fold(self, epoch: Epoch) -> None:
        self.notes.enter(self.design, self.rule, self.nulls, self._legs, epoch)

    def close(self) -> None:
        [parts], _ = self.rule.worth(self.nulls, self._legs, self.notes.closed)
        self._value(parts)

    def in_play(self, retired: Bools) -> tuple[Bools, int | None]:
        """The arms that the one nearest to an answer has yet to beat, and that one."""
        if not self.notes.periods.any():
            return ~retired, None
        arms = np.flatnonzero(~retired)
        wealths = np.where(np.eye(len(arms), dtype=bool), np.inf, self.wealths.now[np.ix_(arms, arms)])
        leader = arms[[np.argmax(wealths.min(axis=1))]]
        return self.challengers(leader)[0] & ~retired, int(leader[0])

    def periods_of(self, answer: int | None) -> dict[int, int]:
        own = self._answers == answer
        return dict(zip(self._others[own].tolist(), self.notes.periods[own].tolist(), strict=True))
