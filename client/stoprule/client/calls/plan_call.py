"""The planner's call, described without I/O like those in `calls`."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from stoprule.client.calls.call import Call
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.metrics import Metric
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.planner.forecast import Forecast
from stoprule.policies.planner.proposal import Lift, Proposal
from stoprule.policies.simulation.distributions import Spread
from stoprule.policies.simulation.segment_worlds import SegmentGuess
from stoprule.wire.codecs.plan_codec import forecast_from_proto, proposal_to_proto


def plan(
    _client: object,
    means: Mapping[str, float | Spread] | Lift,
    *,
    goal: Goal,
    reward: RewardModel,
    delta: float = Proposal.delta,
    policies: Sequence[str] = Proposal.policies,
    daily_traffic: float | None = None,
    max_pulls: int | None = None,
    runs: int = Proposal.runs,
    seed: int = Proposal.seed,
    period: timedelta | None = None,
    steady: bool = False,
    metrics: Mapping[str, Metric] | None = None,
    guardrail: Goal | None = None,
    metric_means: Mapping[str, Mapping[str, float | Spread]] | None = None,
    correlation: float = 0,
    segments: Mapping[str, Sequence[str]] | None = None,
    segment_guesses: Sequence[SegmentGuess] = (),
) -> Call[Forecast]:
    """Say what an experiment will cost: `stoprule.policies.plan`, with the server's policies and within its limits."""
    arguments = {name: value for name, value in locals().items() if name != "_client"}
    arguments.update(metrics=metrics or {}, metric_means=metric_means or {}, segments=segments or {})
    proposal = Proposal(**arguments)
    try:
        return Call("Plan", proposal_to_proto(proposal), forecast_from_proto)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError("request", f"a value has the wrong type: {error}") from None
