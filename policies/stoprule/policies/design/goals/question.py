"""The questions an experiment can answer."""

from dataclasses import dataclass
from typing import Self, TypeAlias

from stoprule.policies.core.errors import InvalidArgumentError, check_number

LARGEST_RATIO = 1_000


@dataclass(frozen=True)
class AboveThreshold:
    """Find an arm whose mean is above `threshold` (below it, with `minimize`).

    The answer "none" means that no arm passes the threshold by more than `tolerance`.
    """

    threshold: float
    tolerance: float = 0
    minimize: bool = False

    def __post_init__(self) -> None:
        check_number("goal.threshold", self.threshold)
        _check_common(self)


@dataclass(frozen=True)
class BeatsControl:
    """Find an arm that is better than the arm `control` by more than `margin`.

    The answer "none" means that no arm is better by more than `margin + tolerance`. With `relative`, both are
    fractions of the control's mean. A positive margin means "better", also with `minimize`.
    """

    control: str
    margin: float = 0
    tolerance: float = 0
    relative: bool = False
    minimize: bool = False

    def __post_init__(self) -> None:
        check_number("goal.margin", self.margin)
        _check_common(self)
        if self.relative:
            _check_ratio("goal.margin", self.margin, self.minimize)
            _check_ratio("goal.tolerance", self.margin + self.tolerance, self.minimize)


@dataclass(frozen=True)
class NoWorseThan:
    """Find an arm that is worse than the arm `control` by less than `by`: `BeatsControl` with a negative margin."""

    control: str
    by: float
    tolerance: float = 0
    relative: bool = False
    minimize: bool = False

    def __post_init__(self) -> None:
        check_number("goal.by", self.by, at_least=0)
        _check_common(self)
        if self.relative:
            _check_ratio("goal.by", self.margin, self.minimize)
            _check_ratio("goal.tolerance", self.margin + self.tolerance, self.minimize)

    @property
    def margin(self) -> float:
        return -self.by


@dataclass(frozen=True)
class BestArm:
    """Find an arm that no other arm beats by more than `tolerance`.

    With `relative`, the tolerance is a fraction of the chosen arm's mean.
    """

    tolerance: float = 0
    relative: bool = False
    minimize: bool = False

    def __post_init__(self) -> None:
        _check_common(self)
        if self.relative:
            _check_ratio("goal.tolerance", self.tolerance, self.minimize)


ControlGoal: TypeAlias = BeatsControl | NoWorseThan
Goal: TypeAlias = AboveThreshold | BeatsControl | NoWorseThan | BestArm


def orientation(goal: Goal) -> float:
    """1 if higher rewards are better, and -1 if lower ones are."""
    return -1.0 if goal.minimize else 1.0


def margin_of(goal: Goal) -> float:
    """By how much an arm must be better. Only a goal with a control has one."""
    return goal.margin if isinstance(goal, ControlGoal) else 0


def is_relative(goal: Goal) -> bool:
    return not isinstance(goal, AboveThreshold) and goal.relative


def _check_common(goal: Goal) -> None:
    check_number("goal.tolerance", goal.tolerance, at_least=0)
    for name in ("relative", "minimize"):
        if (value := getattr(goal, name, False)) not in (True, False):
            raise InvalidArgumentError(f"goal.{name}", f"must be True or False, not {value!r}")


def _check_ratio(field: str, better_by: float, minimize: bool) -> None:
    if abs(better_by) > LARGEST_RATIO:
        raise InvalidArgumentError(field, f"a relative value is a fraction, 0.05 for 5%, and at most {LARGEST_RATIO:,}")
    if (1 - better_by if minimize else 1 + better_by) <= 0:
        raise InvalidArgumentError(field, "puts the bar at or below zero; a relative value is a fraction, 0.05 for 5%")


@dataclass(frozen=True)
class Bar:
    """The mean `ratio * base + shift`, where the base is the threshold or another arm's mean."""

    ratio: float
    shift: float
    sign: float
    """1 if higher is better, and -1 if lower is."""

    @classmethod
    def of(cls, goal: Goal, *, tolerant: bool = False) -> Self:
        """The bar at the goal's margin, and if `tolerant`, at its margin plus its tolerance."""
        sign, margin = orientation(goal), margin_of(goal) + tolerant * goal.tolerance
        if is_relative(goal):
            return cls(1 + sign * margin, 0.0, sign)
        return cls(1.0, sign * margin, sign)

    def over(self, base: float) -> float:
        return self.ratio * base + self.shift
