"""Statuses and announcements to messages and back."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from stoprule.policies.core.readings import Standing
from stoprule.v1 import experiment_pb2, service_pb2
from stoprule.wire.codecs.enum_codec import EnumCodec
from stoprule.wire.codecs.pulls_codec import wait_from_proto, wait_to_proto
from stoprule.wire.codecs.result_codec import result_from_proto, result_to_proto, warning_from_proto, warning_to_proto
from stoprule.wire.codecs.settings_codec import settings_from_proto, settings_to_proto
from stoprule.wire.codecs.time_codec import timestamp_from_proto, timestamp_to_proto
from stoprule.wire.types.status import (
    Announcement,
    ArmStatus,
    Estimate,
    MetricStatus,
    Prognosis,
    Rollout,
    State,
    Status,
)

STATES = EnumCodec(State, experiment_pb2.State, "state")
_STANDINGS = EnumCodec(Standing, experiment_pb2.Standing, "standing")
_COUNTERS = ("pulls", "observations", "pending", "expired", "released", "late", "duplicates")
_PLAIN = (
    "name",
    "uid",
    "sample_ratio_alarm",
    "hold_expiry",
    "refused",
    "clipped",
    "arm_conflicts",
    "unexposed",
    "measuring",
    "overridden",
    "aliases",
    "alias_conflicts",
    *_COUNTERS,
)
_OPTIONAL = ("progress", "pulls_left", "pulls_left_low", "pulls_left_high", "variance_removed")
_FORECAST_TIMES = ("early_time", "likely_time", "late_time")


def status_to_proto(status: Status) -> experiment_pb2.Experiment:
    return experiment_pb2.Experiment(
        settings=settings_to_proto(status.settings),
        state=STATES.to_proto(status.state),
        create_time=timestamp_to_proto(status.create_time),
        result=result_to_proto(status.result) if status.result else None,
        wait=wait_to_proto(status.wait) if status.wait else None,
        period_end=timestamp_to_proto(status.period_end) if status.period_end else None,
        traffic=None if status.traffic == 1 else status.traffic,
        overrides=status.overrides,
        last_activity_time=timestamp_to_proto(status.last_activity_time) if status.last_activity_time else None,
        forecast=_forecast_to_proto(status.forecast) if status.forecast else None,
        min_duration_end=timestamp_to_proto(status.min_duration_end) if status.min_duration_end else None,
        arms=map(_arm_to_proto, status.arms),
        metrics=_metrics_to_proto(status.metrics),
        guardrail=_metric_to_proto(status.guardrail) if status.guardrail else None,
        rollout=_rollout_to_proto(status.rollout) if status.rollout else None,
        warning_details=map(warning_to_proto, status.warning_details),
        **{
            name: getattr(status, name)
            for name in (*_PLAIN, *_OPTIONAL, "warnings", "weights", "floors", "caps", "provisional_age")
        },
    )


def status_from_proto(message: experiment_pb2.Experiment) -> Status:
    return Status(
        settings=settings_from_proto(message.settings),
        state=STATES.from_proto(message.state),
        create_time=timestamp_from_proto(message.create_time, "create_time"),
        result=result_from_proto(message.result) if message.HasField("result") else None,
        wait=wait_from_proto(message.wait) if message.HasField("wait") else None,
        period_end=_time(message, "period_end"),
        last_activity_time=_time(message, "last_activity_time"),
        provisional_age=message.provisional_age.ToTimedelta() if message.HasField("provisional_age") else None,
        forecast=_forecast_from_proto(message.forecast) if message.HasField("forecast") else None,
        arms=tuple(map(_arm_from_proto, message.arms)),
        metrics=_metrics_from_proto(message.metrics),
        guardrail=_metric_from_proto(message.guardrail) if message.HasField("guardrail") else None,
        rollout=_rollout_from_proto(message.rollout) if message.HasField("rollout") else None,
        min_duration_end=timestamp_from_proto(message.min_duration_end, "min_duration_end")
        if message.HasField("min_duration_end")
        else None,
        warnings=tuple(message.warnings),
        warning_details=tuple(map(warning_from_proto, message.warning_details)),
        weights=dict(message.weights) or None,
        floors=dict(message.floors),
        caps=dict(message.caps),
        traffic=message.traffic if message.HasField("traffic") else 1.0,
        overrides=dict(message.overrides),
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
    return Announcement(message.name, message.uid, result_from_proto(message.result), message.resume_token)


def _forecast_to_proto(forecast: Prognosis) -> experiment_pb2.Prognosis:
    times: dict[str, Any] = {
        name: timestamp_to_proto(time) for name in _FORECAST_TIMES if (time := getattr(forecast, name))
    }
    return experiment_pb2.Prognosis(**vars(forecast) | times)


def _forecast_from_proto(message: experiment_pb2.Prognosis) -> Prognosis:
    return Prognosis(
        pulls_per_day=_optional(message, "pulls_per_day"),
        arm_chances=dict(sorted(message.arm_chances.items())),
        none_chance=message.none_chance,
        inconclusive_chance=message.inconclusive_chance,
        **{name: _time(message, name) for name in _FORECAST_TIMES},
    )


def _metric_to_proto(metric: MetricStatus) -> experiment_pb2.MetricStatus:
    return experiment_pb2.MetricStatus(
        observations=metric.observations, arms=map(_arm_to_proto, metric.arms), variance_removed=metric.variance_removed
    )


def _metric_from_proto(message: experiment_pb2.MetricStatus) -> MetricStatus:
    return MetricStatus(
        message.observations, tuple(map(_arm_from_proto, message.arms)), _optional(message, "variance_removed")
    )


def _metrics_to_proto(metrics: Mapping[str, MetricStatus]) -> dict[str, experiment_pb2.MetricStatus]:
    return {name: _metric_to_proto(metric) for name, metric in metrics.items()}


def _metrics_from_proto(messages: Mapping[str, experiment_pb2.MetricStatus]) -> dict[str, MetricStatus]:
    return {name: _metric_from_proto(messages[name]) for name in sorted(messages)}


def _rollout_to_proto(rollout: Rollout) -> experiment_pb2.Rollout:
    return experiment_pb2.Rollout(
        arm=rollout.arm,
        holdout=rollout.holdout,
        start_time=timestamp_to_proto(rollout.start_time),
        arms=map(_arm_to_proto, rollout.arms),
        metrics=_metrics_to_proto(rollout.metrics),
    )


def _rollout_from_proto(message: experiment_pb2.Rollout) -> Rollout:
    return Rollout(
        arm=message.arm,
        holdout=message.holdout,
        start_time=timestamp_from_proto(message.start_time, "start_time"),
        arms=tuple(map(_arm_from_proto, message.arms)),
        metrics=_metrics_from_proto(message.metrics),
    )


def _arm_to_proto(arm: ArmStatus) -> experiment_pb2.ArmStatus:
    fields: dict[str, Any] = {
        name: vars(part) if isinstance(part, Estimate) else part for name, part in vars(arm).items()
    }
    fields["standing"] = arm.standing and _STANDINGS.to_proto(arm.standing)
    return experiment_pb2.ArmStatus(**fields)


def _arm_from_proto(message: experiment_pb2.ArmStatus) -> ArmStatus:
    mean, lift = (
        part and Estimate(part.value, _optional(part, "low"), _optional(part, "high"))
        for part in (_optional(message, "mean"), _optional(message, "lift"))
    )
    plain = {
        name: getattr(message, name) for name in ("arm", "count", "pending", "share", "retired", "provisional_count")
    }
    plain["provisional_mean"] = _optional(message, "provisional_mean")
    plain["standing"] = _STANDINGS.from_proto(message.standing) if message.standing else None
    return ArmStatus(mean=mean, lift=lift, raw_mean=_optional(message, "raw_mean"), **plain)


def _time(message: Any, name: str) -> datetime | None:
    return timestamp_from_proto(getattr(message, name), name) if message.HasField(name) else None


def _optional(message: Any, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None
