"""Numbers for people: in their units, with the digits that they deserve, and with no exponent at any everyday size."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

from stoprule.policies.design.rewards import RewardModel

_SMALLEST, _LARGEST = 1e-12, 1e15
"""Beyond these, a number is easier to read with an exponent."""


class Interval(Protocol):
    """An end is None while it is unbounded."""

    @property
    def value(self) -> float: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


@dataclass(frozen=True)
class Figure:
    value: str
    interval: str

    def __str__(self) -> str:
        return f"{self.value} ({self.interval})"


@dataclass(frozen=True)
class Units:
    """How the means or the lifts of one metric are written."""

    title: str
    """The heading of their column. It names the unit if the figures do not."""
    scale: int = 1
    symbol: str = ""
    word: str = ""
    """The unit of a figure that stands under no heading, if it has no symbol."""
    sign: str = ""

    @classmethod
    def of_means(cls, reward: RewardModel) -> Self:
        return cls("Mean", 100, "%") if reward.is_binary else cls("Mean")

    @classmethod
    def of_lifts(cls, reward: RewardModel, *, relative: bool) -> Self:
        if relative:
            return cls("Lift", 100, "%", sign="+")
        return cls("Lift, in points", 100, word="points", sign="+") if reward.is_binary else cls("Lift", sign="+")

    def text(self, value: float, digits: int = 12) -> str:
        """One value. By default it is exact, as suits a setting."""
        return number(self.scale * value, digits, self.sign if value else "") + self.symbol

    def amount(self, value: float, digits: int = 12) -> str:
        """One value, with its unit."""
        return self.with_word(self.text(value, digits))

    def phrase(self, estimate: Interval, *, ranged: bool = False) -> str:
        """An estimate within a sentence, in the digits of its figure."""
        figure = self.figure(estimate)
        return self.with_word(figure.value) + (f" ({figure.interval})" if ranged else "")

    def with_word(self, text: str) -> str:
        return f"{text} {self.word.removesuffix('s') if text.lstrip('+-') == '1' else self.word}".rstrip()

    def figure(self, estimate: Interval) -> Figure:
        """With two digits of the interval's width. With no width, it has only enough to tell arms apart."""
        low, high = estimate.low, estimate.high
        width = 0 if low is None or high is None else self.scale * (high - low)

        def written(value: float) -> str:
            value *= self.scale
            if _SMALLEST < width < _LARGEST and abs(value) < _LARGEST:
                decimals = max(0, 1 - math.floor(math.log10(width)))
                return f"{value:{self.sign if round(value, decimals) else ''}z,.{decimals}f}"
            digits = 4 if low is not None and high is not None else 2 if self.sign else 3
            return number(value, digits, self.sign if value else "")

        if low is None:
            interval = "no bounds" if high is None else f"at most {written(high)}"
        else:
            interval = f"at least {written(low)}" if high is None else f"{written(low)} to {written(high)}"
        return Figure(written(estimate.value) + self.symbol, interval)


def number(value: float, digits: int = 4, sign: str = "") -> str:
    """With this many significant digits, or all of its whole part if that has more."""
    if not _SMALLEST <= abs(value) < _LARGEST:
        return f"{value:{sign}z.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:{sign},.{decimals}f}"
    return text.rstrip("0").removesuffix(".") if decimals else text
