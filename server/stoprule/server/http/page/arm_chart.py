"""One page of the table of arms, and where each interval lies against the bar."""

from dataclasses import dataclass

from stoprule.policies.design.goals import Contest
from stoprule.server.http.page.pager import Paging
from stoprule.server.http.page.scale import Scale
from stoprule.views import arms
from stoprule.wire.types.scores import Scored


@dataclass(frozen=True)
class ArmChart:
    rows: list[arms.Row]
    paging: Paging
    drawn: arms.Column
    scale: Scale
    bar: float | None
    """What an arm must pass."""
    tolerance: float | None
    """What every arm must fall short of for the answer "none", if that is not the bar."""


def arm_chart(status: Scored, search: str, page: int) -> ArmChart:
    found = arms.matching(status, search)
    paging = Paging.of(len(found), arms.MOST_ROWS, page)
    shown, drawn = found[paging.start : paging.stop], arms.deciding_column(status)
    lifts = drawn.field == "lift"
    bar, tolerance = (_bar(status, lifts, tolerant) for tolerant in (False, True))
    marks = [mark for mark in (bar, tolerance, 0.0 if lifts else None) if mark is not None]
    scale = Scale.around([estimate for arm in shown if (estimate := drawn.estimate(arm))], marks)
    return ArmChart(arms.rows(status, shown), paging, drawn, scale, bar, None if tolerance == bar else tolerance)


def _bar(status: Scored, lifts: bool, tolerant: bool) -> float | None:
    goal = status.settings.goal
    bar = goal.bar(tolerant=tolerant)
    if goal.contest is Contest.FIELD:
        return None
    if goal.threshold is not None:
        return bar.over(goal.threshold)
    if lifts:
        return bar.over(1) - 1 if goal.relative else bar.shift
    control = next(arm.mean for arm in status.arms if arm.arm == goal.control)
    return bar.over(control.value) if control else None
