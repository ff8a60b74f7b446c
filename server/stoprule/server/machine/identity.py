"""What never changes about an experiment: who it is, and its times and spans in nanoseconds."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Self

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import Design
from stoprule.policies.monitor import Monitor
from stoprule.policies.policy import Policy, Traits
from stoprule.policies.registry import POLICIES, create_policy
from stoprule.server.machine.pull_records import reward_column
from stoprule.wire.codecs.time_codec import microseconds, nanoseconds
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.settings import AfterResult, Settings, check_name, check_new_name

NEVER = 2**63 - 1
HOUR = 3_600 * 10**9
DAY = 24 * HOUR
REHEARSAL = HOUR // 6
"""An experiment with weeks by default may also answer for so long after its first pull, so that a test ends at once."""
_GAPS_A_PERIOD = 56
"""A period may lack one of so many parts, which for a week is three hours."""
MOST_EARLY_ARMS = 100
"""The sums of early rewards are written with every call, so an experiment with more arms does without them."""
_UNSTEERABLE = 'the policy {!r} must pick every pull itself; use "auto" or "fixed"'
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

    @classmethod
    def new(cls, name: str, settings: Settings, *, uid: str, spare_seed: int, now: int) -> Self:
        """`uid` is 32 hexadecimal digits. `spare_seed` serves if the settings have no seed."""
        check_name(name)
        seed = spare_seed if settings.seed is None else settings.seed
        return cls(name, uid, now, seed, create_policy(settings.with_places(), seed).version, settings)

    def check(self) -> None:
        """Refuse steering that could not be honoured. A repeated create skips this, as its deadline may have passed."""
        check_new_name(self.name)
        settings, timetable = self.settings, Timetable.of(self, self.settings)
        settings.check_new()
        steering = {name: getattr(settings, name) for name in ("floors", "caps", "lease", "min_duration")}
        for name, asked in (steering | {"after_result": settings.after_result == AfterResult.KEEP}).items():
            if asked and self.policy_class.reads_tapes:
                raise InvalidArgumentError(name, _UNSTEERABLE.format(settings.policy))
        if timetable.deadline <= max(self.created, timetable.earliest_answer):
            raise InvalidArgumentError("deadline", "must be in the future, and later than `min_duration`")
        if period := timetable.period:
            periods = max(1, -(-timetable.stretch // period))
            if timetable.deadline <= self.created + periods * period:
                needed = f"{periods:,} whole periods" if periods > 1 else "1 whole period"
                raise InvalidArgumentError("deadline", f"must leave time for {needed} after the first pull")

    def check_steerable(self, field: str) -> None:
        if self.policy_class.reads_tapes:
            raise FailedPreconditionError(f"{field}: {_UNSTEERABLE.format(self.settings.policy)}")

    @cached_property
    def policy_class(self) -> type[Policy]:
        """For what is true of the policy whatever its state. One that this release lacks fails when that is loaded."""
        return POLICIES.get(self.settings.policy, Policy)

    @cached_property
    def traits(self) -> Traits:
        known = POLICIES.get(self.settings.policy)
        return (known and known.traits_of(self.policy_version)) or Traits()

    @cached_property
    def columns(self) -> dict[str | None, str]:
        """Where a pull holds the main reward, which goes by None, and each further metric."""
        return {name: reward_column(place) for place, name in enumerate(self.settings.rules)}

    @property
    def prints_column(self) -> str:
        """Under a default sum, where a pull holds the fingerprints of its latest main rewards."""
        return reward_column(len(self.settings.rules))

    @cached_property
    def baseline(self) -> float | None:
        """What a pull counts as until its main reward comes. None if early rewards are not followed."""
        settings = self.settings
        if not settings.window or not self.traits.uses_early_rewards or self.places > MOST_EARLY_ARMS:
            return None
        if settings.reward.terms:  # No main reward ever comes.
            return None
        if not isinstance(settings.missing, str | None):
            return float(settings.missing)
        if settings.missing == "discard" or not settings.reward.is_bounded:
            return None
        return settings.reward.high if settings.goal.minimize else settings.reward.low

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

    def new_monitor(self, design: Design) -> Monitor:
        """The policy at the experiment's own version, with nothing learned."""
        return Monitor(create_policy(design, self.seed, version=self.policy_version))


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
    """The minimum duration, if the answer waits for its pulls to fold. Otherwise it waits for `earliest_answer`."""

    reads: int
    """For how long after the first pull the average so far is read. It is 0 unless the period is the default."""
    longest_gap: int
    """The pause, or the lack of cohorts, that a period may have and still count."""

    @classmethod
    def of(cls, identity: Identity, settings: Settings) -> Self:
        created = identity.created
        if isinstance(settings.deadline, datetime):
            deadline = microseconds(settings.deadline) * 1_000
        else:
            deadline = created + nanoseconds(settings.deadline) if settings.deadline else NEVER
        window = nanoseconds(settings.window)
        earliest = created + nanoseconds(settings.min_duration) if settings.min_duration else 0
        lease, grace, period = nanoseconds(settings.lease), nanoseconds(settings.grace), nanoseconds(settings.period)
        stretch = nanoseconds(settings.min_duration) if identity.traits.folds_min_duration else 0
        reads = REHEARSAL if settings.period_is_default else 0
        gap = period // _GAPS_A_PERIOD if identity.traits.keeps_weeks_whole else NEVER
        return cls(window, window + grace, earliest, deadline, lease, period, lease + grace, stretch, reads, gap)


def moment_of(time: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time // 1_000)
