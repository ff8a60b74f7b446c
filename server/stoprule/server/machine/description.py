"""Saying where an experiment stands."""

import math
from datetime import UTC, datetime

from stoprule.policies.core.arrays import Floats
from stoprule.server.machine.cautions import status_warnings, texts
from stoprule.server.machine.periods import period_end
from stoprule.server.machine.schedule import pulls_left, reason_to_wait
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.status import ArmStatus, Estimate, State, Status

_COUNTERS = ("pulls", "observations", "pending", "expired", "released", "late", "duplicates")
_FAULTS = ("refused", "clipped", "arm_conflicts")


def describe(experiment: Experiment, now: int, *, brief: bool = False) -> Status:
    """A brief status leaves out the arms, which need the policy's state."""
    identity, progress, result = experiment.identity, experiment.progress, experiment.result
    wait = reason_to_wait(experiment, now)
    warnings = status_warnings(experiment, wait, now)
    return Status(
        name=identity.name,
        uid=identity.uid,
        settings=experiment.settings,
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
        pulls_left=pulls_left(experiment),
        wait=wait,
        period_end=period_end(experiment, now),
        arms=() if brief else _arms(experiment),
        **{name: getattr(progress, name) for name in (*_COUNTERS, *_FAULTS)},
    )


def state_of(experiment: Experiment) -> State:
    if experiment.result:
        return State.FINISHED
    return State.PAUSED if experiment.progress.steering.paused else State.RUNNING


def _arms(experiment: Experiment) -> tuple[ArmStatus, ...]:
    settings, progress = experiment.settings, experiment.progress
    count, (means, lifts) = experiment.monitor.totals.count.tolist(), experiment.estimates
    control, retired = settings.control, set(progress.steering.retired)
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
        )
        for arm, (name, share) in enumerate(zip(settings.arms, experiment.latest_shares.tolist(), strict=True))
    )


def _estimate(rows: Floats | None, arm: int) -> Estimate | None:
    low, value, high = (None,) * 3 if rows is None else (x if math.isfinite(x) else None for x in rows[:, arm].tolist())
    return None if value is None else Estimate(value, low, high)
