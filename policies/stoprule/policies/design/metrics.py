"""Further metrics, measured on the same pulls as the main reward."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal, TypeAlias

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.goals import Contest, Goal
from stoprule.policies.design.rewards import Continuous, RewardModel

MAX_METRICS = 20

Missing: TypeAlias = float | Literal["worst", "discard"]


class Combine(StrEnum):
    """How several rewards of one pull make one."""

    FIRST = "first"
    SUM = "sum"
    MAX = "max"


@dataclass(frozen=True)
class Metric:
    """A further metric. With a `guardrail`, an arm must pass that too to be the answer. Otherwise it is only measured.

    It shares the experiment's window, and its `missing` unless it has one of its own. Unless `combine` says
    otherwise, a pull's first value counts.
    """

    reward: RewardModel
    guardrail: Goal | None = None
    combine: Combine | str | None = None
    missing: Missing | None = None

    def __post_init__(self) -> None:
        check_model(self.reward)
        check_guardrail(self.guardrail)
        check_combine(self.combine, self.reward)
        if self.reward.terms and self.missing is not None:
            raise InvalidArgumentError("missing", "does not go with a Ratio; give it to its two metrics")


@dataclass(frozen=True)
class MetricRules:
    """How the main reward or a further metric is reported, with the `missing` that applies to it."""

    reward: RewardModel
    guardrail: Goal | None
    combine: Combine | str
    missing: Missing | None
    is_chosen: bool
    """Whether the user gave `combine`. What a default drops or adds up may be a fault."""

    @property
    def clips(self) -> bool:
        """Whether the user asked for rewards to be clipped to their range, which a chosen sum does too."""
        return self.reward.is_bounded and (self.reward.clip or (self.combine == Combine.SUM and self.is_chosen))

    @cached_property
    def event_model(self) -> RewardModel:
        """What one reported value must satisfy. Where the reward is clipped in the end, any number will do."""
        return Continuous() if self.clips else self.reward

    @property
    def counts_worst(self) -> bool:
        """Whether a missing reward counts as the worst value, so that no claim rests on why it is missing."""
        return self.missing in (None, "worst")


def check_model(reward: object) -> None:
    if not isinstance(reward, RewardModel):
        raise InvalidArgumentError(
            "reward", "must be Binary(), Bounded(...), SubGaussian(...), Continuous() or Ratio(...)"
        )


def check_guardrail(guardrail: object) -> None:
    if guardrail is not None and not (isinstance(guardrail, Goal) and guardrail.contest is Contest.BAR):
        raise InvalidArgumentError("guardrail", "must be an AboveThreshold, BeatsControl or NoWorseThan object")
    if guardrail is not None and guardrail.count != 1:
        raise InvalidArgumentError("guardrail.count", "belongs to the goal; a guardrail holds for every arm it names")


def is_amount(reward: RewardModel) -> bool:
    """Whether a pull's several rewards could add up."""
    return not reward.is_binary and not reward.terms


def check_combine(combine: Combine | str | None, reward: RewardModel) -> None:
    if combine is None:
        return
    if combine not in list(Combine):
        raise InvalidArgumentError("combine", f"must be {', '.join(Combine)}, not {combine!r}")
    if combine != Combine.FIRST and reward.terms:
        raise InvalidArgumentError("combine", "does not go with a Ratio; give it to its two metrics")
    if combine == Combine.SUM and reward.is_binary:
        raise InvalidArgumentError("combine", 'a sum of Binary rewards is not binary; use "max", or Bounded')
