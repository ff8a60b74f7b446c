"""Follows an experiment's epochs beside its policy, and gives each arm's estimate, interval and lift."""

from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np

from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.readings import Alarm, Curves, Intervals
from stoprule.policies.monitoring.mean_intervals import mean_intervals
from stoprule.policies.policy import Policy

A = TypeVar("A", bound=Alarm)

MOST_CURVES = 500
"""Curves are three times the size of the evidence. With more arms than this, intervals come from the totals."""


@dataclass
class _Record(Generic[A]):
    totals: Tally
    missing: Ints
    sample_ratio: A
    curves: Curves | None


@dataclass(frozen=True)
class _Saved(Generic[A]):
    policy_state: bytes
    monitor: _Record[A]


class Monitor:
    def __init__(self, policy: Policy) -> None:
        """Start beside a policy that has no data."""
        arms = len(policy.design.arms)
        self.policy = policy
        self.totals = Tally.empty(arms)
        self.missing: Ints = np.zeros(arms, dtype=np.int64)
        self.sample_ratio = policy.new_alarm()
        self._curves = policy.new_curves() if arms <= MOST_CURVES else None

    def save(self) -> bytes:
        """All that it and the policy have learned."""
        record = _Record(self.totals, self.missing, self.sample_ratio, self._curves)
        return codec.encode(_Saved(self.policy.save(), record))

    def restore(self, state: bytes) -> Self:
        """Take over what `save` gave. Raises ValueError if it cannot be read."""
        alarm: Any = type(self.sample_ratio)
        saved = codec.decode(state, _Saved[alarm])
        self.policy.restore(saved.policy_state)
        self.totals, self.missing, self.sample_ratio, self._curves = vars(saved.monitor).values()
        return self

    def fold(self, epoch: Epoch) -> None:
        """Fold the epoch into both the monitor and the policy."""
        policy = self.policy
        if self._curves:
            policy.trace(self._curves, epoch)
        if epoch.whole or not policy.reads_tapes:  # Part of a chosen order need not have the whole's proportions.
            self.sample_ratio.fold(epoch.shares, epoch.tally.count + epoch.missing)
        self.totals += epoch.tally
        self.missing = self.missing + epoch.missing
        policy.fold(epoch)

    def estimates(self) -> tuple[Floats, Floats | None]:
        """The arms' means, and their lifts if there is a control. Each has the rows low, estimate and high."""
        intervals = self.policy.intervals(self._curves)
        means = self._means(intervals)
        return means, self._lifts(intervals, means)

    def _means(self, intervals: Intervals) -> Floats:
        design, goal = self.policy.design, self.policy.design.goal
        low, high = mean_intervals(design, self.totals, self.missing, intervals.variance)
        if goal.threshold is not None and intervals.short is not None and intervals.beyond is not None:
            reach = np.array([-intervals.short, goal.tolerance + intervals.beyond])
            ends = np.sort(goal.threshold + goal.sign * reach, axis=0)
            low, high = np.clip(ends, design.reward.low, design.reward.high) if design.reward.is_bounded else ends
        return _around(self.totals.mean, low, high)

    def _lifts(self, intervals: Intervals, means: Floats) -> Floats | None:
        goal, control, edge = self.policy.design.goal, self.policy.design.control, intervals.edge
        if control is None or edge is None:
            return None
        better, unknown = edge - edge[control], np.full(len(edge), np.inf)
        short, beyond = (unknown if end is None else end for end in (intervals.short, intervals.beyond))
        if goal.relative:
            base_low, base, base_high = np.maximum(means[:, control], 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                better = better / base if base else np.full(len(edge), np.nan)
                short, beyond = (
                    np.where(end > 0, end / base_low, np.fmin(end / base_high, 0)) for end in (short, beyond)
                )
        ends = goal.sign * np.array([goal.margin - short, goal.margin + goal.tolerance + beyond])
        return _around(goal.sign * better, *np.maximum(np.sort(ends, axis=0), -1 if goal.relative else -np.inf))


def _around(estimate: Floats, low: Floats, high: Floats) -> Floats:
    """Under drift an estimate can leave its interval. Widening one is always safe."""
    return np.array([np.fmin(low, estimate), estimate, np.fmax(high, estimate)])
