"""Is any arm better than the control, or not much worse?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import final

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.core.presence import OMIT_DEFAULT
from stoprule.policies.design.goals.base import BaseGoal, Contest, Count
from stoprule.policies.design.rewards import RewardModel


class _AgainstControl(BaseGoal):
    control: str
    contest, threshold = Contest.BAR, None

    def check(self, arms: Sequence[str], reward: RewardModel) -> None:
        self._check_comparison(arms, reward)
        if self.control not in arms:
            raise InvalidArgumentError("goal.control", f"{self.control!r} is not one of the arms")

    def base(self, arms: Sequence[str], means: Floats, answer: int | None = None) -> float:
        return float(means[arms.index(self.control)])

    def _check_bars(self, name: str) -> None:
        self._check_switches()
        self._check_ratio(name, self.margin)
        self._check_ratio("goal.tolerance", self.margin + self.tolerance)


@final
@dataclass(frozen=True)
class BeatsControl(_AgainstControl):
    """Find an arm that is better than the arm `control` by more than `margin`.

    The answer "none" means that no arm is better by more than `margin + tolerance`. With `relative`, both are
    fractions of the control's mean. A positive margin means "better", also with `minimize`. With a `count`, find so
    many such arms, or "all".
    """

    control: str
    margin: float = 0
    tolerance: float = 0
    relative: bool = False
    minimize: bool = False
    count: Count = field(default=1, metadata=OMIT_DEFAULT)
    each: str | None = None
    """For a guardrail: an attribute, within each of whose declared values it must hold too."""

    def __post_init__(self) -> None:
        check_number("goal.margin", self.margin)
        self._check_bars("goal.margin")


@final
@dataclass(frozen=True)
class NoWorseThan(_AgainstControl):
    """Find an arm that is worse than the arm `control` by less than `by`: `BeatsControl` with a negative margin."""

    control: str
    by: float
    tolerance: float = 0
    relative: bool = False
    minimize: bool = False
    count: Count = field(default=1, metadata=OMIT_DEFAULT)
    each: str | None = None
    """For a guardrail: an attribute, within each of whose declared values it must hold too."""

    def __post_init__(self) -> None:
        check_number("goal.by", self.by, at_least=0)
        self._check_bars("goal.by")

    @property
    def margin(self) -> float:  # type: ignore[override]
        return -self.by

    @property
    def admits_control(self) -> bool:
        return True

    def cautions(self) -> tuple[str, ...]:
        if self.tolerance <= self.by:
            return ()
        return ('The tolerance is above `by`, so the answer may be "none" even for an arm that matches the control.',)
