"""The table of arms: which to show, in what order, and where each interval lies against the bar."""

import math
from dataclasses import dataclass

from stoprule.policies.design.goals import Contest
from stoprule.server.http.page.pager import Paging
from stoprule.server.http.page.scale import Scale
from stoprule.wire.types.status import ArmStatus, Estimate, Status

ARMS_A_PAGE = 20


@dataclass(frozen=True)
class ArmTable:
    rows: list[ArmStatus]
    paging: Paging
    ranked: bool
    measure: str
    """The field of `ArmStatus` that is drawn: "mean" or "lift"."""
    percent: bool
    scale: Scale
    bar: float | None
    """What an arm must pass."""
    tolerance: float | None
    """What every arm must fall short of for the answer "none", if that is not the bar."""

    def text(self, value: float, *, exact: bool = False) -> str:
        """A value of the measure, to the scale's precision unless `exact`."""
        value, decimals = (
            (100 * value, max(1, self.scale.decimals - 2)) if self.percent else (value, self.scale.decimals)
        )
        sign = "+" if self.measure == "lift" and value else ""
        form = ",.12g" if exact else f",.{max(0, decimals)}f" if decimals <= 12 and abs(value) < 1e15 else ".4g"
        return f"{value + 0.0:{sign}{form}}{'%' * self.percent}".replace("-", "\N{MINUS SIGN}")


def arm_table(status: Status, search: str, page: int) -> ArmTable:
    goal = status.settings.goal
    # Some policies, and the largest experiments, put no bounds on a lift. Then the means say more.
    bounded = any(arm.lift and (arm.lift.low, arm.lift.high) != (None, None) for arm in status.arms)
    measure = "lift" if bounded else "mean"
    arms = [arm for arm in status.arms if search.casefold() in arm.arm.casefold()]
    if ranked := len(status.arms) > ARMS_A_PAGE:  # A few arms keep their places, so that nothing jumps about.
        first = status.result and status.result.arm, goal.control if goal.control is not None else None
        arms.sort(key=lambda arm: (arm.arm not in first, _doubt(getattr(arm, measure), goal.minimize), -arm.count))
    paging = Paging.of(len(arms), ARMS_A_PAGE, page)
    rows = arms[paging.start : paging.stop]
    bar, tolerance = (_bar(status, measure, tolerant) for tolerant in (False, True))
    marks = [mark for mark in (bar, tolerance, 0.0 if measure == "lift" else None) if mark is not None]
    scale = Scale.around([estimate for arm in rows if (estimate := getattr(arm, measure))], marks)
    percent = measure == "lift" and goal.control is not None and goal.relative
    return ArmTable(rows, paging, ranked, measure, percent, scale, bar, None if tolerance == bar else tolerance)


def _doubt(estimate: Estimate | None, minimize: bool) -> float:
    """Least for the arm whose worst case is best. Among thousands, the best estimates are only the luckiest."""
    worst = (estimate.high if minimize else estimate.low) if estimate else None
    return math.inf if worst is None else worst if minimize else -worst


def _bar(status: Status, measure: str, tolerant: bool) -> float | None:
    goal = status.settings.goal
    bar = goal.bar(tolerant=tolerant)
    if goal.contest is Contest.FIELD:
        return None
    if goal.threshold is not None:
        return bar.over(goal.threshold)
    if measure == "lift":
        return bar.over(1) - 1 if goal.relative else bar.shift
    control = status.arms[status.settings.control or 0].mean
    return bar.over(control.value) if control else None
