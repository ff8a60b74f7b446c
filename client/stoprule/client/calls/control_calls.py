"""The calls that steer a running experiment, described as in `calls`. Each gives the status that follows."""

from collections.abc import Mapping
from typing import Any

from stoprule.client.calls import arguments
from stoprule.client.calls.call import Call, Target, status_in, write_fields
from stoprule.policies.core.errors import check_text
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
    traffic: float | None = None,
    overrides: Mapping[Any, str] | None = None,
) -> Call[Status]:
    """Change what is given, and leave the rest.

    `weights` is the split of the policy "fixed": every arm needs one, on any scale. `floors` and `caps` replace all
    earlier ones. While `hold_expiry` is on no pull expires, so that a backlog of rewards can drain.

    `traffic` is the share of the units that enter; those that are enrolled stay. `overrides` replace all earlier ones.
    """
    request = steering_pb2.UpdateExperimentRequest(
        **write_fields(experiment),
        weights=None if weights is None else arguments.weights(weights),
        floors=None if floors is None else steering_pb2.ArmShares(shares=arguments.numbers("floors", floors)),
        caps=None if caps is None else steering_pb2.ArmShares(shares=arguments.numbers("caps", caps)),
        hold_expiry=None if hold_expiry is None else arguments.switch("hold_expiry", hold_expiry),
        traffic=None if traffic is None else arguments.number("traffic", traffic),
        overrides=None if overrides is None else steering_pb2.Overrides(arms=arguments.overrides(overrides)),
    )
    return Call("UpdateExperiment", request, status_in)


def pause(experiment: Target) -> Call[Status]:
    """Issue no new pulls. Enrolled units keep their arms, rewards count and windows run on."""
    return Call("PauseExperiment", steering_pb2.PauseExperimentRequest(**write_fields(experiment)), status_in)


def resume(experiment: Target) -> Call[Status]:
    """Issue pulls again."""
    return Call("ResumeExperiment", steering_pb2.ResumeExperimentRequest(**write_fields(experiment)), status_in)


def cancel(experiment: Target) -> Call[Status]:
    """End the experiment with no answer. After its result, end the measuring that still goes on."""
    return Call("CancelExperiment", steering_pb2.CancelExperimentRequest(**write_fields(experiment)), status_in)


def retire(experiment: Target, arm: str, *, now: bool = False) -> Call[Status]:
    """Stop an arm's traffic for good. The claim still covers it: if it stays in the way, the result is inconclusive.

    Its units leave it once their pulls are resolved. With `now` they leave at once, and it cannot be the answer.
    """
    check_text("arm", arm, longest=MAX_NAME)
    request = steering_pb2.RetireArmRequest(**write_fields(experiment), arm=arm, now=arguments.switch("now", now))
    return Call("RetireArm", request, status_in)


def add_arm(experiment: Target, name: str) -> Call[Status]:
    """Bring in a further candidate, within `max_arms`. Under "fixed" it gets the average weight."""
    check_text("arm", name, longest=MAX_NAME)
    return Call("AddArm", steering_pb2.AddArmRequest(**write_fields(experiment), arm=name), status_in)


def rollout(experiment: Target, arm: str, holdout: float = 0, *, force: bool = False) -> Call[Status]:
    """After the result, serve `arm` to everyone but the share `holdout` of new units, who get the control.

    `status().rollout` then measures the lift afresh, free of the winner's bias. If only the size of a running holdout
    changes, its units keep their arms. After any other rollout, the measurement is in `status().earlier_rollouts`.

    An arm that has failed a guardrail raises FailedPreconditionError, unless you `force` it.
    """
    check_text("arm", arm, longest=MAX_NAME)
    share, force = arguments.number("holdout", holdout), arguments.switch("force", force)
    request = steering_pb2.RollOutArmRequest(**write_fields(experiment), arm=arm, holdout=share, force=force)
    return Call("RollOutArm", request, status_in)
