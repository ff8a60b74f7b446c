"""The calls that ask for pulls and resolve them, described as in `calls`."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias
from uuid import UUID

from stoprule.client.calls import arguments
from stoprule.client.calls.batch_parts import joined, joined_batch
from stoprule.client.calls.call import Call, Target, fate_in, write_fields
from stoprule.client.calls.joinable import Joinable, Next, Report
from stoprule.policies.core.errors import InvalidArgumentError, check_integer, check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.policies.design.sums import CovariateSums, Sums
from stoprule.v1 import aggregates_pb2, pulls_pb2
from stoprule.wire.codecs.covariate_codec import covariates_to_proto
from stoprule.wire.codecs.pulls_codec import FATES, batch_from_proto
from stoprule.wire.codecs.time_codec import microseconds
from stoprule.wire.types.failures import ConflictError, NotFoundError
from stoprule.wire.types.replies import MAX_BATCH, Batch, Fate, Pull

Unit: TypeAlias = str | int | UUID
ArmSums: TypeAlias = Mapping[str, Sums | tuple[float, ...]]


def next_(
    experiment: Target,
    unit: Unit | None = None,
    *,
    covariate: SupportsFloat | None = None,
    segments: Mapping[str, object] | None = None,
) -> Joinable[Pull]:
    """Ask which arm to pull. The reply comes at once, and has an `id`, a `wait` or a `result`.

    A `unit`, such as a user's id, has one pull: asking again gives the same `id` and `arm`, with `is_new` false.
    A `covariate` is a number that is known already and helps to predict the reward. A unit keeps its first.
    `segments` has its value of each declared attribute, and a unit keeps its first of those too. A missing or
    undeclared value counts as "other".

    Values must match exactly. A whole number or a boolean stands for its spelling in JSON, such as "7" or "true".
    """
    return Next(
        experiment,
        None if unit is None else arguments.unit(unit),
        arguments.covariate(covariate),
        None if segments is None else arguments.segments(segments),
    )


def next_batch(
    experiment: Target,
    n: int | None = None,
    *,
    units: Iterable[Unit] | None = None,
    covariates: Iterable[SupportsFloat | None] | None = None,
    segments: Mapping[str, Iterable[object]] | None = None,
) -> Call[Batch]:
    """Ask for `n` pulls, or for the pull of each of `units`.

    The batch may be short or empty, and then its `wait` or `result` says why. Its `units` are those that have a pull.
    `covariates` has one for each pull or unit, as for `next`, and None where there is none. `segments` has such a
    column for each attribute.
    """
    request = pulls_pb2.NextBatchRequest(**write_fields(experiment), has_result=bool(experiment.heard))
    if units is None:
        check_integer("n", n, at_least=1, at_most=MAX_BATCH)
        request.count = int(n or 0)
    else:
        request.units.extend(arguments.units(units))
        if n is not None or not request.units:
            raise InvalidArgumentError("units", "must not be empty, and cannot be given together with n")
    if covariates is not None:
        given = arguments.covariates(covariates, request.count or len(request.units))
        request.MergeFrom(pulls_pb2.NextBatchRequest(covariates=covariates_to_proto(given)))
    if segments is not None:
        for name, column in arguments.segment_columns(segments, request.count or len(request.units)).items():
            request.segments[name].values.extend(column)
    return Call("NextBatch", request, lambda reply: batch_from_proto(reply, experiment.result_in), join=joined_batch)


def report(
    experiment: Target,
    pull_id: SupportsIndex | None = None,
    reward: SupportsFloat | None = None,
    *,
    unit: Unit | None = None,
    event_time: datetime | None = None,
    metric: str | None = None,
) -> Joinable[Fate]:
    """Give the reward of a pull or of a `unit`. It is durable on return. `event_time` is when it happened.

    With `metric` it is a value of that further metric, and not the main reward.
    The fate is accepted, duplicate, late, held or excluded. Raises ConflictError if the pull has another reward,
    NotFoundError if it was never issued, and InvalidArgumentError if the reward model does not admit the value.
    """
    if pull_id is not None and isinstance(pull_id, str | UUID):
        raise InvalidArgumentError("pull_id", f"must be a pull's id, not {pull_id!r}; give a unit as `unit=`")
    return Report(
        experiment,
        arguments.metric(metric),
        None if unit is None else arguments.unit(unit),
        arguments.pull_id(pull_id) if unit is None or pull_id is not None else 0,
        arguments.number("reward", reward),
        None if event_time is None else arguments.moment("event_time", event_time),
    )


def report_batch(
    experiment: Target,
    ids: Iterable[SupportsIndex] | None = None,
    rewards: Iterable[SupportsFloat] | None = None,
    *,
    units: Iterable[Unit] | None = None,
    event_times: Iterable[datetime | None] | None = None,
    metric: str | None = None,
    metrics: Mapping[str, Iterable[SupportsFloat]] | None = None,
) -> Call[list[Fate]]:
    """Give the rewards of several pulls or `units`, and get the fate of each. One bad value does not affect the rest.

    An item of the wrong type raises InvalidArgumentError, and nothing is sent. `metric` is as for `report`.
    In its place, `metrics` has a value of several further metrics for every pull, and `rewards` may be left out. Each
    value counts on its own, so send only a bad one again. A pull's fate is the gravest among its values.
    A batch of over 1 MB is sent in parts, so if the call fails, its earlier parts may have counted.
    """
    request = pulls_pb2.ReportBatchRequest(**write_fields(experiment), metric=arguments.metric(metric))
    if units is not None:
        request.units.extend(arguments.units(units))
    if units is None or ids is not None:
        request.pull_ids.extend(arguments.pull_ids(ids))
    lengths = {}
    further = {} if metrics is None else arguments.metrics(metrics)
    if rewards is not None or not further:
        request.rewards.extend(arguments.rewards(rewards))
        lengths["rewards"] = len(request.rewards)
    for name, values in further.items():
        request.metrics[name].values.extend(values)
        lengths[f"metrics[{name!r}]"] = len(values)
    count = len(request.units or request.pull_ids)
    for field, given in lengths.items():
        if given != count:
            raise InvalidArgumentError(
                field, f"holds {given:,} items for {count:,} {'pulls' if units is None else 'units'}"
            )
    for time in [] if event_times is None else arguments.sequence("event_times", event_times):
        request.event_time_micros.append(0 if time is None else microseconds(arguments.moment("event_times", time)))
    if event_times is not None and (given := len(request.event_time_micros)) != count:
        raise InvalidArgumentError("event_times", f"holds {given:,} items for {count:,} rewards")
    return Call("ReportBatch", request, lambda reply: FATES.all_from_proto(reply.fates), join=joined)


def report_aggregate(
    experiment: Target,
    cohort: str,
    *,
    weights: Mapping[str, float],
    sums: ArmSums,
    time: datetime | None = None,
    metrics: Mapping[str, ArmSums] | None = None,
    covariates: Mapping[str, CovariateSums | tuple[Any, ...]] | None = None,
    segments: Mapping[str, object] | None = None,
) -> Call[Fate]:
    """Give each arm's count, sum and sum of squares for a closed cohort that was randomised with `weights`.

    The name `cohort` counts once: the same numbers again are a duplicate, and others raise ConflictError.
    With a period, `time` says when the cohort began. Cohorts then come in order, equally long, and with no gap.
    `metrics` has the sums of further metrics over the same units. Each that has a guardrail is required.
    For a Ratio, give a count and the sum of each unit's numerator times its denominator.
    `covariates` has each arm's `CovariateSums` over the same units.
    `segments` has the values that all its units share. Send a cohort for each declared value, all with one `time`.
    """
    check_text("cohort", cohort, longest=MAX_NAME)
    request = aggregates_pb2.ReportAggregateRequest(
        name=experiment.name, uid=experiment.uid, cohort=cohort, weights=arguments.weights(weights)
    )
    if segments is not None:
        request.segments.update(arguments.segments(segments))
    if time is not None:
        request.time.FromDatetime(arguments.moment("time", time))
    _fill(request.sums, "sums", sums)
    if not isinstance(metrics, Mapping | None):
        raise InvalidArgumentError("metrics", "must map each metric's name to its sums")
    for name, own in (metrics or {}).items():
        check_text("metrics", name, longest=MAX_NAME)
        _fill(request.metrics[name].sums, f"metrics[{name!r}]", own)
    if covariates is not None:
        _fill_covariates(request.covariates, covariates)
    return Call("ReportAggregate", request, fate_in)


def alias(experiment: Target, unit: Unit, other: Unit) -> Call[Fate]:
    """Say that two ids are one unit, as after a login. Either then gets its arm, and either may be rewarded.

    The fate is conflict if each had a pull. They are joined even so, and the earlier pull takes all later rewards.
    """
    request = pulls_pb2.AliasUnitsRequest(
        **write_fields(experiment), units=[arguments.unit(unit)], others=[arguments.unit(other, "other")]
    )
    return Call("AliasUnits", request, lambda reply: FATES.from_proto(reply.fates[0]))


def release(experiment: Target, pull_id: SupportsIndex | None) -> Call[Fate]:
    """Leave out a pull that was never served. That must be independent of its arm, and the certificate says so."""
    return _resolve(experiment, pull_id, pulls_pb2.RESOLUTION_RELEASE)


def expire(experiment: Target, pull_id: SupportsIndex | None) -> Call[Fate]:
    """Close a pull's window now. With no window it counts as the worst value, which needs bounded rewards."""
    return _resolve(experiment, pull_id, pulls_pb2.RESOLUTION_EXPIRE)


def _resolve(experiment: Target, pull_id: object, resolution: Any) -> Call[Fate]:
    def decode(reply: pulls_pb2.ResolvePullsResponse) -> Fate:
        fate = FATES.from_proto(reply.fates[0])
        if fate is Fate.UNKNOWN:
            raise NotFoundError(f"pull_id: experiment {experiment.name!r} never issued pull {pull_id}")
        if fate is Fate.CONFLICT:
            raise ConflictError(f"pull_id: pull {pull_id} has a reward, or was resolved in another way")
        return fate

    ids = [arguments.pull_id(pull_id)]
    request = pulls_pb2.ResolvePullsRequest(**write_fields(experiment), pull_ids=ids, resolution=resolution)
    return Call("ResolvePulls", request, decode)


def _fill(messages: Any, name: str, sums: ArmSums) -> None:
    if not isinstance(sums, Mapping):
        raise InvalidArgumentError(name, "must map each arm's name to its count, sum and sum of squares")
    for arm, given in sums.items():
        check_text(name, arm, longest=MAX_NAME)
        field = f"{name}[{arm!r}]"
        items = enumerate(arguments.sequence(field, given))
        numbers = [arguments.number(field, value) for place, value in items if value is not None or place != 2]
        if len(numbers) not in (2, 3) or not numbers[0].is_integer() or not 0 <= numbers[0] < 2**53:
            raise InvalidArgumentError(field, f"must be a count, a sum and a sum of squares, not {given!r}")
        messages[arm].CopyFrom(aggregates_pb2.Sums(**Sums(int(numbers[0]), *numbers[1:])._asdict()))


def _fill_covariates(messages: Any, covariates: object) -> None:
    if not isinstance(covariates, Mapping):
        raise InvalidArgumentError("covariates", "must map each arm's name to its CovariateSums")
    for arm, given in covariates.items():
        check_text("covariates", arm, longest=MAX_NAME)
        field = f"covariates[{arm!r}]"
        if len(items := arguments.sequence(field, given)) not in (5, 6):
            raise InvalidArgumentError(
                field, "must be a sum, a sum of squares, a sum of products, a least and a greatest"
            )
        for name, value in zip(CovariateSums._fields, items, strict=False):
            if value is not None and name == "metric_products":
                messages[arm].metric_products.update(arguments.numbers(f"{field}.{name}", value))
            elif value is not None:
                setattr(messages[arm], name, arguments.number(f"{field}.{name}", value))
