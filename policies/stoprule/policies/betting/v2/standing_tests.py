"""Tests that rest on the evidence as it stands: no rejection outlives the wealth behind it (section 7).

They only ever withhold an answer that version 1's tests would give, which cannot raise the chance of a wrong one.
"""

import math
from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.v1.bar_tests import BarTests
from stoprule.policies.betting.v1.best_tests import BestTests
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design


class StandingBarTests(BarTests):
    notes = None
    """What must be stored beside the wealths."""

    def __init__(self, design: Design, rule: Rule, part: float) -> None:
        """The tests share this `part` of delta."""
        super().__init__(design, rule)
        self.levels = self.levels * part
        self.below_threshold -= math.log(part)

    def fold(self, epoch: Epoch) -> None:
        super().fold(epoch)
        self.wealths.peak[:] = self.wealths.now


@dataclass(frozen=True)
class Accusations:
    """Whose bets did most against each arm. Wealths are logarithms, by seat and arm."""

    whole: Floats
    """The wealths of section 5, before any is held back."""
    inherited: Floats
    """What a seat held when its rival sat down."""
    lowest: Floats
    """The least that the rival's own bets have been worth since then."""
    accuser: Ints
    """For each arm, the rival whose own bets have risen furthest from their lowest, or the arm itself."""
    rise: Floats
    """How far that was."""


class StandingBestTests(BestTests):
    """Two arms that change places can reject each other, and leave the field to a third that never beat either.

    So an answer must itself have beaten each other arm, or else that arm's accuser.
    """

    def __init__(self, design: Design, rule: Rule, part: float) -> None:
        super().__init__(design, rule)
        self.threshold -= math.log(part)
        seats, arms = len(self.wealths.rivals), len(design.arms)
        inherited, lowest = np.zeros((2, seats, arms))
        self.notes = Accusations(self.wealths.now.copy(), inherited, lowest, np.arange(arms), np.zeros(arms))

    def fold(self, epoch: Epoch) -> None:
        wealths, notes = self.wealths, self.notes
        wealths.now[:] = notes.whole
        super().fold(epoch)
        notes.whole[:] = wealths.now

        parts = wealths.outright[:-1] + (wealths.bonus[0] if wealths.bonus.size else 0)
        own = self.rule.grid.mix(parts) - notes.inherited
        np.minimum(notes.lowest, own, out=notes.lowest)
        rises = np.round(own - notes.lowest, 9)  # Rounding must not choose among rivals that tie.
        furthest = rises.max(axis=0) > notes.rise
        notes.accuser[furthest] = wealths.rivals[rises.argmax(axis=0)][furthest]
        notes.rise[furthest] = rises.max(axis=0)[furthest]

        # An accuser that the answer has yet to beat is held to the answer's own bets, and so gets its traffic back.
        own = np.vstack([own, np.zeros(own.shape[1])])
        answers, arms = np.append(wealths.rivals, -1)[:, None], np.arange(own.shape[1])
        rows, accused = np.nonzero((own < self.threshold) & (arms != answers) & (notes.accuser != arms))
        named = rows, notes.accuser[accused]
        wealths.now[named] = np.minimum(wealths.now[named], own[named])
        wealths.peak[:] = wealths.now

    def _seat(self, strongest: Ints) -> None:
        before = self.wealths.rivals.copy()
        super()._seat(strongest)
        if (taken := self.wealths.rivals != before).any():
            self.notes.inherited[taken] = self.rule.grid.mix(self.wealths.outright[:-1][taken])
            self.notes.lowest[taken] = 0
