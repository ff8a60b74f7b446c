"""Saying where an experiment stands."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.estimation.estimator import Estimator
from stoprule.server.machine.context import Context
from stoprule.server.machine.enrolment.register import Register
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.health.health import Health
from stoprule.server.machine.identity import moment_of
from stoprule.server.machine.status.forecast import Forecaster
from stoprule.wire.types.status import ArmStatus, Estimate, MetricStatus, Rollout, Status

_OF_REWARDS = ("observations", "expired", "released", "late", "duplicates", "refused", "clipped", "unexposed")
_OF_UNITS = ("arm_conflicts", "aliases", "alias_conflicts")


@dataclass(frozen=True)
class Describer:
    context: Context
    evidence: Evidence
    planner: Planner
    register: Register
    health: Health
    forecaster: Forecaster

    def status(self, now: int, *, brief: bool) -> Status:
        context, identity, progress = self.context, self.context.identity, self.context.progress
        wait = self.register.reason_to_wait(now)
        warnings = self.health.for_status(now, wait)
        return Status(
            name=identity.name,
            uid=identity.uid,
            settings=identity.settings,
            state=context.state,
            create_time=datetime.fromtimestamp(identity.created / 1e9, UTC),
            result=context.result,
            sample_ratio_alarm=bool(progress.warnings.alarms),
            warnings=tuple(warning.text for warning in warnings),
            warning_details=warnings,
            weights=context.weights,
            floors=context.floors,
            caps=context.caps,
            hold_expiry=progress.steering.hold_expiry,
            progress=1.0 if progress.standing.answered else progress.standing.outlook.progress,
            last_activity_time=moment_of(progress.activity.latest) if progress.activity.latest else None,
            wait=wait,
            min_duration_end=self._min_duration_end(),
            period_end=self._period_end(now),
            measuring=progress.steering.measuring,
            traffic=context.traffic,
            overridden=0 if context.is_closed else progress.steering.overridden,
            rollout=self._rollout(brief=brief),
            pulls=progress.pulls.issued,
            pending=progress.pulls.pending,
            **{"arms": ()} if brief else self._main_arms() | self._figures(),
            **self._to_come(now, brief=brief),
            **{name: getattr(progress.rewards, name) for name in _OF_REWARDS},
            **{name: getattr(progress.units, name) for name in _OF_UNITS},
        )

    def _to_come(self, now: int, *, brief: bool) -> dict[str, Any]:
        if self.context.result:
            return {"pulls_left": 0, "pulls_left_low": 0, "pulls_left_high": 0}
        return {"pulls_left": self.context.progress.pulls_left} | ({} if brief else self.forecaster.forecast(now))

    def _period_end(self, now: int) -> datetime | None:
        """When the running period ends, if one is running that can be whole."""
        progress, timetable = self.context.progress, self.context.timetable
        if not (calendar := progress.clock.calendar) or not self.context.is_enrolling(now) or progress.standing.blocked:
            return None
        if calendar.cohorts is not None:
            return moment_of(calendar.end_of(calendar.ended + 1, timetable))
        end = calendar.end_of(max(calendar.ended, (now - calendar.start) // timetable.period) + 1, timetable)
        return moment_of(end) if end <= timetable.deadline else None

    def _min_duration_end(self) -> datetime | None:
        clock, timetable = self.context.progress.clock, self.context.timetable
        if not timetable.stretch:
            waits = timetable.earliest_answer and not self.context.progress.steering.rollout
            return moment_of(timetable.earliest_answer) if waits else None
        if clock.calendar:
            return moment_of(clock.calendar.start + timetable.stretch)
        return moment_of(clock.stretch.end) if clock.stretch else None

    def _main_arms(self) -> dict[str, Any]:
        """The arms on the main reward, with what the open windows add so far."""
        progress, arms = self.context.progress, self._arms(self.evidence.monitor.main, tested=True)
        pace = progress.activity.pace
        if not progress.pulls.pending or not pace or not (early := self.planner.early_tally(wary=False)):
            return {"arms": arms}
        whole = self.evidence.monitor.totals + early
        age = min(progress.activity.latest - pace.first, self.context.timetable.window)
        figures = zip(arms, whole.count.tolist(), whole.mean.tolist(), strict=False)
        shown = (replace(arm, provisional_count=n, provisional_mean=mean if n else None) for arm, n, mean in figures)
        return {"arms": tuple(shown), "provisional_age": timedelta(microseconds=age // 1_000)}

    def _figures(self) -> dict[str, Any]:
        """Those of the further metrics, and of a guardrail on the main reward."""
        monitor, rewards = self.evidence.monitor, self.context.progress.rewards
        rollout, parts = self.context.progress.steering.rollout, monitor.guardrails | monitor.measured
        seen = rollout.observations if rollout else rewards.metric_observations

        def figures(track: Track, observed: int) -> MetricStatus:
            arms = self._arms(parts[track], tested=track in monitor.guardrails)
            return MetricStatus(observed, arms, _removed(parts[track]))

        return {
            "variance_removed": _removed(monitor.on(MAIN)),
            "metrics": {
                name: figures(Track(name), self._observed(seen, name)) for name in self.context.settings.metrics
            },
            "guardrail": figures(MAIN, rewards.observations) if MAIN in parts else None,
        }

    def _observed(self, counts: dict[str, int], metric: str) -> int:
        return counts.get(self.context.settings.witness(metric) or metric, 0)

    def _rollout(self, *, brief: bool) -> Rollout | None:
        if not (rollout := self.context.progress.steering.rollout):
            return None
        shown = Rollout(arm=self.context.fallback_arm, holdout=rollout.holdout, start_time=moment_of(rollout.started))
        if brief or not (afresh := self.evidence.monitor.afresh):
            return shown

        def served(estimator: Estimator) -> tuple[ArmStatus, ...]:
            return tuple(arm for arm in self._arms(estimator, tested=False) if arm.share)

        seen, before = self.context.progress.rewards.metric_observations, rollout.observations
        metrics = {
            name: MetricStatus(self._observed(seen, name) - self._observed(before, name), served(own), _removed(own))
            for name, own in zip(self.context.settings.metrics, afresh.measured.values(), strict=True)
        }
        return replace(shown, arms=served(afresh.main), metrics=metrics)

    def _arms(self, estimator: Estimator, *, tested: bool) -> tuple[ArmStatus, ...]:
        """As one estimator has them. Only if they are `tested` against its bar does the status say how they stand."""
        progress, control = self.context.progress, estimator.design.control
        count, raw = estimator.totals.count.tolist(), estimator.totals.mean.tolist()
        (means, lifts), shares = self.evidence.estimates(estimator), self.planner.latest_shares.tolist()
        retired, standings = set(progress.steering.retired), self.evidence.standings(estimator) if tested else None
        compared = lifts is not None and count[control or 0] > 0
        return tuple(
            ArmStatus(
                arm=name,
                count=count[arm],
                pending=progress.pulls.pending_by_arm.get(arm, 0),
                share=shares[arm],
                retired=arm in retired,
                mean=_estimate(means, arm) if count[arm] else None,
                lift=_estimate(lifts, arm) if compared and count[arm] and arm != control else None,
                standing=standings[arm] if standings and arm != control else None,
                raw_mean=raw[arm] if count[arm] else None,
            )
            for arm, name in enumerate(self.context.settings.named_arms)
        )


def _removed(estimator: Estimator) -> float | None:
    return use.variance_removed if (use := estimator.covariate_use()) else None


def _estimate(rows: Floats | None, arm: int) -> Estimate | None:
    low, value, high = (None,) * 3 if rows is None else (x if math.isfinite(x) else None for x in rows[:, arm].tolist())
    return None if value is None else Estimate(value, low, high)
