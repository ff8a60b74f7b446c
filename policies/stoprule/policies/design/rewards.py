"""What the caller promises about the rewards. A stronger promise buys an answer in fewer pulls."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol, TypeAlias, final

from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.errors import LARGEST, InvalidArgumentError, check_number


class Tails(Enum):
    """What is known of a model's extreme rewards. It decides which bets are fair, so code matches on it in full."""

    BOUNDED = auto()
    SUB_GAUSSIAN = auto()
    UNKNOWN = auto()


class _Model(Protocol):
    """What every reward model must say of itself. Models are final, so one that leaves a part out is a type error."""

    low: float
    high: float
    """The least and the greatest reward that it admits."""
    sigma: float
    """The sub-Gaussian scale that it promises. It is infinite if there is none."""
    tails: Tails
    is_binary: bool
    """Whether every reward is at an end of the range, so that a count and a sum tell all."""
    clip: bool = False
    """Whether a value outside the range counts as its nearest end. `admits` and `check` are about clipped values."""

    @property
    def terms(self) -> tuple[str, ...]:
        """If it is worked out from further metrics, and not reported: its numerator and its denominator."""
        return ()

    @property
    def is_bounded(self) -> bool:
        return self.tails is Tails.BOUNDED

    @property
    def implies_spread(self) -> bool:
        """Whether the evidence can do without the rewards' sum of squares."""
        return self.is_binary or self.tails is Tails.SUB_GAUSSIAN

    def admits(self, reward: float) -> bool:
        """Whether `reward` keeps the promise. NaN never does."""
        return self.low <= reward <= self.high

    def admits_each(self, rewards: Floats) -> Bools:
        if self.is_binary:
            return (rewards == self.low) | (rewards == self.high)  # type: ignore[no-any-return]
        return (self.low <= rewards) & (rewards <= self.high)

    def check(self, reward: float, field: str = "reward") -> None:
        """Refuse a reward that the model does not admit."""
        check_number(field, reward)
        if not self.admits(reward):
            raise InvalidArgumentError(field, f"must be {self._allowed()}, not {reward!r}")

    def _allowed(self) -> str:
        return f"between {self.low:g} and {self.high:g}"


@final
@dataclass(frozen=True)
class Binary(_Model):
    """Every reward is 0 or 1."""

    low, high, sigma = 0.0, 1.0, 0.5
    tails, is_binary = Tails.BOUNDED, True

    def admits(self, reward: float) -> bool:
        return reward in (0, 1)

    def _allowed(self) -> str:
        return "0 or 1"


@final
@dataclass(frozen=True)
class Bounded(_Model):
    """Every reward lies between `low` and `high`, inclusive. With `clip`, any other counts as the nearest end."""

    low: float
    high: float
    clip: bool = False

    tails, is_binary = Tails.BOUNDED, False

    def __post_init__(self) -> None:
        check_number("reward.low", self.low)
        check_number("reward.high", self.high)
        if not isinstance(self.clip, bool):
            raise InvalidArgumentError("reward.clip", f"must be True or False, not {self.clip!r}")
        if not self.high - self.low >= 1 / LARGEST:
            raise InvalidArgumentError("reward.high", f"must be above low ({self.low:g}), not {self.high:g}")

    @property
    def sigma(self) -> float:  # type: ignore[override]
        return (self.high - self.low) / 2


@final
@dataclass(frozen=True)
class SubGaussian(_Model):
    """Rewards have tails no heavier than those of a normal distribution with deviation `sigma`."""

    sigma: float

    low, high = -LARGEST, LARGEST
    tails, is_binary = Tails.SUB_GAUSSIAN, False

    def __post_init__(self) -> None:
        check_number("reward.sigma", self.sigma, at_least=1 / LARGEST)


@final
@dataclass(frozen=True)
class Continuous(_Model):
    """Rewards are unbounded, with a finite but unknown variance. The guarantee is asymptotic."""

    low, high, sigma = -LARGEST, LARGEST, math.inf
    tails, is_binary = Tails.UNKNOWN, False


@final
@dataclass(frozen=True)
class Ratio(_Model):
    """The mean of one further metric over that of another, such as revenue per session. The guarantee is asymptotic.

    Only those two metrics are reported.
    """

    numerator: str
    denominator: str

    low, high, sigma = -LARGEST, LARGEST, math.inf
    tails, is_binary = Tails.UNKNOWN, False

    def __post_init__(self) -> None:
        for name in ("numerator", "denominator"):
            if not isinstance(given := getattr(self, name), str) or not given:
                raise InvalidArgumentError(f"reward.{name}", f"must be the name of a further metric, not {given!r}")
        if self.numerator == self.denominator:
            raise InvalidArgumentError("reward.denominator", "must be another metric than the numerator")

    @property
    def terms(self) -> tuple[str, ...]:
        return self.numerator, self.denominator


RewardModel: TypeAlias = Binary | Bounded | SubGaussian | Continuous | Ratio
