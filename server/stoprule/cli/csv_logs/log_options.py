"""What the user says about a log that the log cannot say itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, TypeAlias

from stoprule.policies.design.goals import Goal
from stoprule.policies.design.metrics import Metric, Missing
from stoprule.policies.design.rewards import RewardModel

Combine: TypeAlias = Literal["first", "sum", "max"]
Conflicts: TypeAlias = Literal["first", "drop"]


@dataclass(frozen=True, kw_only=True)
class Options:
    goal: Goal
    reward: RewardModel
    delta: float
    period: timedelta | None = None
    steady: bool | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    guardrail: Goal | None = None
    on_mismatch: str | None = None
    weights: Mapping[str, float] | None
    """None is an even split between the arms that each experiment has in the file."""
    decimal: str | None = None
    time_format: str | None = None
    time_unit: timedelta | None = None
    in_order: bool = False
    combine: Combine | None = None
    conflicts: Conflicts | None = None
    missing: Missing | None = None
    cumulative: bool | None = None
    closed_cohorts: bool = False
    seed: int = 0
