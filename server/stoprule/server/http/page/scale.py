"""The axis that the arms' intervals are drawn on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Self

from stoprule.wire.types.status import Estimate

_REACH = 2.5
"""Intervals are cut off this many typical half-widths beyond the estimates, lest a vague arm squash the rest."""
_MARGIN = 0.06
_MOST_TICKS = 6


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, estimates: Sequence[Estimate], marks: Sequence[float]) -> Self:
        values = [*marks, *(estimate.value for estimate in estimates)] or [0]
        ends = [(end, each.value) for each in estimates for end in (each.low, each.high) if end is not None]
        reach = _REACH * median_low([abs(end - value) for end, value in ends] or [0])
        everything = values + [end for end, _ in ends]
        low, high = max(min(everything), min(values) - reach), min(max(everything), max(values) + reach)
        margin = _MARGIN * (high - low if high - low > 1e-12 * abs(high) + 1e-300 else abs(high) + 1)
        return cls(low - margin, high + margin)

    def place(self, value: float) -> float:
        """From 0 to 100."""
        return round(min(100, max(0, 100 * (value - self.low) / (self.high - self.low))), 2)

    @property
    def ticks(self) -> list[float]:
        """Round numbers, none so near an end that its label would stick out."""
        least = (self.high - self.low) / _MOST_TICKS
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
        ticks = (step * times for times in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [tick for tick in ticks if 4 < self.place(tick) < 96]
