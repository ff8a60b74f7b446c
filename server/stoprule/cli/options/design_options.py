"""The flags for an experiment's goal, reward model and delta, which every command that takes them shares.

A field of `DesignFlags` is a flag of each command that takes it, and a key of `stoprule create`'s TOML file.
"""

import csv
import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, TypeVar

import msgspec

from stoprule.cli.options import parsers
from stoprule.cli.options.flag_groups import Flag
from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import AboveThreshold, BeatsControl, BestArm, Goal, NoWorseThan
from stoprule.policies.design.metrics import Metric
from stoprule.policies.design.rewards import Binary, Bounded, Continuous, Ratio, RewardModel, SubGaussian

F = TypeVar("F", bound="GoalFlags")
REWARD_FORMS = "binary, bounded:LOW:HIGH, bounded:LOW:HIGH:clip, subgaussian:SIGMA, continuous or ratio:METRIC:METRIC"
_REWARDS: dict[tuple[str, int], Callable[..., RewardModel]] = {
    ("binary", 0): Binary,
    ("bounded", 2): Bounded,
    ("subgaussian", 1): SubGaussian,
    ("continuous", 0): Continuous,
}


_flag = partial(Flag, "Question (by default: which arm is best?)")


def _read_count(_: str, given: object) -> int | str:
    """The goal refuses any other text, by name."""
    text = str(given)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else text


class GoalFlags(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    threshold: Annotated[float | None, _flag("Ask if any arm's mean is above this number.")] = None
    control: Annotated[str | None, _flag("Ask if any arm beats this one.", "ARM")] = None
    margin: Annotated[float | None, _flag("With --control: how much better an arm must be.")] = None
    no_worse_by: Annotated[float | None, _flag("With --control: ask if any arm is worse by less than this.")] = None
    tolerance: Annotated[float, _flag("A difference too small to matter. It lets a tie end.")] = 0
    relative: Annotated[bool, _flag("Differences are fractions of a mean: 0.05 is 5%.")] = False
    minimize: Annotated[bool, _flag("Lower rewards are better.")] = False
    count: Annotated[
        int | str, _flag('How many arms the answer needs, or "all" that pass the bar.', "N", _read_count)
    ] = 1

    def goal(self) -> Goal:
        """A flag that the goal would not use is refused."""
        control, margin, by = self.control, self.margin, self.no_worse_by
        count: Any = self.count
        if control is None and (margin is not None or by is not None):
            raise InvalidArgumentError("--no-worse-by" if margin is None else "--margin", "goes with --control")
        if self.threshold is not None:
            if control is not None or self.relative:
                flag = "--relative" if control is None else "--control"
                raise InvalidArgumentError(flag, "does not go with --threshold")
            return AboveThreshold(self.threshold, self.tolerance, self.minimize, count)
        common = self.tolerance, self.relative, self.minimize, count
        if control is None:
            return BestArm(*common)
        if by is None:
            return BeatsControl(control, margin or 0, *common)
        if margin is not None:
            raise InvalidArgumentError("--margin", "does not go with --no-worse-by")
        return NoWorseThan(control, by, *common)


class GuardrailFlags(GoalFlags, frozen=True, kw_only=True):
    each: str | None = None

    def guard(self, control: str | None) -> Goal:
        """One that needs a control has the experiment's, unless it names its own."""
        named = self if self.threshold is not None else msgspec.structs.replace(self, control=self.control or control)
        if named.threshold is None and named.control is None:
            raise InvalidArgumentError("guardrail", "needs a threshold or a control")
        goal = named.goal()
        assert not isinstance(goal, BestArm)
        return dataclasses.replace(goal, each=self.each)


class MetricFlags(GuardrailFlags, frozen=True, kw_only=True):
    """With any of the goal's keys, the metric has a guardrail."""

    reward: str = "binary"
    combine: str | None = None
    missing: float | str | None = None

    def metric(self, control: str | None) -> Metric:
        goal = GuardrailFlags(**{key: getattr(self, key) for key in GuardrailFlags.__struct_fields__})
        if goal != GuardrailFlags() and (goal.threshold, goal.control, goal.margin, goal.no_worse_by) == (None,) * 4:
            raise InvalidArgumentError("guardrail", "needs a bar: no_worse_by, margin, control or threshold")
        guardrail = None if goal == GuardrailFlags() else goal.guard(control)
        return Metric(reward_of(self.reward), guardrail, self.combine, missing_of(self.missing))


def read_metrics(flag: str, items: Sequence[str]) -> dict[str, MetricFlags]:
    """Read `refund=binary,no-worse-by=0.01,minimize`, once for each metric."""
    return {name: _read_keys(flag, f"reward={text}", MetricFlags) for name, text in parsers.pairs(flag, items).items()}


def read_guardrail(flag: str, text: str) -> GuardrailFlags:
    return _read_keys(flag, text, GuardrailFlags)


def read_segments(flag: str, items: Sequence[str]) -> dict[str, list[str]]:
    """Read `device=mobile,desktop`, once for each attribute."""
    return {name: parsers.names(flag, text) for name, text in parsers.pairs(flag, items).items()}


def _read_keys(flag: str, text: str, kind: type[F]) -> F:
    """A key with no value is a switch."""
    keys = parsers.pairs(flag, (item if "=" in item else f"{item}=true" for item in parsers.names(flag, text)))
    try:
        return msgspec.convert({key.replace("-", "_"): value for key, value in keys.items()}, kind, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("$.", "").replace(" | null", "")
        raise InvalidArgumentError(flag, f"{problem}; the keys are {', '.join(kind.__struct_fields__)}") from None


_METRIC = "A further metric, such as refund=binary,no-worse-by=0.01,minimize. With a bar, it is a guardrail."
_GUARDRAIL = "A guardrail on the main reward, such as control=old or no-worse-by=0.01,each=device."
_SEGMENT = "An attribute of the pulls and its values, such as device=mobile,desktop; repeat for more."


class DesignFlags(GoalFlags, frozen=True, kw_only=True):
    period: Annotated[str | None, _flag("Ask about the average over whole periods, such as 7d.", "DURATION")] = None
    steady: Annotated[bool, _flag("Assume steady means, and answer at any moment in place of whole weeks.")] = False
    reward: Annotated[str, _flag(f"What rewards are like: {REWARD_FORMS}.", "MODEL")] = "binary"
    delta: Annotated[float, _flag("The greatest chance of a wrong answer.")] = Design.delta
    metrics: Annotated[
        dict[str, MetricFlags] | None, _flag(_METRIC, "NAME=MODEL,KEY=VALUE", read_metrics, each="--metric")
    ] = None
    guardrail: Annotated[GuardrailFlags | None, _flag(_GUARDRAIL, "KEY=VALUE,...", read_guardrail)] = None
    segments: Annotated[
        dict[str, list[str]] | None, _flag(_SEGMENT, "ATTRIBUTE=VALUE,...", read_segments, each="--segment")
    ] = None

    def settings(self) -> dict[str, Any]:
        """The fields of `Design` that these flags give."""
        period = None if self.period is None else parsers.duration("--period", self.period)
        metrics = {}
        for name, flags in sorted((self.metrics or {}).items()):
            try:
                metrics[name] = flags.metric(self.control)
            except InvalidArgumentError as error:
                field = error.field.removeprefix("--").replace("goal", "guardrail")
                raise InvalidArgumentError(f"metrics[{name!r}].{field}", error.problem) from None
        guardrail = self.guardrail.guard(self.control) if self.guardrail else None
        further = {"period": period, "steady": self.steady, "metrics": metrics, "guardrail": guardrail}
        main = {"goal": self.goal(), "reward": reward_of(self.reward), "delta": self.delta}
        return main | further | {"segments": self.segments or {}}


def reward_of(text: str) -> RewardModel:
    """The reward model that `--reward` names."""
    name, *numbers = text.lower().split(":")
    if name == "ratio" and len(numbers) == 2:
        return Ratio(*text.split(":")[1:])
    if name == "bounded" and numbers[2:] == ["clip"]:
        return Bounded(_number("--reward", numbers[0]), _number("--reward", numbers[1]), clip=True)
    if (kind := _REWARDS.get((name.replace("-", ""), len(numbers)))) is None:
        raise InvalidArgumentError("--reward", f"must be {REWARD_FORMS}, not {text!r}")
    return kind(*(_number("--reward", number) for number in numbers))


def missing_of(given: float | str | None) -> Any:
    """A number may have come as text."""
    return parsers.number("missing", given) if isinstance(given, str) and not given.isalpha() else given


def numbers_by_metric(flag: str, items: Sequence[str] | None) -> dict[str, dict[str, float]]:
    """Read `refund=old=0.02,new=0.03`, once for each metric."""
    return {name: numbers_by_arm(flag, text) for name, text in parsers.pairs(flag, items or []).items()}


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
