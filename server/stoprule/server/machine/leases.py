"""Local assignment: leasing weights to callers."""

from datetime import timedelta

import numpy as np

from stoprule.policies.core.epochs import Plan
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.periods import keep_time
from stoprule.server.machine.progress import SERVER_DRAWN
from stoprule.server.machine.schedule import next_plan, reason_to_wait, room
from stoprule.server.machine.state import Experiment
from stoprule.server.machine.targeting import overridden_arms
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.lease import BUCKETS, Lease, bound_of


def lease(experiment: Experiment, now: int) -> Lease:
    settings, progress, duration = experiment.settings, experiment.progress, check_leased(experiment)
    if not experiment.expiry_is_held(now):
        experiment.ledger.units.drop_held(before=now - experiment.timetable.patience)
    keep_time(experiment, now)
    if room(experiment, 1, now) and progress.version_room <= 0:
        _renew(experiment, now)
    advance(experiment, now)
    if room(experiment, 1, now) and progress.version_room <= 0:  # The result has just come, and the split goes on.
        _renew(experiment, now)
    plan = experiment.ledger.epochs.version(progress.version) if room(experiment, 1, now) else None
    return Lease(
        version=progress.version if plan else SERVER_DRAWN,
        salt=experiment.salt,
        arms=settings.named_arms,
        bounds=bounds_of(plan)[: len(settings.named_arms)] if plan else (),
        duration=duration,
        fallback_arm=experiment.fallback_arm,
        retired_arms=tuple(settings.arms[arm] for arm in progress.steering.retired),
        wait=reason_to_wait(experiment, now),
        result=experiment.result,
        is_measuring=progress.measuring,
        withdrawn_arms=tuple(settings.arms[arm] for arm in progress.steering.withdrawn),
        first_version=first_version(experiment),
        traffic_bound=bound_of(experiment.traffic),
        overrides=overridden_arms(experiment),
    )


def check_leased(experiment: Experiment) -> timedelta:
    if not experiment.settings.lease:
        raise FailedPreconditionError(f"name: experiment {experiment.identity.name!r} was not created with a lease")
    return experiment.settings.lease


def first_version(experiment: Experiment) -> int:
    """Units that were assigned under earlier weights came before a rollout."""
    return experiment.progress.rollout.first_version if experiment.progress.rollout else 0


def bounds_of(plan: Plan) -> tuple[int, ...]:
    edges = np.cumsum(plan.shares)
    return tuple(np.rint(edges / edges[-1] * BUCKETS).astype(np.int64).tolist())


def _renew(experiment: Experiment, now: int) -> None:
    """Plan again, and start a new version if the weights come out otherwise."""
    progress = experiment.progress
    if not (plan := next_plan(experiment)):
        return
    progress.renew_lease(plan.length)
    shares = np.diff(bounds_of(plan), prepend=0) / BUCKETS  # Exactly what the hash gives.
    current = experiment.ledger.epochs.version(progress.version)
    if not current or progress.version < first_version(experiment) or not np.array_equal(current.shares, shares):
        progress.start_version(others_close=now + experiment.timetable.lease)
        experiment.ledger.epochs.add_version(progress.version, Plan(shares, plan.length))
