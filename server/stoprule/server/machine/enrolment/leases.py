"""Local assignment: leasing weights to callers."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from stoprule.policies.core.epochs import Plan
from stoprule.server.machine.context import Context
from stoprule.server.machine.enrolment.records import SERVER_DRAWN
from stoprule.server.machine.enrolment.register import Register
from stoprule.server.machine.enrolment.units import Audience
from stoprule.server.machine.epochs.planning import Planner
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.lease import BUCKETS, Lease, bound_of


@dataclass(frozen=True)
class Leases:
    context: Context
    planner: Planner
    register: Register
    audience: Audience

    def duration(self) -> timedelta:
        """It refuses an experiment that has no lease."""
        if not (duration := self.context.settings.lease):
            name = self.context.identity.name
            raise FailedPreconditionError(f"name: experiment {name!r} was not created with a lease")
        return duration

    @property
    def first_version(self) -> int:
        """Units that were assigned under earlier weights came before a rollout."""
        return rollout.first_version if (rollout := self.context.progress.steering.rollout) else 0

    def renew(self, now: int) -> None:
        """Plan again if the weights are used up, and start a new version if they come out otherwise."""
        context, leases = self.context, self.context.progress.leases
        if not self.register.room(1, now) or leases.room > 0 or not (plan := self.planner.next_plan()):
            return
        shares = np.diff(bounds_of(plan), prepend=0) / BUCKETS  # Exactly what the hash gives.
        current = context.ledger.epochs.version(leases.version)
        changed = not current or leases.version < self.first_version or not np.array_equal(current.shares, shares)
        leases.renew(plan.length, changed=changed)
        if changed:  # The older versions' epochs end when their leases do.
            context.progress.epochs.close_by(now + context.timetable.lease)
            context.ledger.epochs.add_version(leases.version, Plan(shares, plan.length))

    def current(self, now: int) -> Lease:
        context, settings, progress = self.context, self.context.settings, self.context.progress
        plan = context.ledger.epochs.version(progress.leases.version) if self.register.room(1, now) else None
        return Lease(
            version=progress.leases.version if plan else SERVER_DRAWN,
            salt=context.salt,
            arms=settings.named_arms,
            bounds=bounds_of(plan)[: len(settings.named_arms)] if plan else (),
            duration=self.duration(),
            fallback_arm=context.fallback_arm,
            retired_arms=tuple(settings.arms[arm] for arm in progress.steering.retired),
            wait=self.register.reason_to_wait(now),
            result=context.result,
            is_measuring=progress.steering.measuring,
            withdrawn_arms=tuple(settings.arms[arm] for arm in progress.steering.withdrawn),
            first_version=self.first_version,
            traffic_bound=bound_of(context.traffic),
            overrides=self.audience.overridden_arms(),
            layer=settings.layer.bounds if settings.layer else None,
        )


def bounds_of(plan: Plan) -> tuple[int, ...]:
    edges = np.cumsum(plan.shares)
    return tuple(np.rint(edges / edges[-1] * BUCKETS).astype(np.int64).tolist())
