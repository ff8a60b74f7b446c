"""The calls that change one experiment. Each decodes its request, applies it, and encodes the reply."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.results import Result
from stoprule.policies.design.sums import Sums
from stoprule.server.api.receipt_ids import without_ids
from stoprule.server.api.statuses import status_if_narrow
from stoprule.server.machine.engine import Cohort, Experiment, Exposed, Rewards, Update
from stoprule.v1 import aggregates_pb2, local_pb2, pulls_pb2, result_pb2, service_pb2, steering_pb2
from stoprule.wire.codecs.covariate_codec import covariate_sums_from_proto, covariates_in
from stoprule.wire.codecs.pulls_codec import FATES, Encode, batch_to_proto, lease_to_proto
from stoprule.wire.codecs.result_codec import result_to_proto
from stoprule.wire.codecs.time_codec import microseconds, timestamp_from_proto

_results: WeakKeyDictionary[Experiment, result_pb2.Result] = WeakKeyDictionary()
"""Each is encoded once, for as long as its experiment stays in memory."""


def next_batch(experiment: Experiment, request: pulls_pb2.NextBatchRequest, now: int) -> pulls_pb2.NextBatchResponse:
    if not (units := request.units[:]):
        batch = experiment.next_batch(request.count, now, covariates_in(request), _segments(request))
    elif request.count:
        raise InvalidArgumentError("count", "cannot be given together with units")
    else:
        batch = experiment.next_for_units(units, now, covariates_in(request), _segments(request))
    return batch_to_proto(without_ids(batch, units), encoder(experiment, has_result=request.has_result))


def report_batch(
    experiment: Experiment, request: pulls_pb2.ReportBatchRequest, now: int
) -> pulls_pb2.ReportBatchResponse:
    columns: dict[str | None, list[float]] = {name: own.values[:] for name, own in request.metrics.items()}
    if columns and request.HasField("metric"):
        raise InvalidArgumentError("metrics", "cannot be given together with metric")
    for name in columns:
        experiment.settings.check_reported(name, "metrics")
    if request.rewards or not columns:
        columns[_metric(request)] = request.rewards[:]
    ids, units, times = request.pull_ids[:], request.units[:], request.event_time_micros[:]
    fates = experiment.report_batch(Rewards(ids, units, columns, times, request.exposed[:]), now)
    return pulls_pb2.ReportBatchResponse(fates=FATES.all_to_proto(fates))


def resolve(experiment: Experiment, request: pulls_pb2.ResolvePullsRequest, now: int) -> pulls_pb2.ResolvePullsResponse:
    ways = {pulls_pb2.RESOLUTION_RELEASE: experiment.release, pulls_pb2.RESOLUTION_EXPIRE: experiment.expire}
    if request.resolution not in ways:
        raise InvalidArgumentError("resolution", "must be RESOLUTION_RELEASE or RESOLUTION_EXPIRE")
    fates = ways[request.resolution](request.pull_ids[:], now)
    return pulls_pb2.ResolvePullsResponse(fates=FATES.all_to_proto(fates))


def alias(experiment: Experiment, request: pulls_pb2.AliasUnitsRequest, now: int) -> pulls_pb2.AliasUnitsResponse:
    fates = experiment.alias(request.units[:], request.others[:], now)
    return pulls_pb2.AliasUnitsResponse(fates=FATES.all_to_proto(fates))


def lease(experiment: Experiment, _: local_pb2.LeaseWeightsRequest, now: int) -> local_pb2.LeaseWeightsResponse:
    return lease_to_proto(experiment.lease(now), encoder(experiment))


def expose(experiment: Experiment, request: local_pb2.ExposeUnitsRequest, now: int) -> local_pb2.ExposeUnitsResponse:
    columns = request.units[:], request.versions[:], request.arm_indexes[:], request.time_micros[:]
    fates = experiment.expose(Exposed(*columns, covariates_in(request), _segments(request)), now)
    return local_pb2.ExposeUnitsResponse(fates=FATES.all_to_proto(fates))


def report_aggregate(
    experiment: Experiment, request: aggregates_pb2.ReportAggregateRequest, now: int
) -> aggregates_pb2.ReportAggregateResponse:
    sums = _sums(request.sums, "sums")
    metrics = {name: _sums(own.sums, f"metrics[{name[:100]!r}]") for name, own in request.metrics.items()}
    time = microseconds(timestamp_from_proto(request.time, "time")) * 1_000 if request.HasField("time") else None
    covariates = covariate_sums_from_proto(request.covariates)
    fate = experiment.report_cohort(
        Cohort(request.cohort, dict(request.weights), sums, time, metrics, covariates, dict(request.segments)), now
    )
    return aggregates_pb2.ReportAggregateResponse(fate=FATES.to_proto(fate))


def update(
    experiment: Experiment, request: steering_pb2.UpdateExperimentRequest, now: int
) -> steering_pb2.UpdateExperimentResponse:
    floors = dict(request.floors.shares) if request.HasField("floors") else None
    caps = dict(request.caps.shares) if request.HasField("caps") else None
    hold = request.hold_expiry if request.HasField("hold_expiry") else None
    traffic = request.traffic if request.HasField("traffic") else None
    overrides = dict(request.overrides.arms) if request.HasField("overrides") else None
    experiment.update(Update(dict(request.weights), floors, caps, hold, traffic, overrides), now)
    return steering_pb2.UpdateExperimentResponse(experiment=status_if_narrow(experiment, now))


def pause(experiment: Experiment, _: object, now: int) -> steering_pb2.PauseExperimentResponse:
    experiment.set_paused(True, now)
    return steering_pb2.PauseExperimentResponse(experiment=status_if_narrow(experiment, now))


def resume(experiment: Experiment, _: object, now: int) -> steering_pb2.ResumeExperimentResponse:
    experiment.set_paused(False, now)
    return steering_pb2.ResumeExperimentResponse(experiment=status_if_narrow(experiment, now))


def cancel(experiment: Experiment, _: object, now: int) -> steering_pb2.CancelExperimentResponse:
    experiment.cancel()
    return steering_pb2.CancelExperimentResponse(experiment=status_if_narrow(experiment, now))


def retire(experiment: Experiment, request: steering_pb2.RetireArmRequest, now: int) -> steering_pb2.RetireArmResponse:
    experiment.retire(request.arm, now, at_once=request.now)
    return steering_pb2.RetireArmResponse(experiment=status_if_narrow(experiment, now))


def add_arm(experiment: Experiment, request: steering_pb2.AddArmRequest, now: int) -> steering_pb2.AddArmResponse:
    experiment.add_arm(request.arm, now)
    return steering_pb2.AddArmResponse(experiment=status_if_narrow(experiment, now))


def roll_out(
    experiment: Experiment, request: steering_pb2.RollOutArmRequest, now: int
) -> steering_pb2.RollOutArmResponse:
    experiment.roll_out(request.arm, request.holdout, now, force=request.force)
    return steering_pb2.RollOutArmResponse(experiment=status_if_narrow(experiment, now))


def prune(experiment: Experiment, _: object, now: int) -> service_pb2.PruneExperimentResponse:
    experiment.prune()
    return service_pb2.PruneExperimentResponse()


def encoder(experiment: Experiment, *, has_result: bool = False) -> Encode:
    def encode(result: Result) -> result_pb2.Result:
        if has_result:
            return result_pb2.Result()
        if experiment not in _results:
            _results[experiment] = result_to_proto(result)
        return _results[experiment]

    return encode


def _metric(request: pulls_pb2.ReportBatchRequest) -> str | None:
    return request.metric if request.HasField("metric") else None


def _sums(messages: Mapping[str, aggregates_pb2.Sums], field: str) -> dict[str, Sums]:
    sums = {}
    for arm, given in messages.items():
        if given.count and not given.HasField("sum"):
            raise InvalidArgumentError(f"{field}[{arm[:100]!r}].sum", "is required")
        squares = given.sum_of_squares if given.HasField("sum_of_squares") or not given.count else None
        sums[arm] = Sums(given.count, given.sum, squares)
    return sums


def _segments(request: pulls_pb2.NextBatchRequest | local_pb2.ExposeUnitsRequest) -> dict[str, list[str]]:
    return {name: column.values[:] for name, column in request.segments.items()}
