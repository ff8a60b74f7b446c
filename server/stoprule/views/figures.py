"""Numbers for people: in their units, with the digits that they deserve, and with no exponent at any everyday size."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from stoprule.policies.design.rewards import RewardModel
from stoprule.wire.types.status import Estimate

_SMALLEST, _LARGEST = 1e-12, 1e15
"""Beyond these, a number is easier to read with an exponent."""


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
        text = self.text(value, digits)
        return f"{text} {self.word.removesuffix('s') if text.lstrip('+-') == '1' else self.word}".rstrip()

    def figure(self, estimate: Estimate) -> Figure:
        """With two digits of the interval's width."""
        low, high = estimate.low, estimate.high
        width = 0 if low is None or high is None else self.scale * (high - low)

        def written(value: float) -> str:
            value *= self.scale
            if _SMALLEST < width < _LARGEST and abs(value) < _LARGEST:
                return f"{value + 0.0:{self.sign},.{max(0, 1 - math.floor(math.log10(width)))}f}"
            return number(value, sign=self.sign)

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


def share(part: float) -> str:
    """An arm that gets any traffic never shows as getting none."""
    return f"{part:.1%}" if part >= 0.001 or not part else f"{number(100 * part, 2)}%"


def some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rounded(count: float) -> str:
    """To two digits, as suits a guess."""
    return number(float(f"{count:.2g}"))


def moment(time: datetime) -> str:
    time = time.astimezone(UTC)
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


def span(length: timedelta) -> str:
    """As a flag would give it, such as 1d12h."""
    minutes, seconds = divmod(length.seconds, 60)
    parts = zip((length.days, *divmod(minutes, 60), seconds + length.microseconds / 1e6), "dhms", strict=True)
    return "".join(f"{count:g}{unit}" for count, unit in parts if count)


def rough_span(length: timedelta) -> str:
    """In its largest unit, rounded down."""
    units = (timedelta(days=1), timedelta(hours=1), timedelta(minutes=1), timedelta(seconds=1))
    return next((span(length // unit * unit) for unit in units if length >= unit), "under 1s")
