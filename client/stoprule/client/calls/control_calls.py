"""The calls that steer a running experiment, described as in `calls`. Each gives the status that follows."""

from collections.abc import Mapping

from stoprule.client.calls import arguments
from stoprule.client.calls.call import Call, Target, status_in, write_fields
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.v1 import steering_pb2
from stoprule.wire.types.status import Status


def update(
    experiment: Target,
    *,
    weights: Mapping[str, float] | None = None,
    floors: Mapping[str, float] | None = None,
    caps: Mapping[str, float] | None = None,
    hold_expiry: bool | None = None,
) -> Call[Status]:
    """Change what is given, and leave the rest.

    `weights` is the split of the policy "fixed": every arm needs one, on any scale. `floors` and `caps` replace all
    earlier ones. While `hold_expiry` is on no pull expires, so that a backlog of rewards can drain.
    """
    if hold_expiry not in (None, True, False):
        raise InvalidArgumentError("hold_expiry", f"must be True or False, not {hold_expiry!r}")
    request = steering_pb2.UpdateExperimentRequest(
        **write_fields(experiment),
        weights=None if weights is None else arguments.weights(weights),
        floors=None if floors is None else steering_pb2.ArmShares(shares=arguments.numbers("floors", floors)),
        caps=None if caps is None else steering_pb2.ArmShares(shares=arguments.numbers("caps", caps)),
        hold_expiry=None if hold_expiry is None else bool(hold_expiry),
    )
    return Call("UpdateExperiment", request, status_in)


def pause(experiment: Target) -> Call[Status]:
    """Issue no new pulls. Enrolled units keep their arms, rewards count and windows run on."""
    return Call("PauseExperiment", steering_pb2.PauseExperimentRequest(**write_fields(experiment)), status_in)


def resume(experiment: Target) -> Call[Status]:
    """Issue pulls again."""
    return Call("ResumeExperiment", steering_pb2.ResumeExperimentRequest(**write_fields(experiment)), status_in)


def cancel(experiment: Target) -> Call[Status]:
    """End the experiment with no answer."""
    return Call("CancelExperiment", steering_pb2.CancelExperimentRequest(**write_fields(experiment)), status_in)


def retire(experiment: Target, arm: str) -> Call[Status]:
    """Stop an arm's traffic for good. The claim still covers it: if it stays in the way, the result is inconclusive."""
    check_text("arm", arm, longest=MAX_NAME)
    return Call("RetireArm", steering_pb2.RetireArmRequest(**write_fields(experiment), arm=arm), status_in)
