"""The calls that create, find, export and remove experiments."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from stoprule.client.calls import arguments
from stoprule.client.calls.call import Call, Target, request_id, status_in
from stoprule.client.calls.pull_calls import Unit
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.design.design import MAX_NAME, OnMismatch
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.metrics import Combine, Metric, Missing
from stoprule.policies.design.rewards import RewardModel
from stoprule.v1 import record_pb2, service_pb2, units_pb2
from stoprule.wire.codecs.settings_codec import settings_to_proto
from stoprule.wire.codecs.status_codec import STATES, status_from_proto
from stoprule.wire.types.settings import DEFAULT_BACKLOG, AfterResult, Settings, check_labels, check_name
from stoprule.wire.types.status import State, Status


def create(
    _client: object,
    name: str,
    arms: Iterable[str],
    goal: Goal,
    reward: RewardModel,
    *,
    delta: float = Settings.delta,
    policy: str = Settings.policy,
    seed: int | None = None,
    max_pulls: int | None = None,
    weights: Mapping[str, float] | None = None,
    labels: Mapping[str, str] | None = None,
    max_backlog: int = DEFAULT_BACKLOG,
    window: timedelta | None = None,
    missing: Missing | None = None,
    grace: timedelta = Settings.grace,
    combine: Combine | str = Settings.combine,
    floors: Mapping[str, float] | None = None,
    caps: Mapping[str, float] | None = None,
    min_duration: timedelta = Settings.min_duration,
    deadline: datetime | timedelta | None = None,
    lease: timedelta | None = None,
    options: Mapping[str, float] | None = None,
    period: timedelta | None = None,
    on_mismatch: OnMismatch | str | None = None,
    metrics: Mapping[str, Metric] | None = None,
    guardrail: Goal | None = None,
    after_result: AfterResult | str = Settings.after_result,
    max_arms: int | None = None,
    traffic: float = Settings.traffic,
    overrides: Mapping[Any, str] | None = None,
    exist_ok: bool = False,
) -> Call[Status]:
    """Create an experiment, or attach to a running one of this name with the same settings.

    Its answer is wrong with probability at most `delta`. `max_pulls` is the budget, and `weights` is the split of the
    policy "fixed". `floors` and `caps` bound arms' shares, and `options` are the policy's own.

    A pull with no reward after `window` and `grace` counts as `missing`: a number, "worst" or "discard". Its several
    rewards `combine` by "first", "sum" or "max". With no window nothing expires, and callers are told to wait once
    `max_backlog` pulls queue behind an unresolved one. No answer comes before `min_duration`, and no pull after
    `deadline`. With a `lease`, units are assigned locally.

    With a `period`, such as a week, an answer comes only at the end of whole periods and is about their average.
    If the arms' counts do not fit their weights, an answer becomes inconclusive, unless `on_mismatch` is "warn".

    `metrics` are further rewards of the same pulls. An answer must pass the guardrail of each that has one, and the
    `guardrail` on the main reward. With `after_result="keep"` the split goes on after the result, and so do the
    estimates. `max_arms` leaves room for `add_arm`.

    Only the share `traffic` of the units enters. `overrides` gives some units an arm, and they are not counted.

    With `exist_ok` it also attaches to one that has finished. Any other reuse of a name raises AlreadyExistsError.
    Attaching undoes no `update`, and leaves the overrides alone. The server's warnings come as ExperimentWarning.
    """
    check_name(name)
    settings = Settings(
        arms=arguments.arm_names(arms),
        goal=goal,
        reward=reward,
        delta=arguments.number("delta", delta),
        policy=policy,
        seed=seed,
        max_pulls=max_pulls,
        weights=None if weights is None else arguments.weights(weights),
        labels={} if labels is None else labels,
        max_backlog=max_backlog,
        window=window,
        missing=missing,
        grace=grace,
        combine=combine,
        floors={} if floors is None else arguments.numbers("floors", floors),
        caps={} if caps is None else arguments.numbers("caps", caps),
        min_duration=min_duration,
        deadline=deadline,
        lease=lease,
        period=period,
        on_mismatch=on_mismatch,
        metrics={} if metrics is None else metrics,
        guardrail=guardrail,
        after_result=after_result,
        max_arms=max_arms,
        traffic=arguments.number("traffic", traffic),
        options={} if options is None else arguments.numbers("options", options),
    )
    try:
        message = settings_to_proto(settings)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError("settings", f"a value has the wrong type: {error}") from None
    request = service_pb2.CreateExperimentRequest(
        name=name,
        settings=message,
        request_id=request_id(),
        exist_ok=arguments.switch("exist_ok", exist_ok),
        overrides=None if overrides is None else arguments.overrides(overrides),
    )
    return Call("CreateExperiment", request, status_in)


def page(
    state: State | str | None, labels: Mapping[str, str] | None, token: str, size: int = 0
) -> Call[tuple[list[Status], str]]:
    """A page of experiments, and the token of the next."""
    request = service_pb2.ListExperimentsRequest(page_token=token, page_size=size)
    if state is not None:
        check_text("state", state, longest=MAX_NAME)
        request.state = STATES.to_proto(state)
    if labels is not None:
        check_labels(labels)
        request.labels.update(labels)
    return Call(
        "ListExperiments",
        request,
        lambda reply: (list(map(status_from_proto, reply.experiments)), reply.next_page_token),
    )


def status(experiment: Target) -> Call[Status]:
    """Where the experiment stands now."""
    return Call("GetExperiment", service_pb2.GetExperimentRequest(name=experiment.name, uid=experiment.uid), status_in)


def prune(experiment: Target) -> Call[None]:
    """Remove a finished experiment's pulls and units, to save space. Its result, status and export stay."""
    request = service_pb2.PruneExperimentRequest(name=experiment.name, uid=experiment.uid)
    return Call("PruneExperiment", request, lambda _: None)


def delete(experiment: Target) -> Call[None]:
    """Remove the experiment and all its data, which frees its name."""
    request = service_pb2.DeleteExperimentRequest(name=experiment.name, uid=experiment.uid)
    return Call("DeleteExperiment", request, lambda _: None, removes=True)


def forget(_client: object, unit: Unit) -> Call[list[str]]:
    """Erase a unit's id, and its aliases, from every experiment that the token covers. Gives those that held it.

    Its pulls stay, without a name, so certificates still verify. Sticky stores keep the id. A unit that returns is new.
    """
    return Call("ForgetUnit", units_pb2.ForgetUnitRequest(unit=arguments.unit(unit)), lambda reply: list(reply.names))


def export_page(experiment: Target, token: str) -> Call[record_pb2.ExportExperimentResponse]:
    request = record_pb2.ExportExperimentRequest(name=experiment.name, uid=experiment.uid, page_token=token)
    return Call("ExportExperiment", request, lambda reply: reply)
