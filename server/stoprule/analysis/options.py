"""What the user says about a log that the log cannot say itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, TypeAlias, get_args

from stoprule.analysis.columns import ROLES
from stoprule.policies.core.errors import InvalidArgumentError, check_integer, check_number
from stoprule.policies.design.design import Design, check_span
from stoprule.policies.design.goals import BestArm, Goal
from stoprule.policies.design.metrics import Metric, Missing, check_guardrail, check_model
from stoprule.policies.design.rewards import Binary, RewardModel
from stoprule.policies.design.segments import checked_segments

Combine: TypeAlias = Literal["first", "sum", "max"]
Conflicts: TypeAlias = Literal["first", "drop"]
Decimal: TypeAlias = Literal["point", "comma"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each is a keyword of `analyze`, and a flag of the command."""

    weights: Mapping[str, float] | Literal["even"] | None = None
    """The split as it was designed. Only a log with a column of probabilities needs none."""
    goal: Goal = field(default_factory=BestArm)
    reward: RewardModel = field(default_factory=Binary)
    delta: float = Design.delta
    period: timedelta | None = None
    steady: bool = False
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    guardrail: Goal | None = None
    segments: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """As for `create`. Each attribute is the column of its name."""
    by: Sequence[str] = ()
    """Further attributes, whose values are the 20 commonest of their columns."""
    reward_name: str | None = None
    on_mismatch: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """The names of some roles' columns. A role that is named "" has none."""
    decimal: Decimal | None = None
    time_format: str | None = None
    time_unit: timedelta | None = None
    in_order: bool = False
    combine: Combine | None = None
    conflicts: Conflicts | None = None
    missing: Missing | None = None
    cumulative: bool | None = None
    closed_cohorts: bool = False
    seed: int = 0
    progress: Callable[[str], object] = lambda step: None
    """It is told what the analysis is about to do, before each long step."""

    def __post_init__(self) -> None:
        """The design checks the rest, once the log has named the arms."""
        if isinstance(self.weights, Mapping):
            for weight in self.weights.values():
                check_number("--weights", weight)
            if min(self.weights.values(), default=0) <= 0:
                raise InvalidArgumentError("--weights", "must be above 0; leave out an arm that had no traffic")
        elif self.weights not in ("even", None):
            raise InvalidArgumentError(
                "--weights", f'must map each arm to its weight, or be "even"; not {self.weights!r}'
            )
        if not isinstance(self.goal, Goal):
            raise InvalidArgumentError("goal", "must be an AboveThreshold, BeatsControl, NoWorseThan or BestArm object")
        check_model(self.reward)
        check_guardrail(self.guardrail)
        for name, metric in self.metrics.items():
            if not isinstance(metric, Metric):
                raise InvalidArgumentError(f"metrics[{name!r}]", f"must be a Metric, not {metric!r}")
        if not isinstance(self.by, list | tuple):
            raise InvalidArgumentError("--by", f"must be a list of columns, not {self.by!r}")
        checked_segments({name: ["any"] for name in self.by} | checked_segments(self.segments))
        for role, name in self.columns.items():
            if role not in ROLES or not isinstance(name, str):
                raise InvalidArgumentError(
                    "--column", f"must name a column for any of {', '.join(ROLES)}; not {role!r}"
                )
        for name, kind in (("decimal", Decimal), ("combine", Combine), ("conflicts", Conflicts)):
            if (given := getattr(self, name)) not in (None, *get_args(kind)):
                raise InvalidArgumentError(f"--{name}", f"must be {' or '.join(get_args(kind))}, not {given!r}")
        if self.time_unit is not None:
            check_span("--time-unit", self.time_unit)
        check_integer("--seed", self.seed, at_least=0)
