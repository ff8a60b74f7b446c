"""The arms' figures on each metric, as tables and as a frame's columns. A status and an analysis both have them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from stoprule.policies.core.results import Result
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.display.displayed import Columns
from stoprule.policies.display.sheet import MOST_PRINTED, Table
from stoprule.policies.display.units import Units

if TYPE_CHECKING:  # A status shows itself with this module.
    from stoprule.wire.types.status import ArmStatus, MetricStatus


class Scored(Protocol):
    """A status, or an analysis of a log."""

    @property
    def settings(self) -> Design: ...
    @property
    def result(self) -> Result | None: ...
    @property
    def certified(self) -> tuple[str, ...]: ...
    @property
    def warning_details(self) -> tuple[WarningDetail, ...]: ...
    @property
    def arms(self) -> tuple["ArmStatus", ...]: ...
    @property
    def metrics(self) -> Mapping[str, "MetricStatus"]: ...
    @property
    def guardrail(self) -> "MetricStatus | None": ...
    @property
    def variance_removed(self) -> float | None: ...


class Measured(NamedTuple):
    """One metric, with what is asked of it."""

    title: str
    reward: RewardModel
    goal: Goal | None
    arms: Sequence["ArmStatus"]
    relative: bool = False
    """Whether its lifts are, if it has no goal to say so."""

    @property
    def means(self) -> Units:
        return Units.of_means(self.reward)

    @property
    def lifts(self) -> Units:
        return Units.of_lifts(self.reward, relative=self.goal.relative if self.goal else self.relative)

    @property
    def is_compared(self) -> bool:
        return self.goal.control is not None if self.goal else any(arm.lift for arm in self.arms)

    @property
    def bar(self) -> str:
        """What an arm must do on it."""
        if (goal := self.goal) is None:
            return "only measured"
        side = "below" if goal.minimize else "above"
        if goal.threshold is not None:
            return f"the mean must be {side} {self.means.text(goal.threshold)}"
        if goal.control is None:
            return f"the {'lowest' if goal.minimize else 'highest'} mean wins"
        return f"the lift must be {side} {self.lifts.amount(goal.sign * goal.margin)}"

    def table(self) -> Table:
        arms, means, lifts, is_compared = self.arms, self.means, self.lifts, self.is_compared
        cells = {"Arm": [arm.arm for arm in arms], "Values": [f"{arm.count:,}" for arm in arms]}
        cells[means.title] = [str(means.figure(arm.mean)) if arm.mean else "-" for arm in arms]
        expected = ["-" if arm.expected_lift is None else lifts.amount(arm.expected_lift, 2) for arm in arms]
        if set(expected) - {"-"}:
            cells["Expected lift"] = expected
        if is_compared:
            cells[lifts.title] = [str(lifts.figure(arm.lift)) if arm.lift else "-" for arm in arms]
        if any(arm.standing for arm in arms):
            cells["Test"] = [arm.standing or "-" for arm in arms]
        marks = [arm.lift if is_compared else arm.mean for arm in arms]
        charted = "Lift, against 0" if is_compared else "Mean"
        return Table(f"{self.title}: {self.bar}", cells, marks, charted, with_zero=is_compared)


def main_title(design: Design) -> str:
    return design.reward_name or "Main reward"


def measured(scored: Scored) -> list[Measured]:
    """The goal's comes first."""
    settings, title = scored.settings, main_title(scored.settings)
    main = [Measured(title, settings.reward, settings.goal, scored.arms)]
    if scored.guardrail:
        main.append(Measured(f"{title}, guardrail", settings.reward, settings.guardrail, scored.guardrail.arms))
    return main + [
        Measured(name, settings.metrics[name].reward, settings.metrics[name].guardrail, metric.arms)
        for name, metric in scored.metrics.items()
    ]


def tables(scored: Scored) -> list[Table]:
    """Of many arms only the first are shown, so the answer and the control lead, and then those with most rewards."""
    leading = {*scored.certified, scored.settings.goal.control}
    ranked = sorted(scored.arms, key=lambda arm: (arm.arm not in leading, -arm.count))
    places = {arm.arm: place for place, arm in enumerate(ranked if len(ranked) > MOST_PRINTED else scored.arms)}
    return [
        own._replace(arms=sorted(own.arms, key=lambda arm: places[arm.arm])).table()
        for own in measured(scored)
        if own.arms
    ]


def columns(scored: Scored) -> Columns:
    """A row for each metric and arm. The main reward's have no `metric`, and an unbounded end is null."""
    tracks = [(None, scored.arms), *((name, own.arms) for name, own in scored.metrics.items())]
    arms = [arm for _, own in tracks for arm in own]
    figures: dict[str, list[Any]] = {
        figure + suffix: [getattr(getattr(arm, figure), part, None) for arm in arms]
        for figure in ("mean", "lift")
        for part, suffix in (("value", ""), ("low", "_low"), ("high", "_high"))
    }
    return {
        "metric": (str, [name for name, own in tracks for _ in own]),
        "arm": (str, [arm.arm for arm in arms]),
        "count": (int, [arm.count for arm in arms]),
        **{name: (float, values) for name, values in figures.items()},
        "expected_lift": (float, [arm.expected_lift for arm in arms]),
        "standing": (str, [arm.standing and arm.standing.value for arm in arms]),
    }
