"""Statuses and announcements to messages and back."""

from typing import Any

from stoprule.v1 import experiment_pb2, service_pb2
from stoprule.wire.codecs.enum_codec import EnumCodec
from stoprule.wire.codecs.pulls_codec import wait_from_proto, wait_to_proto
from stoprule.wire.codecs.result_codec import result_from_reply, result_to_proto, warning_from_reply, warning_to_proto
from stoprule.wire.codecs.settings_codec import settings_from_reply, settings_to_proto
from stoprule.wire.codecs.time_codec import timestamp_from_proto, timestamp_to_proto
from stoprule.wire.types.status import Announcement, ArmStatus, Estimate, State, Status

STATES = EnumCodec(State, experiment_pb2.State, "state")
_COUNTERS = ("pulls", "observations", "pending", "expired", "released", "late", "duplicates")
_PLAIN = ("name", "uid", "sample_ratio_alarm", "hold_expiry", "refused", "clipped", "arm_conflicts", *_COUNTERS)
_OPTIONAL = ("progress", "pulls_left")


def status_to_proto(status: Status) -> experiment_pb2.Experiment:
    return experiment_pb2.Experiment(
        settings=settings_to_proto(status.settings),
        state=STATES.to_proto(status.state),
        create_time=timestamp_to_proto(status.create_time),
        result=result_to_proto(status.result) if status.result else None,
        wait=wait_to_proto(status.wait) if status.wait else None,
        period_end=timestamp_to_proto(status.period_end) if status.period_end else None,
        arms=map(_arm_to_proto, status.arms),
        warning_details=map(warning_to_proto, status.warning_details),
        **{name: getattr(status, name) for name in (*_PLAIN, *_OPTIONAL, "warnings", "weights", "floors", "caps")},
    )


def status_from_proto(message: experiment_pb2.Experiment) -> Status:
    return Status(
        settings=settings_from_reply(message.settings),
        state=STATES.from_reply(message.state),
        create_time=timestamp_from_proto(message.create_time, "create_time"),
        result=result_from_reply(message.result) if message.HasField("result") else None,
        wait=wait_from_proto(message.wait) if message.HasField("wait") else None,
        period_end=timestamp_from_proto(message.period_end, "period_end") if message.HasField("period_end") else None,
        arms=tuple(map(_arm_from_proto, message.arms)),
        warnings=tuple(message.warnings),
        warning_details=tuple(map(warning_from_reply, message.warning_details)),
        weights=dict(message.weights) or None,
        floors=dict(message.floors),
        caps=dict(message.caps),
        **{name: getattr(message, name) for name in _PLAIN},
        **{name: _optional(message, name) for name in _OPTIONAL},
    )


def announcement_to_proto(announcement: Announcement) -> service_pb2.WatchResponse:
    return service_pb2.WatchResponse(
        name=announcement.name,
        uid=announcement.uid,
        result=result_to_proto(announcement.result),
        resume_token=announcement.resume_token,
    )


def announcement_from_proto(message: service_pb2.WatchResponse) -> Announcement:
    return Announcement(message.name, message.uid, result_from_reply(message.result), message.resume_token)


def _arm_to_proto(arm: ArmStatus) -> experiment_pb2.ArmStatus:
    fields: dict[str, Any] = {
        name: vars(part) if isinstance(part, Estimate) else part for name, part in vars(arm).items()
    }
    return experiment_pb2.ArmStatus(**fields)


def _arm_from_proto(message: experiment_pb2.ArmStatus) -> ArmStatus:
    mean, lift = (
        part and Estimate(part.value, _optional(part, "low"), _optional(part, "high"))
        for part in (_optional(message, "mean"), _optional(message, "lift"))
    )
    plain = {name: getattr(message, name) for name in ("arm", "count", "pending", "share", "retired")}
    return ArmStatus(mean=mean, lift=lift, **plain)


def _optional(message: Any, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None
