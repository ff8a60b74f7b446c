"""Tests that rest on the evidence as it stands: a rejection lapses when the wealth behind it fades (section 7).

They only ever withhold an answer that version 1's tests would give, which cannot raise the chance of a wrong one.
"""

import math
from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.v1.bar_tests import ABOVE, BELOW, BarTests
from stoprule.policies.betting.v1.best_tests import BestTests
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design

LEEWAY = 0.75
"""An answer that needs several rejections at once keeps each until its log-wealth has lost this part of the threshold.

With none, ties take 5% to 7% more pulls, since some wealth has always just dipped. More lets evidence fade further.
"""


def _leeway(threshold: float, rejections: int) -> float:
    return LEEWAY * threshold if rejections > 1 else 0


def _lapse(peak: Floats, now: Floats, least: float) -> None:
    np.copyto(peak, now, where=now < least)


class StandingBarTests(BarTests):
    notes = None
    """What must be stored beside the wealths."""

    def __init__(self, design: Design, rule: Rule, part: float) -> None:
        """The tests share this `part` of delta."""
        super().__init__(design, rule)
        self.levels = self.levels * part
        self.below_threshold -= math.log(part)
        self.candidates &= ~design.vacant  # Each place has its level by now.

    def fold(self, epoch: Epoch) -> None:
        super().fold(epoch)
        peak, now = self.wealths.peak, self.wealths.now
        peak[ABOVE] = now[ABOVE]
        _lapse(peak[BELOW], now[BELOW], self.below_threshold - _leeway(self.below_threshold, len(self.levels)))


@dataclass(frozen=True)
class Accusations:
    """Whose bets did most against each arm. Wealths are logarithms, by seat and arm."""

    whole: Floats
    """`now` and `peak` as in section 5, before any is held back."""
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
        self._leeway = _leeway(self.threshold, len(design.arms) - 1)
        seats, arms = len(self.wealths.rivals), len(design.arms)
        inherited, lowest = np.zeros((2, seats, arms))
        self.notes = Accusations(np.zeros((2, seats + 1, arms)), inherited, lowest, np.arange(arms), np.zeros(arms))

    def fold(self, epoch: Epoch) -> None:
        wealths, notes = self.wealths, self.notes
        wealths.now[:], wealths.peak[:] = notes.whole
        super().fold(epoch)
        _lapse(wealths.peak, wealths.now, self.threshold - self._leeway)
        notes.whole[:] = wealths.now, wealths.peak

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
        for wealth in (wealths.now, wealths.peak):
            wealth[named] = np.minimum(wealth[named], own[named])

    def _seat(self, strongest: Ints) -> None:
        before = self.wealths.rivals.copy()
        super()._seat(strongest)
        if (taken := self.wealths.rivals != before).any():
            self.notes.inherited[taken] = self.rule.grid.mix(self.wealths.outright[:-1][taken])
            self.notes.lowest[taken] = 0
