"""The flags for an experiment's goal, reward model and delta, which every command that takes them shares.

A field of `DesignFlags` is a flag of each command that is `@designed`, and a key of `stoprule create`'s TOML file.
"""

import csv
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import msgspec
from typer import Option

from stoprule.cli.options import parsers
from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import AboveThreshold, BeatsControl, BestArm, Goal, NoWorseThan
from stoprule.policies.design.rewards import Binary, Bounded, Continuous, RewardModel, SubGaussian

REWARD_FORMS = "binary, bounded:LOW:HIGH, bounded:LOW:HIGH:clip, subgaussian:SIGMA or continuous"
_REWARDS: dict[tuple[str, int], Callable[..., RewardModel]] = {
    ("binary", 0): Binary,
    ("bounded", 2): Bounded,
    ("subgaussian", 1): SubGaussian,
    ("continuous", 0): Continuous,
}


def _flag(name: str, text: str, metavar: str | None = None) -> Any:
    return Option(name, help=text, metavar=metavar, rich_help_panel="Question (by default: which arm is best?)")


class DesignFlags(msgspec.Struct, frozen=True, kw_only=True):
    threshold: Annotated[float | None, _flag("--threshold", "Ask if any arm's mean is above this number.")] = None
    control: Annotated[str | None, _flag("--control", "Ask if any arm beats this one.", "ARM")] = None
    margin: Annotated[float | None, _flag("--margin", "With --control: how much better an arm must be.")] = None
    no_worse_by: Annotated[
        float | None, _flag("--no-worse-by", "With --control: ask if any arm is worse by less than this.")
    ] = None
    tolerance: Annotated[float, _flag("--tolerance", "A difference too small to matter. It lets a tie end.")] = 0
    relative: Annotated[bool, _flag("--relative", "Differences are fractions of a mean: 0.05 is 5%.")] = False
    minimize: Annotated[bool, _flag("--minimize", "Lower rewards are better.")] = False
    period: Annotated[
        str | None, _flag("--period", "Ask about the average over whole periods, such as 7d.", "DURATION")
    ] = None
    reward: Annotated[str, _flag("--reward", f"What rewards are like: {REWARD_FORMS}.", "MODEL")] = "binary"
    delta: Annotated[float, _flag("--delta", "The greatest chance of a wrong answer.")] = Design.delta

    def settings(self) -> dict[str, Any]:
        """The fields of `Design` that these flags give."""
        period = None if self.period is None else parsers.duration("--period", self.period)
        return {"goal": self.goal(), "reward": reward_of(self.reward), "delta": self.delta, "period": period}

    def goal(self) -> Goal:
        """A flag that the goal would not use is refused."""
        control, margin, by = self.control, self.margin, self.no_worse_by
        if control is None and (margin is not None or by is not None):
            raise InvalidArgumentError("--no-worse-by" if margin is None else "--margin", "goes with --control")
        if self.threshold is not None:
            if control is not None or self.relative:
                flag = "--relative" if control is None else "--control"
                raise InvalidArgumentError(flag, "does not go with --threshold")
            return AboveThreshold(self.threshold, self.tolerance, self.minimize)
        common = self.tolerance, self.relative, self.minimize
        if control is None:
            return BestArm(*common)
        if by is None:
            return BeatsControl(control, margin or 0, *common)
        if margin is not None:
            raise InvalidArgumentError("--margin", "does not go with --no-worse-by")
        return NoWorseThan(control, by, *common)


def designed(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags in place of its keyword `design`, and pass them to it as one value."""
    hints = get_type_hints(DesignFlags, include_extras=True)
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hints[name])
        for name, default in msgspec.structs.asdict(DesignFlags()).items()
    ]

    def run(*given: Any, **values: Any) -> None:
        design = DesignFlags(**{flag.name: values.pop(flag.name) for flag in flags})
        command(*given, design=design, **values)

    own = inspect.signature(command).parameters.values()
    parameters = [each for parameter in own for each in (flags if parameter.name == "design" else [parameter])]
    run.__doc__, run.__annotations__ = command.__doc__, {}  # Typer would prefer annotations to the signature.
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


def reward_of(text: str) -> RewardModel:
    """The reward model that `--reward` names."""
    name, *numbers = text.lower().split(":")
    if name == "bounded" and numbers[2:] == ["clip"]:
        return Bounded(_number("--reward", numbers[0]), _number("--reward", numbers[1]), clip=True)
    if (kind := _REWARDS.get((name.replace("-", ""), len(numbers)))) is None:
        raise InvalidArgumentError("--reward", f"must be {REWARD_FORMS}, not {text!r}")
    return kind(*(_number("--reward", number) for number in numbers))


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
        numbers[arm] = _number(flag, number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    if len({item.rstrip().endswith("%") for item in items}) > 1:
        raise InvalidArgumentError(flag, "must give every number in percent, or none")
    return numbers


def _number(flag: str, text: str) -> float:
    number = parsers.number(flag, text)
    check_number(flag, number)
    return number
