"""The rules of local assignment, without I/O. `assigners` runs its calls and reads its store."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from stoprule.client.calls import arguments
from stoprule.client.calls.call import Call, Target
from stoprule.client.local.outbox import Exposure, Outbox
from stoprule.client.local.reward_tables import Reward
from stoprule.client.local.sticky_store import Entry, key_of
from stoprule.client.local.trouble_log import TroubleLog
from stoprule.client.transport.clock import Clock
from stoprule.policies.core.errors import InvalidArgumentError, StopruleError, check_integer
from stoprule.policies.core.results import Result
from stoprule.v1 import local_pb2
from stoprule.wire.codecs.pulls_codec import lease_from_proto
from stoprule.wire.codecs.time_codec import microseconds, nanoseconds
from stoprule.wire.types.failures import FailedPreconditionError, NotFoundError
from stoprule.wire.types.lease import Lease, assign, enters
from stoprule.wire.types.settings import LATEST, Settings

DEFAULT_QUEUE = 100_000
SHORTEST_PAUSE, LONGEST_SEND_PAUSE, LONGEST_RENEWAL_PAUSE = 0.01, 1.0, 10.0
OVERDUE_SECONDS = 3 * LONGEST_SEND_PAUSE
"""By this age, any process that is alive and reaches the server has sent an exposure."""
_EARLIEST = datetime(1970, 1, 2, tzinfo=UTC)


@dataclass(frozen=True)
class Assignment:
    """The arm to serve to a unit."""

    arm: str
    enrolled: bool = False
    """Whether it is the arm that the unit drew, and not the fallback or the answer."""
    is_new: bool = False
    """Whether this call enrolled the unit."""


class Assigning:
    """Thread-safe. It is ready once `renewals` have been run."""

    _held: tuple[Lease, float]
    """The lease, and when it was asked for by the monotonic clock: it cannot have begun sooner."""

    def __init__(
        self, experiment: Target, settings: Settings, fallback: str | None, max_queue: int, clock: Clock
    ) -> None:
        if not settings.lease or not settings.window:
            raise FailedPreconditionError(
                f"name: experiment {experiment.name!r} was not created with a `lease`; use `next`"
            )
        if fallback is not None and fallback not in settings.arms:
            raise InvalidArgumentError("fallback", f"{fallback!r} is not one of the arms")
        check_integer("max_queue", max_queue, at_least=2)
        self._experiment, self._settings, self._named = experiment, settings, fallback
        self.name, self._clock = experiment.name, clock
        self._window = nanoseconds(settings.window)
        self._lock, self._log = threading.Lock(), TroubleLog()
        self.outbox = Outbox(experiment, max_queue)
        self.result: Result | None = None
        self.deleted = False
        lease, window = settings.lease.total_seconds(), settings.window.total_seconds()
        self.renewal_pause = max(SHORTEST_PAUSE, min(LONGEST_RENEWAL_PAUSE, lease / 4))
        self.send_pause = max(SHORTEST_PAUSE, min(LONGEST_SEND_PAUSE, lease / 10, window / 10))

    @property
    def is_over(self) -> bool:
        return self.deleted or (self.result is not None and not self._held[0].is_measuring)

    @property
    def terms(self) -> Lease | None:
        """All that decides a unit's arm, or None once the experiment is deleted."""
        return None if self.deleted else replace(self._held[0], wait=None)

    def key(self, unit: str) -> str:
        return key_of(self._experiment.uid, unit)

    def overridden(self, unit: str) -> Assignment | None:
        arm = self._held[0].overrides.get(unit)
        return None if arm is None else Assignment(arm)

    def admits(self, unit: str) -> bool:
        """Whether a new unit is within the traffic. One that is not is not stored, so that it can enter later."""
        lease = self._held[0]
        return self._is_in_layer(unit) and enters(lease.salt, unit, lease.traffic_bound)

    def _is_in_layer(self, unit: str) -> bool:
        return (layer := self._held[0].layer) is None or layer.holds(unit)

    def alias(self, units: tuple[str, str], stored: list[str | None]) -> tuple[str, str] | None:
        """Queue the alias. If only one id is enrolled, gives the key and the entry that give the other its arm.

        An id outside the layer's range gets none, as another experiment's assigner may serve it.
        """
        self.outbox.add_alias(units)
        for unit, own, other in zip(units, stored, reversed(stored), strict=True):
            if own is None and other is not None and Entry.parse(other).version and self._is_in_layer(unit):
                return self.key(unit), other
        return None

    def propose(self, unit: str) -> str:
        """What to store for a new unit. Whether it is enrolled is settled before its arm is known."""
        lease, asked = self._held
        if lease.version and self._clock.monotonic() < asked + lease.duration.total_seconds():
            if not self.outbox.is_crowded:
                return str(Entry(lease.version, assign(lease.salt, unit, lease.bounds), self._clock.time_ns()))
            self.outbox.turn_away()
        return str(Entry(0, 0, self._clock.time_ns()))

    def serve(
        self,
        unit: str,
        stored: str,
        proposed: str | None,
        covariate: float | None = None,
        segments: Mapping[str, str] | None = None,
    ) -> Assignment:
        """The unit's arm, given what stands in the store. Only the caller whose proposal stands exposes it."""
        entry, lease = Entry.parse(stored), self._held[0]
        if not entry.version or entry.version < lease.first_version:
            return self.fallback()
        if is_new := stored == proposed:
            self.outbox.add_exposure(
                Exposure(unit, entry.version, entry.arm, entry.nanoseconds // 1_000, covariate, segments)
            )
        if entry.arm >= len(lease.arms):  # Another process has a later lease, with an arm that was just added.
            return self.fallback()
        arm = lease.arms[entry.arm]
        # Within its window another arm would taint the unit's reward.
        leaves = arm in lease.retired_arms and self._clock.time_ns() > entry.nanoseconds + self._window
        if leaves or arm in lease.withdrawn_arms:
            return self.fallback()
        return Assignment(arm, enrolled=True, is_new=is_new)

    def fallback(self) -> Assignment:
        """The server's choice is the arm rolled out, else the answer, else the control, else the best so far."""
        lease = self._held[0]
        decided = lease.first_version or (lease.result and lease.result.arm)
        if self._named is None or self._named in lease.retired_arms or decided:
            return Assignment(lease.fallback_arm)
        return Assignment(self._named)

    def segments(self, given: object) -> dict[str, str] | None:
        """Refuse now the attribute that the server would refuse later, along with all of its batch."""
        if given is None:
            return None
        texts = arguments.segments(given)
        self._settings.segmentation.check_attributes(texts)
        return texts

    def reward(self, unit: object, value: object, event_time: datetime | None, metric: str | None) -> Reward:
        """Refuse now what the server would refuse later, when the caller has gone."""
        number = arguments.number("reward", value)
        self._settings.check_reported(arguments.metric(metric))
        self._settings.rules[metric].event_model.check(number)
        if event_time is None:
            return Reward(arguments.unit(unit), number, self._clock.time_ns() // 1_000, metric)
        if not _EARLIEST <= arguments.moment("event_time", event_time) <= LATEST:
            raise InvalidArgumentError("event_time", f"must be between 1970 and {LATEST.year}, not {event_time}")
        return Reward(arguments.unit(unit), number, microseconds(event_time), metric)

    def report(self, reward: Reward, stored: str | None) -> bool:
        if self.deleted:
            self.outbox.drop_reward()
            return False
        if stored is None and self.outbox.is_crowded and not self.admits(reward.unit):
            return True  # The room that is left is for enrolled units.
        sent = None if self.is_over else to_send(reward, stored, self._clock.time_ns(), self._held[0].first_version)
        return sent is None or self.outbox.add_reward(sent)

    def remind(self) -> None:
        """Callers go on being served, so only the log can tell them that nothing counts any more."""
        if self.deleted:
            self._log.error(
                f"experiment {self._experiment.name!r} was deleted, so every unit gets {self.fallback().arm!r} and no"
                " reward counts; an experiment that has taken its name needs a new assigner"
            )

    def check_exists(self) -> None:
        if self.deleted:
            raise NotFoundError(f"name: experiment {self._experiment.name!r} was deleted")

    def renewals(self) -> Iterator[Call[None]]:
        """Run each before asking for the next. A reply that waited out an outage is already old, so it asks again."""
        request = local_pb2.LeaseWeightsRequest(name=self._experiment.name, uid=self._experiment.uid)
        for _ in range(0 if self.deleted else 2):
            asked = self._clock.monotonic()
            yield Call("LeaseWeights", request, partial(self._adopt, asked))
            if self._clock.monotonic() < asked + self.renewal_pause:
                return

    @contextmanager
    def tolerating(self) -> Iterator[None]:
        """For calls that have no caller to raise to. What they failed to send stays queued."""
        try:
            yield
        except NotFoundError:
            self.deleted = True
            self.remind()
            self.outbox.abandon()
        except StopruleError as error:
            self.outbox.warn("a call in the background failed", error)

    def _adopt(self, asked: float, reply: local_pb2.LeaseWeightsResponse) -> None:
        lease = lease_from_proto(reply)
        with self._lock:  # A flush may renew it while the background does.
            if not hasattr(self, "_held") or (bool(lease.result), asked) >= (bool(self.result), self._held[1]):
                self._held = lease, asked
                self.result = lease.result


def to_send(reward: Reward, stored: str | None, now: int, first_version: int = 0) -> Reward | None:
    """The reward as the server should get it, given its unit's entry in the store. None if it has no use for it.

    A unit that the store does not know may have been enrolled by another process, so its reward is sent. An exposure
    that died with its worker is never sent again: only units that come back could be, and the arm decides who does.
    """
    if stored is None:
        return reward
    if not (entry := Entry.parse(stored)).version:
        return None
    overdue = now > entry.nanoseconds + OVERDUE_SECONDS * 1e9
    return reward._replace(exposed=overdue and entry.version >= first_version)
