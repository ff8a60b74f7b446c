"""What never changes about an experiment: who it is, and its times and spans in nanoseconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from stoprule.policies.monitoring.monitor import Monitor
from stoprule.policies.registry import create_policy
from stoprule.wire.codecs.time_codec import microseconds, nanoseconds
from stoprule.wire.types.settings import Settings

NEVER = 2**63 - 1
BLOCK = 64
"""The ids of pulls that are issued together start at a multiple of this, so a ledger can pack them by their ids."""
_NANOSECONDS_AN_ID = 250
"""No server issues ids this fast for long, and 2^52 of them last for 35 years."""


@dataclass(frozen=True)
class Identity:
    name: str
    uid: str
    created: int
    seed: int
    policy_version: int
    settings: Settings

    def paced_id(self, now: int) -> int:
        """The least id to issue now. It is below 2^53, where JavaScript's numbers are exact.

        Ids start at a random point that the uid sets, so another experiment's almost never match. They keep pace with
        the clock, so a store that was restored from a backup does not issue one again.
        """
        return int(self.uid[:13], 16) + (now - self.created) // _NANOSECONDS_AN_ID

    def paced_time(self, pull_id: int) -> int:
        """About when a paced id was issued."""
        return self.created + (pull_id - self.paced_id(self.created)) * _NANOSECONDS_AN_ID

    @property
    def places(self) -> int:
        """For the arms that it has, and for those that may be added."""
        return self.settings.max_arms or len(self.settings.arms)

    def new_monitor(self, added: Sequence[str] = ()) -> Monitor:
        """The policy at the experiment's own version, with nothing learned."""
        return Monitor(create_policy(self.settings.with_places(added), self.seed, version=self.policy_version))


@dataclass(frozen=True)
class Timetable:
    window: int
    """0 if there is none."""
    patience: int
    """How long a pull stays pending: its window and the grace period."""
    earliest_answer: int
    deadline: int
    lease: int
    period: int
    stragglers: int
    """How long after its end a period waits for exposures."""
    stretch: int
    """The minimum duration, if the answer waits for its pulls to fold. Version 1 waits only for `earliest_answer`."""

    @classmethod
    def of(cls, identity: Identity) -> Self:
        settings, created = identity.settings, identity.created
        if isinstance(settings.deadline, datetime):
            deadline = microseconds(settings.deadline) * 1_000
        else:
            deadline = created + nanoseconds(settings.deadline) if settings.deadline else NEVER
        window = nanoseconds(settings.window)
        earliest = created + nanoseconds(settings.min_duration) if settings.min_duration else 0
        lease, grace, period = nanoseconds(settings.lease), nanoseconds(settings.grace), nanoseconds(settings.period)
        stretch = nanoseconds(settings.min_duration) if identity.policy_version > 1 else 0
        return cls(window, window + grace, earliest, deadline, lease, period, lease + grace, stretch)


def moment_of(time: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time // 1_000)
