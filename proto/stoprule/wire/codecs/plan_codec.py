"""The planner's proposals and forecasts to messages and back."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any, TypeVar

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.planner.forecast import Cost, Forecast, GapGroup, InformationBound, Measure
from stoprule.policies.planner.proposal import Lift, Proposal
from stoprule.policies.simulation.distributions import Spread
from stoprule.v1 import planner_pb2
from stoprule.wire.codecs.settings_codec import (
    GOALS,
    REWARDS,
    kind_from_proto,
    kind_to_proto,
    metric_to_proto,
    metrics_from_proto,
)
from stoprule.wire.codecs.time_codec import duration_from_proto

T = TypeVar("T")


def proposal_to_proto(proposal: Proposal) -> planner_pb2.PlanRequest:
    given = {field.name: getattr(proposal, field.name) for field in fields(proposal)}
    given |= {"goal": kind_to_proto(proposal.goal, GOALS), "reward": kind_to_proto(proposal.reward, REWARDS)}
    if isinstance(proposal.means, Lift):
        given |= {"means": None, "lift": asdict(proposal.means)}
    else:
        given["means"] = _listed(proposal.means)
    given["metrics"] = {name: metric_to_proto(metric) for name, metric in proposal.metrics.items()}
    given["guardrail"] = proposal.guardrail and kind_to_proto(proposal.guardrail, GOALS)
    given["metric_means"] = {name: {"means": _listed(means)} for name, means in proposal.metric_means.items()}
    return planner_pb2.PlanRequest(**given)


def proposal_from_proto(message: planner_pb2.PlanRequest) -> Proposal:
    """Raises InvalidArgumentError, naming the field at fault. What is left unset takes its default."""
    if bool(message.means) == message.HasField("lift"):
        raise InvalidArgumentError("means", "give either means or lift")
    given = _given(message)
    given["means"] = _guesses(message) if message.means else Lift(**_given(given.pop("lift"), "baseline", "lift"))
    given["goal"] = kind_from_proto(message.goal, GOALS, "goal")
    given["reward"] = kind_from_proto(message.reward, REWARDS, "reward")
    given["policies"] = tuple(message.policies)
    if "period" in given:
        given["period"] = duration_from_proto(message.period, "period")
    if "guardrail" in given:
        given["guardrail"] = kind_from_proto(message.guardrail, GOALS, "guardrail")
    given["metrics"] = metrics_from_proto(message.metrics)
    given["metric_means"] = {name: _guesses(means) for name, means in message.metric_means.items()}
    return Proposal(**given)


def forecast_to_proto(forecast: Forecast) -> planner_pb2.PlanResponse:
    means: Any = [{"arm": arm, "mean": mean} for arm, mean in forecast.means.items()]
    return planner_pb2.PlanResponse(**asdict(forecast) | {"means": means})


def forecast_from_proto(message: planner_pb2.PlanResponse) -> Forecast:
    return Forecast(
        question=message.question,
        means={guess.arm: guess.mean for guess in message.means},
        bound=_record(InformationBound, message.bound, shares=dict(message.bound.shares)),
        measures=tuple(_record(Measure, measure) for measure in message.measures),
        gap_groups=tuple(_record(GapGroup, group, arms=tuple(group.arms)) for group in message.gap_groups),
        costs=tuple(_record(Cost, cost) for cost in message.costs),
        notes=tuple(message.notes),
        slowest_metric=message.slowest_metric if message.HasField("slowest_metric") else None,
    )


def _listed(means: Mapping[str, float | Spread]) -> list[dict[str, Any]]:
    return [
        {"arm": arm} | (asdict(guess) if isinstance(guess, Spread) else {"mean": float(guess)})
        for arm, guess in means.items()
    ]


def _guesses(message: planner_pb2.PlanRequest | planner_pb2.GuessedMeans) -> dict[str, float | Spread]:
    guesses: dict[str, float | Spread] = {}
    for guess in message.means:
        _given(guess, "mean")
        if guess.arm in guesses:
            raise InvalidArgumentError("means", f"{guess.arm!r} is a duplicate; each arm needs its own name")
        guesses[guess.arm] = Spread(guess.mean, guess.deviation) if guess.HasField("deviation") else guess.mean
    return guesses


def _given(message: Any, *required: str) -> dict[str, Any]:
    """The fields that are set. The required ones are parts of the means."""
    for name in required:
        if not message.HasField(name):
            raise InvalidArgumentError(f"means.{name}", "is required")
    return {field.name: value for field, value in message.ListFields()}


def _record(kind: type[T], message: Any, **converted: Any) -> T:
    """A dataclass with the same fields as the message. One that is optional and unset is None."""
    values = {
        field.name: None if field.has_presence and not message.HasField(field.name) else getattr(message, field.name)
        for field in message.DESCRIPTOR.fields
    }
    return kind(**values | converted)
