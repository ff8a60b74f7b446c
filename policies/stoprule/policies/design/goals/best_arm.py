"""Which arm is best?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import final

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.presence import OMIT_DEFAULT
from stoprule.policies.design.goals.base import BaseGoal, Contest, Count
from stoprule.policies.design.rewards import RewardModel


@final
@dataclass(frozen=True)
class BestArm(BaseGoal):
    """Find an arm that no other arm beats by more than `tolerance`.

    With `relative`, the tolerance is a fraction of the chosen arm's mean. With a `count`, find the top so many: each
    is within the tolerance of the last of the true top ones, or better.
    """

    tolerance: float = 0
    relative: bool = False
    minimize: bool = False
    count: Count = field(default=1, metadata=OMIT_DEFAULT)

    contest, threshold, control, margin = Contest.FIELD, None, None, 0

    each = None

    def __post_init__(self) -> None:
        self._check_switches()
        self._check_ratio("goal.tolerance", self.tolerance)

    def check(self, arms: Sequence[str], reward: RewardModel) -> None:
        self._check_comparison(arms, reward)

    def base(self, arms: Sequence[str], means: Floats, answer: int | None = None) -> float:
        return float(means[np.argmax(self.sign * means) if answer is None else answer])
