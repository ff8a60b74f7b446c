"""The tests of each arm against a bar: a threshold, or a control with a margin.

One test shows that the arm is above the bar, and one that it is below the bar plus the tolerance.
"""

import math
from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.bets.average import Average
from stoprule.policies.betting.bets.base import Bets
from stoprule.policies.betting.bets.nulls import nulls_of
from stoprule.policies.betting.bets.stakes import EFFECTS
from stoprule.policies.betting.tests import reserve
from stoprule.policies.betting.tests.accounts import Accounts, Terms
from stoprule.policies.betting.tests.lapses import remember
from stoprule.policies.betting.tests.levels import Levels
from stoprule.policies.betting.tests.table import ABOVE, BELOW, BarRows
from stoprule.policies.betting.versions import Version
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.readings import Curves
from stoprule.policies.core.verdicts import Rejection


@dataclass(frozen=True)
class BarWealths:
    """Logarithms, by side and arm. It is stored."""

    parts: Floats
    """The wealth on each stake."""
    now: Floats
    """The whole wealth."""
    peak: Floats
    """The most that it has been, as far as that has not lapsed."""
    above_threshold: Floats
    """What each arm's test must reach to certify it. It is infinite until the arm is opened."""


class BarTests:
    def __init__(self, bets: Bets, average: Average | None, levels: Levels, version: Version) -> None:
        self.design, self.bets, self.average, self._leeway = bets.design, bets, average, version.leeway
        goal, arms = self.design.goal, len(self.design.arms)
        self.nulls = nulls_of(goal, at_most=[goal.margin], at_least=[goal.margin + goal.tolerance])
        self.control, self.candidates = self.design.control, self.design.candidates
        self._places = np.flatnonzero(self.candidates | self.design.vacant)
        self.levels: Floats = np.broadcast_to(levels.above, len(self._places))
        self.below_threshold, self._reserve = -math.log(levels.below), levels.reserve
        self.wealths = BarWealths(
            np.zeros((2, arms, len(EFFECTS))), np.zeros((2, arms)), np.zeros((2, arms)), np.full(arms, np.inf)
        )
        legs, least = self.legs(self._places), self.design.least_share
        self.terms = Terms(average, bets.grid, self.nulls, legs, least, version.keeps_losses) if average else None
        self.notes = Accounts.start(self.terms) if self.terms else None
        """What is stored beside the wealths."""
        if average:  # Every arm is open from the first pull.
            self._open(self._places)

    @property
    def live(self) -> Bools:
        """The arms that this bar has not put out."""
        return np.asarray(self.candidates & (self.wealths.peak[BELOW] < self.below_threshold))

    @property
    def opened(self) -> Bools:
        return np.isfinite(self.wealths.above_threshold)

    @property
    def thresholds(self) -> Floats:
        """By side and arm."""
        thresholds = np.full(self.wealths.now.shape, self.below_threshold)
        thresholds[ABOVE] = self.wealths.above_threshold
        return thresholds

    @property
    def next_threshold(self) -> float:
        """That of the "above" test of the next arm to be opened."""
        return -math.log(self.levels[min(int(self.opened.sum()), len(self.levels) - 1)])

    def rows(self, *, joint: bool) -> BarRows:
        """A joint decision over several bars goes by each wealth as it is now."""
        return BarRows(self.wealths.now if joint else self.wealths.peak, self.thresholds)

    def columns(self, arms: Ints) -> BarWealths:
        """The wealths of these arms, which include all that are opened."""
        kept = self.wealths
        return BarWealths(kept.parts[:, arms], kept.now[:, arms], kept.peak[:, arms], kept.above_threshold[arms])

    def set_columns(self, arms: Ints, wealths: BarWealths) -> None:
        kept = self.wealths
        kept.parts[:, arms], kept.now[:, arms], kept.peak[:, arms] = wealths.parts, wealths.now, wealths.peak
        kept.above_threshold[arms] = wealths.above_threshold

    def legs(self, arms: Ints) -> Ints:
        """The arms of each one's tests, as the bets take them."""
        return np.array([arms] if self.control is None else [arms, np.full_like(arms, self.control)])[:, None]

    def tested(self, epoch: Epoch) -> Ints:
        """The arms whose legs all have a share in the epoch."""
        return np.flatnonzero(
            self.candidates & (epoch.shares > 0) & (self.control is None or epoch.shares[self.control] > 0)
        )

    def fold(self, epoch: Epoch) -> None:
        """Settle the bets on an oriented epoch, which they have not yet learned from."""
        if self.terms and self.notes:
            self.notes.enter(self.terms, epoch)
        elif len(arms := self.tested(epoch)):
            wealths = self.wealths
            self._open(arms[~self.opened[arms]])
            wealths.parts[:, arms] += self.bets.gains(self.nulls, self.legs(arms), epoch)
            if self._reserve:
                self._draw_on_the_reserve(arms, epoch)
            wealths.now[:, arms] = self.bets.grid.mix(wealths.parts[:, arms])
            remember(wealths.peak[ABOVE], wealths.now[ABOVE], math.inf, self._leeway, 1)
            remember(wealths.peak[BELOW], wealths.now[BELOW], self.below_threshold, self._leeway, len(self.levels))

    def close(self) -> None:
        """Value the accounts at a period's end, once the bets have learned from all of it."""
        assert self.terms
        assert self.notes
        wealths, arms = self.wealths, self._places
        wealths.parts[:, arms], curves = self.notes.worth(self.terms)
        wealths.peak[:, arms] = wealths.now[:, arms] = self.bets.grid.mix(wealths.parts[:, arms])
        # The control borrows a neighbour's, which nobody reads.
        place = np.maximum(np.cumsum(self.candidates | self.design.vacant) - 1, 0)
        self.notes.curves = Curves(curves.slope[:, place], curves.bend[:, place], curves.reach[:, place])

    def tests_of(self, answer: int | None) -> dict[int, int]:
        """For each arm that the answer speaks of, the place of its test in the accounts."""
        return {
            arm: test
            for test, arm in enumerate(self._places.tolist())
            if answer in (None, arm) and self.candidates[arm]
        }

    def place_of(self, test: Rejection) -> int:
        """That of the test in the accounts."""
        return int(np.searchsorted(self._places, test.arm))

    def has_faded(self, test: Rejection) -> bool:
        return bool(self.wealths.now[test.side, test.arm] < 0)

    def shortfall(self) -> float:
        """The nats by which the nearest answer is short, in the test that is furthest behind."""
        now, live = self.wealths.now, self.live
        to_arm = (self.wealths.above_threshold - now[ABOVE]).min()
        to_none = np.where(self.opened, self.below_threshold - now[BELOW], np.inf)[live].max(initial=0)
        return float(min(to_arm, to_none))

    def _draw_on_the_reserve(self, arms: Ints, epoch: Epoch) -> None:
        """For those that this epoch has brought to many rewards. A wealth is counted in units of its own level."""
        before = self.bets.known.past.totals.count
        had_many, has_many = before >= reserve.MANY_REWARDS, before + epoch.tally.count >= reserve.MANY_REWARDS
        if len(arms := arms[(has_many & ~had_many)[arms]]):
            amounts = (
                math.log(self._reserve * reserve.shares(int(had_many.sum()), len(arms))) + self.thresholds[:, arms]
            )
            self.wealths.parts[:, arms] = reserve.added(self.wealths.parts[:, arms], amounts, self.bets.grid.weights)

    def _open(self, arms: Ints) -> None:
        """An arm's level is fixed before any of its pulls is looked at. Arms that open together get the average."""
        if len(arms):
            first = int(self.opened.sum())
            self.wealths.above_threshold[arms] = -math.log(self.levels[first : first + len(arms)].mean())
