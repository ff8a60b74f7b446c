"""Follows an experiment's epochs beside its policy, and gives each arm's estimate, interval and lift."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stoprule.policies.betting.bettor import Betting
from stoprule.policies.betting.v1.bar_tests import ABOVE, BELOW, BarTests
from stoprule.policies.betting.v1.curves import Curves
from stoprule.policies.betting.v1.sample_ratio import SampleRatio
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.monitoring.mean_intervals import mean_intervals
from stoprule.policies.policy import Policy

MOST_CURVES = 500
"""Curves are three times the size of the evidence. With more arms than this, intervals come from the totals."""


@dataclass
class Monitor:
    totals: Tally
    missing: Ints
    sample_ratio: SampleRatio
    curves: Curves | None

    @classmethod
    def start(cls, policy: Policy) -> Self:
        arms, tests = len(policy.design.arms), _bar_tests(policy)
        curves = Curves.start(tests) if tests and arms <= MOST_CURVES else None
        return cls(Tally.empty(arms), np.zeros(arms, dtype=np.int64), SampleRatio.start(arms), curves)

    def fold(self, policy: Policy, epoch: Epoch) -> None:
        """Fold the epoch into both the monitor and the policy."""
        if self.curves and (tests := _bar_tests(policy)):
            oriented = replace(epoch.tally, mean=policy.design.goal.sign * epoch.tally.mean)
            self.curves.fold(tests, replace(epoch, tally=oriented))
        if epoch.whole or not policy.reads_tapes:  # Part of a chosen order need not have the whole's proportions.
            self.sample_ratio.fold(epoch.shares, epoch.tally.count + epoch.missing)
        self.totals += epoch.tally
        self.missing = self.missing + epoch.missing
        policy.fold(epoch)

    def estimates(self, policy: Policy) -> tuple[Floats, Floats | None]:
        """The arms' means, and their lifts if there is a control. Each has the rows low, estimate and high."""
        design, goal, totals = policy.design, policy.design.goal, self.totals
        variance = np.full(len(design.arms), np.inf)
        if isinstance(policy, Betting):
            variance = np.where(policy.rule.ready, policy.rule.variance, np.inf)
        low, high = mean_intervals(design, totals, self.missing, variance)
        tests, sign = _bar_tests(policy), goal.sign
        # How far each arm may be short of the bar, and how far beyond the tolerance, in units of the rewards.
        short, beyond = np.full((2, len(design.arms)), np.inf)
        if self.curves and tests:
            short, beyond = self.curves.slack(tests)[[ABOVE, BELOW]]
        if self.curves and goal.threshold is not None:
            ends = goal.threshold + sign * np.array([-short, goal.tolerance + beyond])
            low, high = np.clip(np.sort(ends, axis=0), *(getattr(design.reward, end, None) for end in ("low", "high")))
        means = _around(totals.mean, low, high)
        if goal.control is None or not tests or tests.control is None:
            return means, None
        edge = tests.rule.past.edge
        better = edge - edge[tests.control]
        if goal.relative:
            base_low, base, base_high = np.maximum(means[:, tests.control], 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                better = better / base if base else np.full(len(edge), np.nan)
                short, beyond = (
                    np.where(end > 0, end / base_low, np.fmin(end / base_high, 0)) for end in (short, beyond)
                )
        ends = sign * np.array([goal.margin - short, goal.margin + goal.tolerance + beyond])
        return means, _around(sign * better, *np.maximum(np.sort(ends, axis=0), -1 if goal.relative else -np.inf))


def _bar_tests(policy: Policy) -> BarTests | None:
    return policy.tests if isinstance(policy, Betting) and isinstance(policy.tests, BarTests) else None


def _around(estimate: Floats, low: Floats, high: Floats) -> Floats:
    """Under drift an estimate can leave its interval. Widening one is always safe."""
    return np.array([np.fmin(low, estimate), estimate, np.fmax(high, estimate)])
