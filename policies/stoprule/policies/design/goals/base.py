"""What every goal must say of itself, and what follows from that."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from numbers import Integral
from typing import Literal, Protocol, TypeAlias

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.design.rewards import RewardModel

Count: TypeAlias = int | Literal["all"]

LARGEST_RATIO = 1_000
_ROUNDING = 1e-12
"""A gap this small, as a part of the means, is a tie: 0.1 + 0.2 is not above 0.3."""


class Contest(Enum):
    """What an arm must win to be the answer. It decides which tests run, so code matches on it in full."""

    BAR = auto()
    """It must pass a bar, set by a threshold or a control. The answer may be "none"."""
    FIELD = auto()
    """It must hold off every arm that is not in the answer."""


@dataclass(frozen=True)
class Bar:
    """The mean `ratio * base + shift`, where the base is the threshold or another arm's mean."""

    ratio: float
    shift: float
    sign: float
    """1 if higher is better, and -1 if lower is."""

    def over(self, base: float) -> float:
        return self.ratio * base + self.shift

    def gaps(self, means: Floats, base: float) -> Floats:
        """By how much each mean is better than the bar."""
        gap = self.sign * (means - self.over(base))
        return np.where(np.abs(gap) <= _ROUNDING * np.maximum(np.abs(means), abs(base)), 0.0, gap)


class BaseGoal(Protocol):
    """Goals are final, so one that leaves a part out is a type error."""

    contest: Contest
    threshold: float | None
    """The number that arms are measured against, unless they are measured against each other."""
    control: str | None
    margin: float
    """By how much an arm must be better."""
    tolerance: float
    relative: bool
    minimize: bool
    count: Count
    """How many arms the answer needs."""
    each: str | None

    @property
    def sign(self) -> float:
        """1 if higher rewards are better, and -1 if lower ones are."""
        return -1.0 if self.minimize else 1.0

    @property
    def admits_control(self) -> bool:
        """Whether the control itself passes, as it may be the best arm under a guardrail."""
        return self.margin < 0

    def bar(self, *, tolerant: bool = False) -> Bar:
        """The bar at the margin, and if `tolerant`, at the margin plus the tolerance."""
        sign, margin = self.sign, self.margin + tolerant * self.tolerance
        return Bar(1 + sign * margin, 0.0, sign) if self.relative else Bar(1.0, sign * margin, sign)

    def cautions(self) -> tuple[str, ...]:
        """What whoever asks this may not have meant, in plain sentences."""
        return ()

    @abstractmethod
    def check(self, arms: Sequence[str], reward: RewardModel) -> None:
        """Refuse arms or rewards of which this cannot be asked."""

    @abstractmethod
    def base(self, arms: Sequence[str], means: Floats, answer: int | None = None) -> float:
        """The mean that the bar stands on, when the answer is this arm."""

    def is_wrong(self, arms: Sequence[str], means: Floats, answer: int | None) -> bool:
        """Whether these true means make the claim false that comes with this arm, or with None for "none"."""
        base = self.base(arms, means, answer)
        if answer is not None and self.contest is Contest.BAR:
            return bool(self.bar().gaps(means, base)[answer] <= 0)
        others = np.array([arm != self.control for arm in arms])
        return bool((self.bar(tolerant=True).gaps(means[others], base) > 0).any())

    def _check_switches(self) -> None:
        check_number("goal.tolerance", self.tolerance, at_least=0)
        is_whole = isinstance(self.count, Integral) and not isinstance(self.count, bool) and int(self.count) >= 1
        if not is_whole and (self.count != "all" or self.contest is Contest.FIELD):
            or_all = ', or "all"' if self.contest is Contest.BAR else ""
            raise InvalidArgumentError("goal.count", f"must be a whole number from 1 up{or_all}, not {self.count!r}")
        if not isinstance(self.each, str | None):
            raise InvalidArgumentError("goal.each", f"must be the name of an attribute, not {self.each!r}")
        for name in ("relative", "minimize"):
            if (value := getattr(self, name)) not in (True, False):
                raise InvalidArgumentError(f"goal.{name}", f"must be True or False, not {value!r}")

    def _check_ratio(self, field: str, better_by: float) -> None:
        if not self.relative:
            return
        if abs(better_by) > LARGEST_RATIO:
            problem = f"a relative value is a fraction, 0.05 for 5%, and at most {LARGEST_RATIO:,}"
            raise InvalidArgumentError(field, problem)
        if 1 + self.sign * better_by <= 0:
            problem = "puts the bar at or below zero; a relative value is a fraction, 0.05 for 5%"
            raise InvalidArgumentError(field, problem)

    def _check_comparison(self, arms: Sequence[str], reward: RewardModel) -> None:
        """For a goal that measures arms against each other."""
        if len(arms) < 2:
            raise InvalidArgumentError("arms", f"{type(self).__name__} needs at least two")
        if self.relative and reward.is_bounded and reward.low < 0:
            raise InvalidArgumentError("goal.relative", "needs positive means, but reward.low is negative")
