"""What the planner says. A count or time that no experiment reaches is infinite, and days need a daily traffic."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from stoprule.policies.display.displayed import Columns, Displayed
from stoprule.policies.display.sheet import Sheet, Span, Table
from stoprule.policies.display.units import number

_FIGURES = {
    "median_pulls": "Median pulls",
    "p90_pulls": "90% pulls",
    "median_days": "Median days",
    "p90_days": "90% days",
}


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


@dataclass(frozen=True, repr=False)
class Forecast(Displayed):
    """What an experiment will cost, if the guessed means are right. Its frame has a row for each policy."""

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

    def _columns(self) -> Columns:
        return {
            "policy": (str, [cost.policy for cost in self.costs]),
            "runs": (int, [cost.runs for cost in self.costs]),
            **{name: (float, [getattr(cost, name) for cost in self.costs]) for name in (*_FIGURES, "finish_chance")},
        }

    def _sheet(self) -> Sheet:
        costs = [self._costs_table()] if self.costs else []
        shares = [self.bound.shares.get(arm) for arm in self.means]
        cells = {
            "Arm": list(self.means),
            "Guessed mean": [number(mean, 6) for mean in self.means.values()],
            "Optimal share": ["-" if share is None else f"{share:.1%}" for share in shares],
        }
        marks = [None if share is None else Span(share, 0, share) for share in shares]
        bound = f"Information bound: {_count(self.bound.pulls, 'infinitely many')} pulls. {self.bound.note}".rstrip()
        tables = [*costs, Table("The arms", cells, marks, "Share, from 0")]
        return Sheet([self.question], tables, [bound, " ".join(self.notes)])

    def _costs_table(self) -> Table:
        cells = {"Policy": [cost.policy for cost in self.costs]}
        for name, heading in _FIGURES.items():
            if None not in (figures := [getattr(cost, name) for cost in self.costs]):
                cells[heading] = [_count(figure, "no answer") for figure in figures]
        cells["Finished"] = [f"{cost.finish_chance:.0%}" for cost in self.costs]
        marks = [
            Span(cost.median_pulls, 0, cost.p90_pulls if math.isfinite(cost.p90_pulls) else None)
            if math.isfinite(cost.median_pulls)
            else None
            for cost in self.costs
        ]
        return Table("The simulated cost", cells, marks, "Pulls, to the median and 90%")


def _count(value: float, infinite: str) -> str:
    return number(value, 3) if math.isfinite(value) else infinite
