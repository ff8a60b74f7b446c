"""Where every test stands: its statistic and its threshold, by question, side and arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.verdicts import Side
from stoprule.policies.design.design import Design

ABOVE, BELOW = int(Side.ABOVE), int(Side.BELOW)


class BarRows(NamedTuple):
    """The tests of each arm against one bar, by side and arm."""

    statistic: Floats
    threshold: Floats


class FieldRows(NamedTuple):
    """The tests that a possible answer holds off each other arm."""

    answers: Ints
    statistic: Floats
    """By answer and arm."""
    threshold: float


@dataclass(frozen=True)
class Table:
    design: Design
    rows: Sequence[BarRows | FieldRows]
    """For each of the design's `questions`. Only the first can be about the best arm."""
    preference: Floats | None = None
    """Of several true answers, the one with the highest is given. By default it is the furthest past its thresholds."""
    out_prevails: bool = False
    """Whether an arm that has passed and is also out counts as out alone."""

    @property
    def field(self) -> FieldRows | None:
        return self.rows[0] if isinstance(self.rows[0], FieldRows) else None

    @cached_property
    def bars(self) -> dict[int, BarRows]:
        """By the place of the question."""
        return {place: rows for place, rows in enumerate(self.rows) if isinstance(rows, BarRows)}

    @cached_property
    def margins(self) -> Floats:
        """Each statistic less its threshold, by side, bar and arm. A control passes or fails its own bar untested."""
        margins = np.empty((2, len(self.bars), len(self.design.arms)))
        for bar, (place, rows) in enumerate(self.bars.items()):
            margins[:, bar] = rows.statistic - rows.threshold
            if (own := self.design.questions[place].design).control is not None:
                margins[:, bar, own.control] = (np.inf, -np.inf) if own.goal.admits_control else (-np.inf, np.inf)
        return margins

    @cached_property
    def passed(self) -> Bools:
        """The arms that are above every bar."""
        passed = np.asarray((self.margins[ABOVE] >= 0).all(axis=0))
        return passed & ~self.out if self.out_prevails else passed

    @cached_property
    def out(self) -> Bools:
        """The arms that are below some bar."""
        return np.asarray((self.margins[BELOW] >= 0).any(axis=0))

    @property
    def live(self) -> Bools:
        """The arms that stand in the way of the answer "none"."""
        return self.design.candidates & ~self.out


def coarse(values: Floats) -> Floats:
    """Numbers of about unit size, with the last digits gone. Binary rewards often tie, and rounding must not decide."""
    return np.round(values, 9)
