"""Is any arm above a number?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import final

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.core.presence import OMIT_DEFAULT
from stoprule.policies.design.goals.base import BaseGoal, Contest, Count
from stoprule.policies.design.rewards import RewardModel


@final
@dataclass(frozen=True)
class AboveThreshold(BaseGoal):
    """Find an arm whose mean is above `threshold` (below it, with `minimize`).

    The answer "none" means that no arm passes the threshold by more than `tolerance`. With a `count`, find so many
    such arms, or "all".
    """

    threshold: float
    tolerance: float = 0
    minimize: bool = False
    count: Count = field(default=1, metadata=OMIT_DEFAULT)
    each: str | None = None
    """For a guardrail: an attribute, within each of whose declared values it must hold too."""

    contest, control, margin, relative = Contest.BAR, None, 0, False

    def __post_init__(self) -> None:
        check_number("goal.threshold", self.threshold)
        self._check_switches()

    def check(self, arms: Sequence[str], reward: RewardModel) -> None:
        if not reward.low <= self.threshold <= reward.high:
            span = f"{reward.low:g} to {reward.high:g}"
            raise InvalidArgumentError("goal.threshold", f"{self.threshold:g} is outside the rewards' range, {span}")

    def base(self, arms: Sequence[str], means: Floats, answer: int | None = None) -> float:
        return self.threshold
