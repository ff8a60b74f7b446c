"""The arms' figures on each metric, as tables and as a frame's columns. A status and an analysis both have them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from stoprule.policies.core.readings import Standing
from stoprule.policies.core.results import Result
from stoprule.policies.core.warning_details import WarningDetail, any_critical
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.display.displayed import Columns
from stoprule.policies.display.sheet import MOST_PRINTED, Span, Table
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


def is_in_doubt(scored: Scored) -> bool:
    """Whether the data may have biased the tests. Then nothing may show one as passed or failed."""
    if any(each.code in ("sample_ratio_mismatch", "answer_withheld") for each in scored.warning_details):
        return True
    if not (result := scored.result):
        return any_critical(scored.warning_details)
    return any_critical(result.certificate.warning_details) or (result.certificate.was_withheld and not result.complete)


class Measured(NamedTuple):
    """One metric, with what is asked of it."""

    title: str
    reward: RewardModel
    goal: Goal | None
    arms: Sequence["ArmStatus"]
    relative: bool = False
    """Whether its lifts are, if it has no goal to say so."""
    in_doubt: bool = False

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

    def standing(self, arm: "ArmStatus") -> str:
        """Whether the arm's test has passed, has failed, is open or is in doubt. It is empty if there is no test."""
        if not arm.standing:
            return ""
        return "in doubt" if self.in_doubt and arm.standing is not Standing.OPEN else arm.standing.value

    def expected(self, arm: "ArmStatus") -> str:
        """The lift to expect of a certified arm, in the digits of the observed one. It is empty for any other arm."""
        if self.in_doubt or arm.expected_lift is None or not arm.lift or not (goal := self.goal):
            return ""
        bar = goal.sign * goal.margin
        said, limit = (self.lifts.phrase(Span(each, arm.lift.low, arm.lift.high)) for each in (arm.expected_lift, bar))
        if said == limit or goal.sign * arm.expected_lift < goal.margin:  # The claim is that it is past the bar.
            return f"barely {'below' if goal.minimize else 'above'} {self.lifts.amount(bar)}"
        return f"about {said}"

    def table(self) -> Table:
        arms, means, lifts, is_compared = self.arms, self.means, self.lifts, self.is_compared
        cells = {"Arm": [arm.arm for arm in arms], "Values": [f"{arm.count:,}" for arm in arms]}
        cells[means.title] = [str(means.figure(arm.mean)) if arm.mean else "-" for arm in arms]
        if any(map(self.expected, arms)):
            cells["Expected lift"] = [self.expected(arm) or "-" for arm in arms]
        if is_compared:
            cells[lifts.title] = [str(lifts.figure(arm.lift)) if arm.lift else "-" for arm in arms]
        if any(arm.standing for arm in arms):
            cells["Test"] = [self.standing(arm) or "-" for arm in arms]
        marks = [arm.lift if is_compared else arm.mean for arm in arms]
        charted = "Lift, against 0" if is_compared else "Mean"
        return Table(f"{self.title}: {self.bar}", cells, marks, charted, with_zero=is_compared)


def main_title(design: Design) -> str:
    return design.reward_name or "Main reward"


def measured(scored: Scored) -> list[Measured]:
    """The goal's comes first."""
    settings, title = scored.settings, main_title(scored.settings)
    measure = partial(Measured, in_doubt=is_in_doubt(scored))
    main = [measure(title, settings.reward, settings.goal, scored.arms)]
    if scored.guardrail:
        main.append(measure(f"{title}, guardrail", settings.reward, settings.guardrail, scored.guardrail.arms))
    return main + [
        measure(name, settings.metrics[name].reward, settings.metrics[name].guardrail, metric.arms)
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
    arms, main = [arm for _, own in tracks for arm in own], measured(scored)[0]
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
        "standing": (str, [main.standing(arm) or None for arm in arms]),
    }
