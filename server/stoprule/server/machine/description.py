"""Saying where an experiment stands."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from stoprule.policies.core.arrays import Floats
from stoprule.policies.monitoring.monitor import Monitor
from stoprule.policies.policy import Policy
from stoprule.server.machine.cautions import status_warnings, texts
from stoprule.server.machine.early_rewards import early_tally
from stoprule.server.machine.expectations import expectations
from stoprule.server.machine.identity import moment_of
from stoprule.server.machine.periods import min_duration_end, period_end
from stoprule.server.machine.schedule import pulls_left, reason_to_wait
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.status import ArmStatus, Estimate, MetricStatus, Rollout, State, Status

_COUNTERS = ("pulls", "observations", "pending", "expired", "released", "late", "duplicates")
_FAULTS = ("refused", "clipped", "arm_conflicts", "aliases", "alias_conflicts", "unexposed")


def describe(experiment: Experiment, now: int, *, brief: bool = False) -> Status:
    """A brief status leaves out the arms and the forecast, which need the policy's state."""
    identity, progress, result = experiment.identity, experiment.progress, experiment.result
    wait = reason_to_wait(experiment, now)
    warnings = status_warnings(experiment, wait, now)
    return Status(
        name=identity.name,
        uid=identity.uid,
        settings=identity.settings,
        state=state_of(experiment),
        create_time=datetime.fromtimestamp(identity.created / 1e9, UTC),
        result=result,
        sample_ratio_alarm=bool(progress.alarms),
        warnings=texts(warnings),
        warning_details=warnings,
        weights=experiment.weights,
        floors=experiment.floors,
        caps=experiment.caps,
        hold_expiry=progress.steering.hold_expiry,
        progress=1.0 if progress.answered else progress.outlook.progress,
        last_activity_time=moment_of(active) if (active := progress.last_activity or progress.last_issued) else None,
        wait=wait,
        min_duration_end=min_duration_end(experiment),
        period_end=period_end(experiment, now),
        measuring=progress.measuring,
        traffic=experiment.traffic,
        overridden=0 if experiment.is_closed else progress.steering.overridden,
        rollout=_rollout(experiment, brief=brief),
        **{"arms": ()} if brief else _main_arms(experiment),
        **_to_come(experiment, now, brief=brief),
        **{} if brief else _figures(experiment),
        **{name: getattr(progress, name) for name in (*_COUNTERS, *_FAULTS)},
    )


def state_of(experiment: Experiment) -> State:
    if experiment.result:
        return State.FINISHED
    return State.PAUSED if experiment.progress.steering.paused else State.RUNNING


def _to_come(experiment: Experiment, now: int, *, brief: bool) -> dict[str, Any]:
    if experiment.result:
        return {"pulls_left": 0, "pulls_left_low": 0, "pulls_left_high": 0}
    return {"pulls_left": pulls_left(experiment)} | ({} if brief else expectations(experiment, now))


def _main_arms(experiment: Experiment) -> dict[str, Any]:
    """The arms on the main reward, with what the open windows add so far."""
    progress, arms = experiment.progress, _arms(experiment, experiment.monitor, tested=True)
    if not progress.pending or not progress.pace or not (early := early_tally(experiment, wary=False)):
        return {"arms": arms}
    whole, age = (
        experiment.monitor.totals + early,
        min(progress.last_activity - progress.pace.first, experiment.timetable.window),
    )
    figures = zip(arms, whole.count.tolist(), whole.mean.tolist(), strict=False)
    return {
        "arms": tuple(
            replace(arm, provisional_count=n, provisional_mean=mean if n else None) for arm, n, mean in figures
        ),
        "provisional_age": timedelta(microseconds=age // 1_000),
    }


def _figures(experiment: Experiment) -> dict[str, Any]:
    """Those of the further metrics, and of a guardrail on the main reward."""
    monitor, progress = experiment.monitor, experiment.progress
    seen = progress.rollout.observations if progress.rollout else progress.metric_observations
    parts = monitor.guardrails | dict(monitor.measured.items())
    metrics = {
        name: MetricStatus(
            _observed(experiment, seen, name),
            _arms(experiment, parts[name], tested=name in monitor.guardrails),
            _removed(parts[name].policy),
        )
        for name in experiment.settings.metrics
    }
    own = parts.get(None)
    return {
        "variance_removed": _removed(monitor.evidence_on(None)),
        "metrics": metrics,
        "guardrail": own
        and MetricStatus(progress.observations, _arms(experiment, own, tested=True), _removed(own.policy)),
    }


def _observed(experiment: Experiment, counts: dict[str, int], metric: str) -> int:
    return counts.get(experiment.settings.witness(metric) or metric, 0)


def _removed(evidence: Policy) -> float | None:
    use = evidence.covariate_use()
    return use.variance_removed if use else None


def _rollout(experiment: Experiment, *, brief: bool) -> Rollout | None:
    if not (rollout := experiment.progress.rollout):
        return None
    shown = Rollout(arm=experiment.fallback_arm, holdout=rollout.holdout, start_time=moment_of(rollout.started))
    if brief or not (afresh := experiment.monitor.afresh):
        return shown

    def served(monitor: Monitor) -> tuple[ArmStatus, ...]:
        return tuple(arm for arm in _arms(experiment, monitor, tested=False) if arm.share)

    seen, before = experiment.progress.metric_observations, rollout.observations
    metrics = {
        name: MetricStatus(
            _observed(experiment, seen, name) - _observed(experiment, before, name), served(part), _removed(part.policy)
        )
        for name, part in afresh.measured.items()
    }
    return replace(shown, arms=served(afresh), metrics=metrics)


def _arms(experiment: Experiment, monitor: Monitor, *, tested: bool) -> tuple[ArmStatus, ...]:
    """As one monitor has them. Only if they are `tested` against its bar does the status say how they stand."""
    progress, control = experiment.progress, monitor.policy.design.control
    count, raw, (means, lifts) = (
        monitor.totals.count.tolist(),
        monitor.totals.mean.tolist(),
        experiment.estimates(monitor),
    )
    retired, standings = set(progress.steering.retired), monitor.policy.standings() if tested else None
    compared = lifts is not None and count[control or 0] > 0
    return tuple(
        ArmStatus(
            arm=name,
            count=count[arm],
            pending=progress.pending_by_arm.get(arm, 0),
            share=share,
            retired=arm in retired,
            mean=_estimate(means, arm) if count[arm] else None,
            lift=_estimate(lifts, arm) if compared and count[arm] and arm != control else None,
            standing=standings[arm] if standings and arm != control else None,
            raw_mean=raw[arm] if count[arm] else None,
        )
        for arm, (name, share) in enumerate(
            zip(experiment.settings.named_arms, experiment.latest_shares.tolist(), strict=False)
        )
    )


def _estimate(rows: Floats | None, arm: int) -> Estimate | None:
    low, value, high = (None,) * 3 if rows is None else (x if math.isfinite(x) else None for x in rows[:, arm].tolist())
    return None if value is None else Estimate(value, low, high)
