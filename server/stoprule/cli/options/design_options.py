"""The flags for an experiment's goal, reward model and delta, which every command that takes them shares.

A command declares each as a parameter, such as `control: Control = None`, and passes them to `goal_of` and `reward_of`.
"""

import csv
from datetime import timedelta
from typing import Annotated, Any, TypeAlias

from typer import Option

from stoprule.cli.options import parsers
from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.design.goals import AboveThreshold, BeatsControl, BestArm, Goal, NoWorseThan
from stoprule.policies.design.rewards import Binary, Bounded, Continuous, RewardModel, SubGaussian

REWARD_FORMS = "binary, bounded:LOW:HIGH, subgaussian:SIGMA or continuous"
_REWARDS: dict[tuple[str, int], type[RewardModel]] = {
    ("binary", 0): Binary,
    ("bounded", 2): Bounded,
    ("subgaussian", 1): SubGaussian,
    ("continuous", 0): Continuous,
}


def _flag(name: str, text: str, metavar: str | None = None) -> Any:
    return Option(name, help=text, metavar=metavar, rich_help_panel="Question (by default: which arm is best?)")


Threshold: TypeAlias = Annotated[float | None, _flag("--threshold", "Ask if any arm's mean is above this number.")]
Control: TypeAlias = Annotated[str | None, _flag("--control", "Ask if any arm beats this one.", "ARM")]
Margin: TypeAlias = Annotated[float | None, _flag("--margin", "With --control: how much better an arm must be.")]
NoWorseBy: TypeAlias = Annotated[
    float | None, _flag("--no-worse-by", "With --control: ask if any arm is worse by less than this.")
]
Tolerance: TypeAlias = Annotated[float, _flag("--tolerance", "A difference too small to matter. It lets a tie end.")]
Relative: TypeAlias = Annotated[bool, _flag("--relative", "Differences are fractions of a mean: 0.05 is 5%.")]
Minimize: TypeAlias = Annotated[bool, _flag("--minimize", "Lower rewards are better.")]
Period: TypeAlias = Annotated[
    str | None, _flag("--period", "Ask about the average over whole periods, such as 7d.", "DURATION")
]
Reward: TypeAlias = Annotated[str, _flag("--reward", f"What rewards are like: {REWARD_FORMS}.", "MODEL")]
Delta: TypeAlias = Annotated[float, _flag("--delta", "The greatest chance of a wrong answer.")]


def goal_of(
    threshold: float | None,
    control: str | None,
    margin: float | None,
    no_worse_by: float | None,
    tolerance: float,
    relative: bool,
    minimize: bool,
) -> Goal:
    """The goal that the flags describe. A flag that it would not use is refused."""
    if control is None and (margin is not None or no_worse_by is not None):
        raise InvalidArgumentError("--no-worse-by" if margin is None else "--margin", "goes with --control")
    if threshold is not None:
        if control is not None or relative:
            raise InvalidArgumentError("--relative" if control is None else "--control", "does not go with --threshold")
        return AboveThreshold(threshold, tolerance, minimize)
    if control is None:
        return BestArm(tolerance, relative, minimize)
    if no_worse_by is None:
        return BeatsControl(control, margin or 0, tolerance, relative, minimize)
    if margin is not None:
        raise InvalidArgumentError("--margin", "does not go with --no-worse-by")
    return NoWorseThan(control, no_worse_by, tolerance, relative, minimize)


def reward_of(text: str) -> RewardModel:
    """The reward model that `--reward` names."""
    name, *numbers = text.lower().split(":")
    if (kind := _REWARDS.get((name.replace("-", ""), len(numbers)))) is None:
        raise InvalidArgumentError("--reward", f"must be {REWARD_FORMS}, not {text!r}")
    return kind(*(_number("--reward", number) for number in numbers))


def period_of(text: str | None) -> timedelta | None:
    return None if text is None else parsers.duration("--period", text)


def numbers_by_arm(flag: str, text: str) -> dict[str, float]:
    """Read `old=0.05,new=0.06`. An item with a comma or a line break in it goes in double quotes."""
    try:
        items = next(csv.reader([text], skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InvalidArgumentError(flag, f"must be ARM=NUMBER,ARM=NUMBER: {error}") from None
    numbers: dict[str, float] = {}
    for item in items or [""]:
        arm, _, number = (part.strip() for part in item.rpartition("="))
        if not arm:
            raise InvalidArgumentError(flag, f"must be ARM=NUMBER,ARM=NUMBER, and {item!r} is not ARM=NUMBER")
        if arm in numbers:
            raise InvalidArgumentError(flag, f"names {arm!r} twice")
        numbers[arm] = _number(flag, number)
    return numbers


def _number(flag: str, text: str) -> float:
    number = parsers.number(flag, text)
    check_number(flag, number)
    return number
