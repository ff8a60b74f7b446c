"""The tests of each arm against a bar: a threshold, or a control with a margin (section 4)."""

import math
from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.v1 import claims
from stoprule.policies.betting.v1.nulls import nulls_of
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.betting.v1.stakes import EFFECTS
from stoprule.policies.betting.v1.tests import Tests, coarse, list_evidence
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Verdict

ABOVE, BELOW = 0, 1
"""The two kinds of test: one shows that an arm is above the bar, one that it is below the bar plus the tolerance."""
FOR_ARMS = 2 / 3
"""The part of delta for the "above" tests. They must share it, and the "below" tests need not share the rest.

More finds an arm sooner, and "none" later.
"""
EARLY, EARLY_POWER = 0.65, 1.6
"""This much of that part falls off, by this power, with the order in which arms are opened. The rest is even.

More, or a higher power, is quicker when good arms are plentiful, and slower when the only one is opened late.
"""


@dataclass(frozen=True)
class BarWealths:
    """Logarithms, by kind of test and arm."""

    parts: Floats
    """The wealth on each stake."""
    now: Floats
    """The whole wealth."""
    peak: Floats
    """The most that it has been. A rejection is permanent."""
    above_threshold: Floats
    """What each arm's test must reach to certify it. It is infinite until the arm is opened."""


class BarTests(Tests[BarWealths]):
    def __init__(self, design: Design, rule: Rule) -> None:
        super().__init__(design, rule)
        goal, arms = design.goal, len(design.arms)
        self.margin = goal.margin
        self.nulls = nulls_of(goal, at_most=[self.margin], at_least=[self.margin + goal.tolerance])
        self.control = design.control
        self.candidates: Bools = np.arange(arms) != self.control
        self.levels, below_level = split_delta(design.delta, int(self.candidates.sum()))
        self.below_threshold = -math.log(below_level)
        self.wealths = BarWealths(
            np.zeros((2, arms, len(EFFECTS))), np.zeros((2, arms)), np.zeros((2, arms)), np.full(arms, np.inf)
        )

    @property
    def live(self) -> Bools:
        """The arms that stand in the way of the answer "none"."""
        return np.asarray(self.candidates & (self.wealths.peak[BELOW] < self.below_threshold))

    @property
    def opened(self) -> Bools:
        return np.isfinite(self.wealths.above_threshold)

    def columns(self, arms: Ints) -> BarWealths:
        kept = self.wealths
        return BarWealths(kept.parts[:, arms], kept.now[:, arms], kept.peak[:, arms], kept.above_threshold[arms])

    def set_columns(self, arms: Ints, wealths: BarWealths) -> None:
        kept = self.wealths
        kept.parts[:, arms], kept.now[:, arms], kept.peak[:, arms] = wealths.parts, wealths.now, wealths.peak
        kept.above_threshold[arms] = wealths.above_threshold

    def legs(self, arms: Ints) -> Ints:
        """The arms of each one's tests, as a rule takes them."""
        return np.array([arms] if self.control is None else [arms, np.full_like(arms, self.control)])[:, None]

    def fold(self, epoch: Epoch) -> None:
        arms = np.flatnonzero(self.candidates & (epoch.shares > 0))
        if not len(arms) or (self.control is not None and not epoch.shares[self.control]):
            return
        wealths, opened = self.wealths, self.opened
        if len(new := arms[~opened[arms]]):  # An arm's level is fixed before any of its pulls is looked at.
            first = int(opened.sum())
            wealths.above_threshold[new] = -math.log(self.levels[first : first + len(new)].mean())
        parts = wealths.parts[:, arms] + self.rule.gains(self.nulls, self.legs(arms), epoch)
        wealths.parts[:, arms] = parts
        wealths.now[:, arms] = self.rule.grid.mix(parts)
        np.maximum(wealths.peak, wealths.now, out=wealths.peak)

    def shortfall(self) -> float:
        now, live = self.wealths.now, self.live
        to_arm = (self.wealths.above_threshold - now[ABOVE]).min()
        to_none = np.where(self.opened, self.below_threshold - now[BELOW], np.inf)[live].max(initial=0)
        return float(min(to_arm, to_none))

    def verdict(self) -> Verdict | None:
        design, (above, below), thresholds = self.design, self.wealths.peak, self.wealths.above_threshold
        arm = int(np.argmax(coarse(above - thresholds)))
        if above[arm] >= thresholds[arm]:
            evidence = list_evidence(
                np.array([arm]), lambda a: claims.no_better(design, a, self.margin), above, float(thresholds[arm])
            )
            return Verdict(arm, evidence)
        if self.live.any():
            return None
        arms, margin = np.flatnonzero(self.candidates), self.margin + design.goal.tolerance
        return Verdict(
            None, list_evidence(arms, lambda a: claims.better(design, a, margin), below, self.below_threshold)
        )

    def is_blocked(self, retired: Bools) -> bool:
        return not (self.live & ~retired).any() or (self.control is not None and bool(retired[self.control]))


def split_delta(delta: float, candidates: int) -> tuple[Floats, float]:
    """The levels of the "above" tests, in the order that their arms are opened, and that of every "below" test.

    If no arm is good, only "above" tests can err, and all their levels add up to at most delta. If one is, the
    others' add up to at most FOR_ARMS of it, and "none" needs that one arm's "below" test to err, which has the rest.
    Arms that are opened early get more: when good arms are plentiful, the late ones are never needed.
    """
    if candidates == 1:
        return np.array([delta]), delta
    early = (np.arange(candidates) + 5.0) ** -EARLY_POWER
    shares = EARLY * early / early.sum() + (1 - EARLY) / candidates
    for_arms = min(FOR_ARMS, 1 - shares[-1])
    return delta * for_arms * shares / (1 - shares[-1]), delta * (1 - for_arms)
