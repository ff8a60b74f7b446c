"""The planner's proposals and forecasts to messages and back. Means go as lists, to keep the order of the arms."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.planner.forecast import Forecast
from stoprule.policies.planner.proposal import Lift, Proposal
from stoprule.policies.simulation.distributions import Spread
from stoprule.v1 import planner_pb2
from stoprule.wire.codecs.converter import Converter

_PROPOSALS = Converter(Proposal, planner_pb2.PlanRequest, by_hand=("means", "lift", "metric_means"))
_LIFTS = Converter(Lift, planner_pb2.GuessedLift, name="means")
_FORECASTS = Converter(Forecast, planner_pb2.PlanResponse, by_hand=("means",))


def proposal_to_proto(proposal: Proposal) -> planner_pb2.PlanRequest:
    further = {name: {"means": _listed(means)} for name, means in proposal.metric_means.items()}
    if isinstance(proposal.means, Lift):
        return _PROPOSALS.to_proto(proposal, lift=_LIFTS.to_proto(proposal.means), metric_means=further)
    return _PROPOSALS.to_proto(proposal, means=_listed(proposal.means), metric_means=further)


def proposal_from_proto(message: planner_pb2.PlanRequest) -> Proposal:
    """Raises InvalidArgumentError, naming the field at fault. What is left unset takes its default."""
    if bool(message.means) == message.HasField("lift"):
        raise InvalidArgumentError("means", "give either means or lift")
    means = _guesses(message) if message.means else _LIFTS.from_proto(message.lift)
    further = {name: _guesses(own) for name, own in message.metric_means.items()}
    return _PROPOSALS.from_proto(message, means=means, metric_means=further)


def forecast_to_proto(forecast: Forecast) -> planner_pb2.PlanResponse:
    return _FORECASTS.to_proto(forecast, means=_listed(forecast.means))


def forecast_from_proto(message: planner_pb2.PlanResponse) -> Forecast:
    return _FORECASTS.from_proto(message, means={guess.arm: guess.mean for guess in message.means})


def _listed(means: Mapping[str, float | Spread]) -> list[dict[str, Any]]:
    return [
        {"arm": arm} | (asdict(guess) if isinstance(guess, Spread) else {"mean": float(guess)})
        for arm, guess in means.items()
    ]


def _guesses(message: planner_pb2.PlanRequest | planner_pb2.GuessedMeans) -> dict[str, float | Spread]:
    guesses: dict[str, float | Spread] = {}
    for guess in message.means:
        if not guess.HasField("mean"):
            raise InvalidArgumentError("means.mean", "is required")
        if guess.arm in guesses:
            raise InvalidArgumentError("means", f"{guess.arm!r} is a duplicate; each arm needs its own name")
        guesses[guess.arm] = Spread(guess.mean, guess.deviation) if guess.HasField("deviation") else guess.mean
    return guesses
