"""Follows an experiment's epochs beside its policy, and gives each arm's estimate, interval and lift."""

from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.details import NO_DETAIL
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.names import quoted
from stoprule.policies.core.readings import Alarm, CovariateUse, Curves, Intervals
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.monitoring.drift_check import DriftCheck
from stoprule.policies.monitoring.gauges import metric_gauge, rollout_gauge
from stoprule.policies.monitoring.mean_intervals import mean_intervals
from stoprule.policies.monitoring.overlaps import Overlaps
from stoprule.policies.monitoring.ratio_scores import RatioScores
from stoprule.policies.policy import Policy

A = TypeVar("A", bound=Alarm)

_ROUNDING = 1e-9
MOST_CURVES = 500
"""Curves are three times the size of the evidence. With more arms than this, intervals come from the totals."""


@dataclass
class _Record(Generic[A]):
    totals: Tally
    missing: Ints
    sample_ratio: A
    curves: Curves | None
    overlaps: Overlaps | None = None
    drift: DriftCheck | None = None
    ratio: RatioScores | None = None


@dataclass(frozen=True)
class _Saved(Generic[A]):
    policy_state: bytes
    monitor: _Record[A]
    guardrails: tuple[bytes, ...] = ()
    measured: tuple[bytes, ...] = ()
    afresh: bytes | None = None


class Monitor:
    def __init__(self, policy: Policy, *, lifts: bool = True, main: bool = True) -> None:
        """Start beside a policy that has no data. Without `lifts`, its goal is no guide to the intervals.

        The checks of the data run on the `main` reward.
        """
        design, arms = policy.design, len(policy.design.arms)
        self.policy = policy
        self.totals = Tally.empty(arms)
        self.missing: Ints = np.zeros(arms, dtype=np.int64)
        self.sample_ratio = policy.new_alarm()
        self._curves = policy.new_curves() if lifts and arms <= MOST_CURVES else None
        self._overlaps = Overlaps.start(arms) if design.control is not None and arms <= MOST_CURVES else None
        self.drift = DriftCheck.start(design) if main else None
        self.ratio = RatioScores(arms, over_periods=bool(design.period)) if design.reward.terms else None
        self._counts_pulls = main or design.missing == "discard"  # Otherwise a metric has the main reward's counts.
        self.guardrails = {name: Monitor(part, main=False) for name, part in policy.guardrail_evidence().items()}
        """By the name of the metric, which is None for the main reward."""
        self.measured = {
            name: Monitor(metric_gauge(design, name), lifts=design.shared_control is not None, main=False)
            for name, metric in design.metrics.items()
            if not metric.guardrail
        }
        """The metrics that decide nothing."""
        self.afresh: Monitor | None = None
        """Follows a rollout's holdout, on epochs of its own."""

    def start_afresh(self) -> "Monitor":
        self.afresh = Monitor(rollout_gauge(self.policy.design))
        return self.afresh

    def save(self, *, with_policy: bool = True) -> bytes:
        """All that it and the policy have learned. A guardrail's evidence is saved by the policy that folds it."""
        record = _Record(
            self.totals, self.missing, self.sample_ratio, self._curves, self._overlaps, self.drift, self.ratio
        )
        guardrails = tuple(monitor.save(with_policy=False) for monitor in self.guardrails.values())
        measured = tuple(monitor.save() for monitor in self.measured.values())
        state = self.policy.save() if with_policy else b""
        return codec.encode(_Saved(state, record, guardrails, measured, self.afresh.save() if self.afresh else None))

    def restore(self, state: bytes, *, with_policy: bool = True) -> Self:
        """Take over what `save` gave. Raises ValueError if it cannot be read."""
        alarm: Any = type(self.sample_ratio)
        saved = codec.decode(state, _Saved[alarm])
        if with_policy:
            self.policy.restore(saved.policy_state)
        record = saved.monitor
        self.totals, self.missing, self.sample_ratio = record.totals, record.missing, record.sample_ratio
        self._curves, self._overlaps, self.drift = record.curves, record.overlaps, record.drift or self.drift
        self.ratio = record.ratio
        for monitor, part in zip(self.guardrails.values(), saved.guardrails, strict=True):
            monitor.restore(part, with_policy=False)
        for monitor, part in zip(self.measured.values(), saved.measured, strict=True):
            monitor.restore(part)
        if saved.afresh:
            self.start_afresh().restore(saved.afresh)
        return self

    def fold(self, epoch: Epoch) -> None:
        """Fold the epoch into both the monitor and the policy."""
        tested = epoch
        for name, monitor in ((None, self), *self.guardrails.items()):
            monitor._count(epoch.of_metric(name))
            if monitor.ratio:
                tested = tested.without(monitor.ratio.undefined, name)
            monitor._observe(tested.of_metric(name))
        self.policy.fold(tested)
        self.measure(epoch)

    def measure(self, epoch: Epoch) -> None:
        """Fold those of the epoch's metrics that decide nothing. They may come later than the rest of it."""
        for name, monitor in self.measured.items():
            if name in epoch.metrics:
                monitor.fold(epoch.of_metric(name))

    def _count(self, epoch: Epoch) -> None:
        # Part of a chosen order need not have the whole's proportions.
        if self._counts_pulls and (epoch.whole or not self.policy.reads_tapes):
            self.sample_ratio.fold(epoch.shares, epoch.tally.count + epoch.missing)
        self.totals += epoch.tally
        self.missing = self.missing + epoch.missing
        if self.ratio:
            self.ratio = self.ratio.plus(epoch.detail.terms)
            self.totals = self.ratio.totals

    def _observe(self, epoch: Epoch) -> None:
        """Take in an epoch that the policy is about to fold."""
        policy = self.policy
        if self._curves:
            policy.trace(self._curves, epoch)
        adjusted = policy.adjusted(epoch)
        if self._overlaps:
            self._overlaps.fold(policy.design, epoch if adjusted is epoch.tally else replace(epoch, tally=adjusted))
        if self.drift:
            self.drift.fold(policy.design, adjusted)

    def ratio_of(self, metric: str | None) -> RatioScores | None:
        return (self if metric is None else self.guardrails.get(metric) or self.measured[metric]).ratio

    def scored(self, epoch: Epoch) -> Epoch:
        """The next epoch, with each ratio's tally worked out from its terms. A cohort comes with only those."""
        design = self.policy.design
        for name in (None, *epoch.metrics):
            own = epoch.of_metric(name)
            if (terms := own.detail.terms) and (ratio := self.ratio_of(name)):
                model = design.reward if name is None else design.metrics[name].reward
                above, below = (epoch.metric_details.get(term, NO_DETAIL).cohort for term in model.terms)
                detail = replace(own.detail, cohort=above and below and ratio.cohort(terms, above, below))
                epoch = epoch.with_metric(name, ratio.tally(terms), own.missing, detail)
        return epoch

    def evidence_on(self, metric: str | None) -> Policy:
        """The evidence that knows the covariate for any metric, or with None for the main reward."""
        return self.measured[metric].policy if metric in self.measured else self.policy.evidence_on(metric)

    def covariate_uses(self) -> dict[str | None, CovariateUse]:
        """For each metric that has learned from a covariate."""
        measured = {name: use for name, own in self.measured.items() if (use := own.policy.covariate_use())}
        return self.policy.covariate_uses() | measured

    def alarms(self) -> tuple[WarningDetail, ...]:
        """The sample-ratio alarm of the main reward, or else of a guardrail whose missing values are left out."""
        arms = self.policy.design.arms
        return self.sample_ratio.warnings(arms) or tuple(
            replace(alarm, message=f"On {quoted(name)}: {alarm.message}")
            for name, monitor in self.guardrails.items()
            for alarm in monitor.sample_ratio.warnings(arms)
            if name is not None
        )

    def means(self) -> Floats:
        """The raw means, unless the split has changed while the level moved, which makes those unfair to compare."""
        count, raw, design = self.totals.count, self.totals.mean, self.policy.design
        if design.goal.threshold is not None or not count.any():
            return raw
        shares = count / count.sum()
        if (overlaps := self._overlaps) and design.goal.relative and (overlaps.base[count > 0] > 0).all():
            ratios = 1 + overlaps.difference / np.where(count > 0, overlaps.base, 1)
            fair = (shares @ raw) * ratios / max(shares @ ratios, _ROUNDING)
        elif (differences := overlaps.difference if overlaps else self._edges()) is not None:
            fair = shares @ (raw - differences) + differences
        else:
            return raw
        error = np.sqrt(self.totals.squares.sum() / count.sum() / np.maximum(count, 1)) + _ROUNDING * np.abs(raw)
        if not (np.abs(fair - raw) > error)[count > 0].any():
            return raw
        return np.where(count > 0, fair.clip(design.reward.low, design.reward.high), 0)

    def estimates(self) -> tuple[Floats, Floats | None]:
        """The arms' means, and their lifts if there is a control. Each has the rows low, estimate and high."""
        intervals, reward = self.policy.intervals(self._curves), self.policy.design.reward
        raw, means = self._raw_means(intervals), self.means()
        low, _, high = raw + (means - self.totals.mean)
        ends = np.clip([low, high], reward.low, reward.high) if reward.is_bounded else (low, high)
        lifts = self._lifts(intervals, raw)
        if lifts is not None and reward.is_bounded and not self.policy.design.goal.relative:
            widest = reward.high - reward.low
            lifts = np.where(np.isfinite(lifts), np.clip(lifts, -widest, widest), lifts)
        return _around(means, *ends), lifts

    def _edges(self) -> Floats | None:
        edge = self.policy.intervals(None).edge
        return None if edge is None else self.policy.design.goal.sign * edge

    def _raw_means(self, intervals: Intervals) -> Floats:
        design, goal = self.policy.design, self.policy.design.goal
        low, high = mean_intervals(design, self.totals, self.missing, intervals.variance)
        if goal.threshold is not None and intervals.short is not None and intervals.beyond is not None:
            reach = np.array([-intervals.short, goal.tolerance + intervals.beyond])
            ends = np.sort(goal.threshold + goal.sign * reach, axis=0)
            low, high = np.clip(ends, design.reward.low, design.reward.high) if design.reward.is_bounded else ends
        return _around(self.totals.mean, low, high)

    def _lifts(self, intervals: Intervals, raw: Floats) -> Floats | None:
        goal, control, edge = self.policy.design.goal, self.policy.design.control, intervals.edge
        if control is None or edge is None:
            return None
        lift, bases = goal.sign * (edge - edge[control]), raw[:, [control]]
        if overlaps := self._overlaps:
            met = overlaps.weight > 0
            lift, bases = np.where(met, overlaps.difference, lift), bases + met * (overlaps.base - raw[1, control])
        short, beyond = (
            np.full(len(edge), np.inf) if end is None else end for end in (intervals.short, intervals.beyond)
        )
        if goal.relative:
            base_low, base, base_high = np.maximum(bases, 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                lift = np.where(base > 0, lift / base, np.nan)
                short, beyond = (
                    np.where(end > 0, end / base_low, np.fmin(end / base_high, 0)) for end in (short, beyond)
                )
        ends = goal.sign * np.array([goal.margin - short, goal.margin + goal.tolerance + beyond])
        return _around(lift, *np.maximum(np.sort(ends, axis=0), -1 if goal.relative else -np.inf))


def _around(estimate: Floats, low: Floats, high: Floats) -> Floats:
    """Under drift an estimate can leave its interval. Widening one is always safe."""
    return np.array([np.fmin(low, estimate), estimate, np.fmax(high, estimate)])
