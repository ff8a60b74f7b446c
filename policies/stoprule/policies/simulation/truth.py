"""Judging a simulated answer against the true means."""

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals.goal import AboveThreshold, Bar, BestArm
from stoprule.policies.planner.information import gaps


def is_wrong(design: Design, means: Floats, answer: str | None) -> bool:
    """Whether these means make the claim false that comes with this arm, or with None for "none"."""
    goal, arm = design.goal, None if answer is None else design.arms.index(answer)
    if isinstance(goal, BestArm):
        return bool((gaps(means, Bar.of(goal, tolerant=True), float(means[arm])) > 0).any())
    base = goal.threshold if isinstance(goal, AboveThreshold) else float(means[design.control])
    if arm is not None:
        return bool(gaps(means, Bar.of(goal), base)[arm] <= 0)
    candidates = np.arange(len(means)) != design.control
    return bool((gaps(means[candidates], Bar.of(goal, tolerant=True), base) > 0).any())
