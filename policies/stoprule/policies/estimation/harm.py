"""Whether a holdout has proved that the arm which is rolled out does harm."""

from typing import NamedTuple

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.tracks import Track
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import BeatsControl, Goal


class Harm(NamedTuple):
    worse: bool
    """Whether the arm falls short of `main_bar`."""
    guardrails: tuple[Track, ...]
    """Those that it is past."""


def main_bar(design: Design) -> Goal | None:
    """An arm does harm if it is worse than the control by more than the goal allows.

    Where the goal has no control and a guardrail on the main reward has, that guardrail says what is allowed.
    """
    goal, control = design.goal, design.arms[design.shared_control or 0]
    if goal.control is None and design.guardrail and design.guardrail.control is not None:
        return None
    return goal if goal.margin < 0 else BeatsControl(control, minimize=goal.minimize)


def falls_short(bar: Goal, arm: int, measured: Design, means: Floats, lifts: Floats | None) -> bool:
    """Whether all of the arm's interval is on the wrong side of the bar. The estimates are of the design `measured`."""
    best = 0 if bar.minimize else 2
    if bar.threshold is not None:
        return bool(bar.sign * means[best, arm] < bar.sign * bar.threshold)
    if lifts is None or not np.isfinite(lifts[best, arm]):
        return False
    lift, margin = float(bar.sign * lifts[best, arm]), bar.margin
    if margin == 0 or bar.relative == measured.goal.relative:
        return lift <= margin
    bases = np.maximum(means[::2, measured.control], 0).tolist()
    return all(lift <= margin * base if bar.relative else lift * base <= margin for base in bases)
