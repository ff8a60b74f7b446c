"""The replies to asking for pulls and to reporting rewards."""

from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

from stoprule.policies.core.results import Result

MAX_BATCH = 100_000
MAX_JOINED = 256
"""The most single calls that one request may carry."""


class Fate(StrEnum):
    """What became of a reported reward."""

    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    LATE = "late"
    CONFLICT = "conflict"
    UNKNOWN = "unknown"
    INVALID = "invalid"
    HELD = "held"
    """Under local assignment: it is kept until its unit's exposure arrives."""
    EXCLUDED = "excluded"
    """Its unit is outside the experiment's traffic, or overridden. Nothing is stored."""


class WaitReason(StrEnum):
    BACKLOG = "backlog"
    """Too many pulls are queued behind an unresolved one."""
    BUDGET = "budget"
    """Every pull is issued, and the result follows when they are resolved."""
    PAUSED = "paused"
    DEADLINE = "deadline"
    RETIRED = "retired"
    """Only retired arms stand in the way of an answer."""
    EXCLUDED = "excluded"
    """The unit is outside the experiment's traffic."""
    OVERRIDDEN = "overridden"


@dataclass(frozen=True)
class Wait:
    """Why no pull can be issued now."""

    reason: WaitReason
    message: str
    retry_after: timedelta
    blocking_pull_id: int | None = None


@dataclass(frozen=True)
class Pull:
    """The reply to `next`. One of `id`, `wait` and `result` is set, and `arm` is always there to serve.

    While an experiment goes on measuring after its result, a pull has both an `id` and the `result`.
    """

    arm: str
    id: int | None = None
    is_new: bool = False
    wait: Wait | None = None
    result: Result | None = None

    @property
    def reason(self) -> WaitReason | None:
        return self.wait.reason if self.wait else None

    @property
    def retry_after(self) -> timedelta | None:
        return self.wait.retry_after if self.wait else None


@dataclass(frozen=True)
class Batch:
    """The reply to `next_batch`. If it is short, `wait` or `result` says why and `fallback_arm` is there to serve."""

    ids: list[int]
    arms: list[str]
    fallback_arm: str | None = None
    wait: Wait | None = None
    result: Result | None = None
    units: list[str] = field(default_factory=list)
    """If units were given: the unit of each pull. Those that have none are left out."""
    is_new: list[bool] = field(default_factory=list)
    """If units were given: whether this call issued each pull."""
    overrides: dict[str, str] = field(default_factory=dict)
    """Those of the units that are overridden, each with the arm to serve in place of `fallback_arm`."""

    def __len__(self) -> int:
        return len(self.ids)
