"""What the planner says. A count or time that no experiment reaches is infinite, and days need a daily traffic."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class InformationBound:
    """The fewest pulls that any valid policy needs on average: T* kl(delta, 1 - delta)."""

    characteristic_time: float
    """T*."""
    pulls: float
    days: float | None
    shares: Mapping[str, float]
    """The split that reaches it. Empty if it is 0 or infinite."""
    arm: str | None
    """The true answer that is cheapest to certify. None for the answer "none", or if there are no shares."""
    note: str


@dataclass(frozen=True)
class Measure:
    """One of the papers' measures of how hard the question is."""

    name: str
    value: float | None
    """None if it does not apply to these means."""
    up_to_constant: bool
    """It bounds the pulls only up to a constant factor, so it compares instances and predicts no count."""
    note: str


@dataclass(frozen=True)
class GapGroup:
    """The arms whose gap to the best, in units of sigma, is above 2^-(k+1) and at most 2^-k."""

    k: int
    arms: tuple[str, ...]
    share: float
    """Their part of H."""


@dataclass(frozen=True)
class Cost:
    """What one policy took in simulation. A percentile that the budget cut off is infinite."""

    policy: str
    runs: int
    median_pulls: float
    p90_pulls: float
    median_days: float | None
    p90_days: float | None
    finish_chance: float
    """The part of the runs that reached an answer, within the budget if there is one."""


@dataclass(frozen=True)
class Forecast:
    """What an experiment will cost, if the guessed means are right."""

    question: str
    means: Mapping[str, float]
    bound: InformationBound
    measures: tuple[Measure, ...]
    gap_groups: tuple[GapGroup, ...]
    """Empty unless the goal is BestArm and one arm is best."""
    costs: tuple[Cost, ...]
    notes: tuple[str, ...]
    slowest_metric: str | None = None
    """The further metric whose guardrail sets the duration. None if the main reward does."""
