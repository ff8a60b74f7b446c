"""What the caller promises about the rewards. A stronger promise buys an answer in fewer pulls."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from stoprule.policies.core.errors import LARGEST, InvalidArgumentError, check_number


@dataclass(frozen=True)
class Binary:
    """Every reward is 0 or 1."""

    low: ClassVar[float] = 0.0
    high: ClassVar[float] = 1.0


@dataclass(frozen=True)
class Bounded:
    """Every reward lies between `low` and `high`, inclusive."""

    low: float
    high: float

    def __post_init__(self) -> None:
        check_number("reward.low", self.low)
        check_number("reward.high", self.high)
        if not self.high - self.low >= 1 / LARGEST:
            raise InvalidArgumentError("reward.high", f"must be above low ({self.low:g}), not {self.high:g}")


@dataclass(frozen=True)
class SubGaussian:
    """Rewards have tails no heavier than those of a normal distribution with deviation `sigma`."""

    sigma: float

    def __post_init__(self) -> None:
        check_number("reward.sigma", self.sigma, at_least=1 / LARGEST)


@dataclass(frozen=True)
class Continuous:
    """Rewards are unbounded, with a finite but unknown variance. The guarantee is asymptotic."""


RewardModel: TypeAlias = Binary | Bounded | SubGaussian | Continuous


def range_of(model: RewardModel) -> tuple[float, float]:
    """The least and the greatest reward that the model admits."""
    return (model.low, model.high) if isinstance(model, Binary | Bounded) else (-LARGEST, LARGEST)


def admits(model: RewardModel, reward: float) -> bool:
    """Whether `reward` keeps the model's promise. NaN never does."""
    if isinstance(model, Binary):
        return reward in (0, 1)
    if isinstance(model, Bounded):
        return model.low <= reward <= model.high
    return abs(reward) <= LARGEST


def check_reward(model: RewardModel, reward: float, field: str = "reward") -> None:
    """Refuse a reward that the model does not admit."""
    check_number(field, reward)
    if not admits(model, reward):
        allowed = f"between {model.low:g} and {model.high:g}" if isinstance(model, Bounded) else "0 or 1"
        raise InvalidArgumentError(field, f"must be {allowed}, not {reward!r}")
