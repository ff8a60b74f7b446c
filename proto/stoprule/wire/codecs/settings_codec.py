"""Settings to messages and back."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from datetime import datetime
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import OnMismatch
from stoprule.policies.design.goals import AboveThreshold, BeatsControl, BestArm, NoWorseThan
from stoprule.policies.design.metrics import Combine, Metric
from stoprule.policies.design.rewards import Binary, Bounded, Continuous, Ratio, SubGaussian
from stoprule.v1 import settings_pb2
from stoprule.wire.codecs.enum_codec import EnumCodec
from stoprule.wire.codecs.time_codec import duration_from_proto, timestamp_from_proto
from stoprule.wire.types.settings import AfterResult, Settings

# Each class has the same fields as the message that its key names.
GOALS = {
    "above_threshold": AboveThreshold,
    "beats_control": BeatsControl,
    "no_worse_than": NoWorseThan,
    "best_arm": BestArm,
}
REWARDS = {"binary": Binary, "bounded": Bounded, "sub_gaussian": SubGaussian, "continuous": Continuous, "ratio": Ratio}
_PLAIN = ("arms", "delta", "policy", "seed", "max_pulls", "max_backlog", "max_arms")
_MAPS = ("weights", "labels", "floors", "caps", "options")
_SPANS = ("window", "grace", "min_duration", "lease", "period")
_COMBINES = EnumCodec(Combine, settings_pb2.Combine, "combine")
_ON_MISMATCH = EnumCodec(OnMismatch, settings_pb2.OnMismatch, "on_mismatch")
_AFTER_RESULT = EnumCodec(AfterResult, settings_pb2.AfterResult, "after_result")
_MISSING_RULES: dict[str, Any] = {
    "worst": settings_pb2.MISSING_RULE_WORST,
    "discard": settings_pb2.MISSING_RULE_DISCARD,
}


def settings_to_proto(settings: Settings) -> settings_pb2.Settings:
    message = settings_pb2.Settings(
        goal=settings_pb2.Goal(**kind_to_proto(settings.goal, GOALS)),
        metrics={name: metric_to_proto(metric) for name, metric in settings.metrics.items()},
        **_track_to_proto(settings),
        **{name: getattr(settings, name) for name in (*_PLAIN, *_MAPS)},
    )
    if settings.traffic != 1:
        message.traffic = settings.traffic
    if settings.on_mismatch:
        message.on_mismatch = _ON_MISMATCH.to_proto(settings.on_mismatch)
    for name in _SPANS:
        if span := getattr(settings, name):
            getattr(message, name).FromTimedelta(span)
    if settings.after_result != AfterResult.SWITCH:
        message.after_result = _AFTER_RESULT.to_proto(settings.after_result)
    if isinstance(settings.deadline, datetime):
        message.deadline_time.FromDatetime(settings.deadline)
    elif settings.deadline:
        message.deadline_after.FromTimedelta(settings.deadline)
    return message


def metric_to_proto(metric: Metric) -> settings_pb2.Metric:
    return settings_pb2.Metric(**_track_to_proto(metric))


def _track_to_proto(track: Settings | Metric) -> dict[str, Any]:
    """The fields that the main reward and a further metric share."""
    given: dict[str, Any] = {
        "reward": kind_to_proto(track.reward, REWARDS),
        "guardrail": kind_to_proto(track.guardrail, GOALS) if track.guardrail else None,
        "combine": _COMBINES.to_proto(track.combine),
    }
    if isinstance(missing := track.missing, str):
        return given | {"missing_rule": _MISSING_RULES[missing]}
    return given if missing is None else given | {"missing_value": float(missing)}


def settings_from_proto(message: settings_pb2.Settings) -> Settings:
    """Raises InvalidArgumentError, naming the field at fault. What is left unset takes its default."""
    parts = {"goal": kind_from_proto(message.goal, GOALS, "goal"), **_kinds_from_proto(message)}
    parts |= {"arms": tuple(message.arms), "metrics": metrics_from_proto(message.metrics)}
    return Settings(**_given(message) | parts)


def metrics_from_proto(messages: Mapping[str, settings_pb2.Metric]) -> dict[str, Metric]:
    """In the order of their names, as a map has none and stored state relies on one."""
    metrics = {}
    for name, message in sorted(messages.items()):
        try:
            metrics[name] = Metric(**_given(message) | _kinds_from_proto(message))
        except InvalidArgumentError as error:
            field = error.field.replace("goal", "guardrail")
            raise InvalidArgumentError(f"metrics[{name!r:.100}].{field}", error.problem) from None
    return metrics


def _kinds_from_proto(message: settings_pb2.Settings | settings_pb2.Metric) -> dict[str, Any]:
    guardrail = kind_from_proto(message.guardrail, GOALS, "guardrail") if message.HasField("guardrail") else None
    return {"reward": kind_from_proto(message.reward, REWARDS, "reward"), "guardrail": guardrail}


def _given(message: settings_pb2.Settings | settings_pb2.Metric) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for field, value in message.ListFields():
        match name := field.name:
            case "combine":
                given[name] = _COMBINES.from_proto(value)
            case "on_mismatch":
                given[name] = _ON_MISMATCH.from_proto(value)
            case "after_result":
                given[name] = _AFTER_RESULT.from_proto(value)
            case "missing_value":
                given["missing"] = value
            case "missing_rule":
                rules = {number: rule for rule, number in _MISSING_RULES.items()}
                given["missing"] = rules.get(value, f"rule {value}")
            case "deadline_time":
                given["deadline"] = timestamp_from_proto(value, name)
            case "deadline_after":
                given["deadline"] = duration_from_proto(value, name)
            case _ if name in _SPANS:
                given[name] = duration_from_proto(value, name)
            case _:
                given.setdefault(name, dict(value) if name in _MAPS else value)
    return given


def kind_to_proto(value: Any, kinds: dict[str, Any]) -> dict[str, Any]:
    return {name: asdict(value) for name, kind in kinds.items() if isinstance(value, kind)}


def kind_from_proto(message: Message, kinds: dict[str, Any], field: str) -> Any:
    name = message.WhichOneof("kind")
    if name is None and len(UnknownFieldSet(message)):
        raise InvalidArgumentError(field, "is of a kind that this release does not know; upgrade stoprule")
    if name is None:
        raise InvalidArgumentError(field, f"is required: set one of {', '.join(kinds)}")
    chosen = getattr(message, name)
    for part in chosen.DESCRIPTOR.fields:
        if part.has_presence and not chosen.HasField(part.name):
            raise InvalidArgumentError(f"{field}.{part.name}", "is required")
    return kinds[name](**{part.name: getattr(chosen, part.name) for part in fields(kinds[name])})
