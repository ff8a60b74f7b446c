"""`next` and `report`, which can be sent alone or as a group. No message is made until it is known which."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from stoprule.client.calls.call import Call, Target, fate_in, write_fields
from stoprule.policies.core.errors import StopruleError
from stoprule.v1.joining_pb2 import CallGroup, GroupReply
from stoprule.v1.pulls_pb2 import GroupPlace, NextRequest, ReportRequest
from stoprule.wire.codecs.failure_codec import refusal_from_proto
from stoprule.wire.codecs.pulls_codec import FATES, pull_from_proto
from stoprule.wire.codecs.time_codec import microseconds
from stoprule.wire.types.replies import Fate, Pull

T = TypeVar("T")


class Joinable(ABC, Generic[T]):
    __slots__ = ("shape", "subject", "target")
    target: Target
    shape: Hashable
    """What the calls of one group have in common."""
    subject: str | int | None
    """Calls with the same unit or pull must keep their order."""

    @abstractmethod
    def alone(self, first_attempt: GroupPlace | None = None) -> Call[T]: ...

    @classmethod
    @abstractmethod
    def add_group(cls, calls: Sequence[Self], add: Callable[..., CallGroup]) -> CallGroup: ...

    @abstractmethod
    def _columns(self, reply: GroupReply) -> list[Any]: ...

    def outcomes(self, reply: GroupReply, count: int) -> list[T | StopruleError | None]:
        """For each call of this one's group. It is None for a call that was not done."""
        outcomes = self._columns(reply)
        outcomes += [None] * (count - len(outcomes))
        for other in reply.others:
            pull = pull_from_proto(other.next, self.target.result_in) if other.HasField("next") else None
            for place in other.places:
                outcomes[place] = pull or refusal_from_proto(other.refusal)
        return outcomes


class Next(Joinable[Pull]):
    __slots__ = ("covariate", "segments", "unit")

    def __init__(self, target: Target, unit: str | None, covariate: float | None, segments: dict[str, str] | None):
        self.target, self.unit, self.subject, self.covariate, self.segments = target, unit, unit, covariate, segments
        self.shape = target.name, target.uid, unit is None, covariate is None, frozenset(segments or ())

    def alone(self, first_attempt: GroupPlace | None = None) -> Call[Pull]:
        request = NextRequest(
            **write_fields(self.target),
            unit=self.unit,
            covariate=self.covariate,
            segments=self.segments,
            has_result=bool(self.target.heard),
            first_attempt=first_attempt,
        )
        return Call("Next", request, lambda reply: pull_from_proto(reply, self.target.result_in))

    @classmethod
    def add_group(cls, calls: Sequence[Any], add: Callable[..., CallGroup]) -> CallGroup:
        first, has_result = calls[0], all(call.target.heard for call in calls)  # Each may read the receipt by itself.
        group = add(**write_fields(first.target), next_count=len(calls), has_result=has_result)
        if first.unit is not None:
            group.units.extend([call.unit for call in calls])
        if first.covariate is not None:
            group.covariates.extend([call.covariate for call in calls])
        for name in first.segments or ():
            group.segments[name].values.extend([call.segments[name] for call in calls])
        return group

    def _columns(self, reply: GroupReply) -> list[Any]:
        result = self.target.result_in(reply.standing_result) if reply.HasField("standing_result") else None
        pulls = zip(reply.arms[:], reply.pull_ids[:], reply.is_new[:], strict=True)
        return [Pull(arm, pull_id, is_new, None, result) if pull_id else None for arm, pull_id, is_new in pulls]


class Report(Joinable[Fate]):
    __slots__ = ("metric", "pull_id", "reward", "time", "unit")

    def __init__(
        self, target: Target, metric: str | None, unit: str | None, pull_id: int, reward: float, time: datetime | None
    ) -> None:
        self.target, self.metric, self.unit, self.pull_id = target, metric, unit, pull_id
        self.reward, self.time, self.subject = reward, time, unit or pull_id
        self.shape = target.name, target.uid, unit is None, not pull_id, time is None, metric

    def alone(self, first_attempt: GroupPlace | None = None) -> Call[Fate]:
        request = ReportRequest(
            **write_fields(self.target),
            metric=self.metric,
            unit=self.unit,
            pull_id=self.pull_id,
            reward=self.reward,
            first_attempt=first_attempt,
        )
        if self.time is not None:
            request.event_time.FromDatetime(self.time)
        return Call("Report", request, fate_in)

    @classmethod
    def add_group(cls, calls: Sequence[Any], add: Callable[..., CallGroup]) -> CallGroup:
        first = calls[0]
        group = add(**write_fields(first.target), metric=first.metric, rewards=[call.reward for call in calls])
        if first.unit is not None:
            group.units.extend([call.unit for call in calls])
        if first.pull_id:
            group.pull_ids.extend([call.pull_id for call in calls])
        if first.time is not None:
            group.event_time_micros.extend([microseconds(call.time) for call in calls])
        return group

    def _columns(self, reply: GroupReply) -> list[Any]:
        fates = reply.fates[:]
        return list(map({fate: FATES.from_proto(fate) for fate in set(fates) if fate}.get, fates))
