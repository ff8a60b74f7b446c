"""Doing the `Next` and `Report` calls that wait for one experiment, as batches where that gives the same.

Each call keeps its own request id and receipt. So it counts once, whichever calls its retry is joined with. Whatever
is unusual about a call sends it the way of a lone one, and so the batches never have to explain a refusal.
"""

import copy
import time
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from stoprule.policies.core.errors import StopruleError, check_number
from stoprule.server.api import changes
from stoprule.server.api.steps import Change, Place, place_after
from stoprule.server.machine.engine import Experiment, Rewards
from stoprule.server.runtime.receipts import Receipt, keep_all
from stoprule.server.runtime.repository import TURN_SECONDS, Repository
from stoprule.server.store.database import StoreError
from stoprule.v1.pulls_pb2 import NextRequest, NextResponse, ReportRequest, ReportResponse
from stoprule.wire.codecs.pulls_codec import FATES, assigned_to_proto
from stoprule.wire.codecs.time_codec import microseconds, timestamp_from_proto
from stoprule.wire.types.failures import DataLossError
from stoprule.wire.types.replies import Fate, Pull, WaitReason

Request: TypeAlias = NextRequest | ReportRequest
Reply: TypeAlias = NextResponse | ReportResponse | StopruleError
Outcome: TypeAlias = tuple[Reply, Place | None]
_Batched: TypeAlias = list[tuple[Reply, bool] | None]
"""For each of the first calls: its reply and whether that needs a receipt, or None if it must go alone."""

_ALONE: dict[type, Change[Any]] = {
    NextRequest: Change(changes.next_pull, NextResponse, always_keep=False),
    ReportRequest: Change(changes.report, ReportResponse, always_keep=True),
}
_CARRIED = {
    *("name", "uid", "request_id", "unit"),
    *("covariate", "has_result", "segments", "ignore_undeclared"),
    *("pull_id", "reward", "event_time", "metric"),
}
_NOT_CARRIED = {
    kind: [name for name in kind.DESCRIPTOR.fields_by_name if name not in _CARRIED]
    for kind in (NextRequest, ReportRequest)
}
"""The fields that the batches here would drop. A call that has one goes alone."""
_REPORTED = {fate: (ReportResponse(fate=FATES.to_proto(fate)), fate is not Fate.EXCLUDED) for fate in Fate}
_SMALLEST_BATCH, _LARGEST_BATCH = 3, 256


def perform(requests: Sequence[Request], repository: Repository, now: int) -> list[Outcome | None]:
    """The outcome of each call, or None for those that the turn had no time for. At least one is done."""
    if len(requests) == 1:
        return [_alone(requests[0], repository, now)]
    outcomes: list[Outcome | None] = [None] * len(requests)
    until = time.thread_time() + TURN_SECONDS
    for places in _groups(requests):
        for done in _perform_group([requests[place] for place in places], places, repository, now):
            for place, outcome in done:
                outcomes[place] = outcome
            if time.thread_time() > until:
                return outcomes
    return outcomes


def _groups(requests: Sequence[Request]) -> Iterator[list[int]]:
    """The places of calls that are alike. Calls may pass each other, unless they share a unit, a pull or an id."""
    keys = list(map(_key, requests))
    if len(set(keys)) == 1 and len({request.request_id for request in requests}) == len(keys) <= _LARGEST_BATCH:
        yield list(range(len(keys)))
        return
    groups: dict[object, list[int]] = {}
    subjects: dict[object, object] = {}
    ids = set[str]()
    for place, (request, key) in enumerate(zip(requests, keys, strict=True)):
        own = request.request_id
        subject = request.unit or (isinstance(request, ReportRequest) and request.pull_id)
        if own in ids or (subject and subjects.get(subject, key) != key) or len(groups.get(key, ())) == _LARGEST_BATCH:
            yield from groups.values()
            groups, subjects, ids = {}, {}, set()
        groups.setdefault(key, []).append(place)
        subjects[subject] = key
        if own:
            ids.add(own)
    yield from groups.values()


def _key(request: Request) -> object:
    if isinstance(request, NextRequest):
        return request.uid, request.HasField("unit"), request.has_result
    return request.uid, request.HasField("unit"), request.HasField("metric"), request.metric


def _perform_group(
    requests: list[Any], places: list[int], repository: Repository, now: int
) -> Iterator[list[tuple[int, Outcome]]]:
    """It yields after each piece of work, with the outcomes of that by place."""
    start, may_batch = 0, True
    while start < len(requests):
        outcomes: list[Outcome | None] = []
        if may_batch and len(requests) - start >= _SMALLEST_BATCH:
            try:
                outcomes = _batch(requests[start:], repository, now)
            except (DataLossError, StoreError):
                raise
            except StopruleError:  # It changed nothing, and each call alone finds out whose fault it was.
                may_batch = False
        if done := [(place, each) for place, each in zip(places[start:], outcomes, strict=False) if each]:
            yield done
        for at, outcome in enumerate(outcomes or [None], start):
            if outcome is None:  # Each has a nanosecond of its own, as the time seeds its chance to enter the traffic.
                yield [(places[at], _alone(requests[at], repository, now + places[at]))]
        start += len(outcomes) or 1


def _alone(request: Request, repository: Repository, now: int) -> Outcome:
    try:
        reply, place = _ALONE[type(request)].once(request, repository, now)
    except (DataLossError, StoreError):
        raise
    except StopruleError as refusal:
        return copy.copy(refusal), None  # The original's traceback would tie the request into a cycle.
    return reply, place


def _batch(requests: list[Any], repository: Repository, now: int) -> list[Outcome | None]:
    """The outcomes of as many of the first calls as can go together. Those with None must then go alone."""
    first = requests[0]
    experiment = repository.open(first.name, first.uid)
    ledger = repository.ledger(experiment)
    if any(getattr(request, name) for name in _NOT_CARRIED[type(first)] for request in requests):
        return [None] * len(requests)
    if repeated := ledger.have_receipts([request.request_id for request in requests]):
        if not (count := repeated[0]):
            return []
        requests = requests[:count]
    receipts = [Receipt(request, request.request_id) for request in requests]
    experiment.advance(now)  # What has fallen due would otherwise happen between the first call and the second.
    batched = (_pulls if isinstance(first, NextRequest) else _fates)(experiment, requests, now)
    if not experiment.progress.pulls.pruned:
        kept = [(receipt, each[0]) for receipt, each in zip(receipts, batched, strict=False) if each and each[1]]
        keep_all(ledger, kept, experiment.progress.epochs.opened)
    place = place_after(experiment)
    return [each and (each[0], place) for each in batched]


def _pulls(experiment: Experiment, requests: list[NextRequest], now: int) -> _Batched:
    first, covariates = requests[0], None
    by_unit = first.HasField("unit")
    if not experiment.batches_like_singles(by_unit=by_unit) or (experiment.result and not first.has_result):
        return [None] * len(requests)
    if given := [place for place, request in enumerate(requests) if request.HasField("covariate")]:
        covariates = np.full(len(requests), np.nan)
        for place in given:
            check_number("covariate", requests[place].covariate)
            covariates[place] = requests[place].covariate
    values = [changes.segments_in(experiment, request) or {} for request in requests]
    segments = {name: [own.get(name, "") for own in values] for name in set[str]().union(*values)}
    if by_unit:
        batch = experiment.next_for_units(units := [request.unit for request in requests], now, covariates, segments)
        served, new = map(set(batch.units).__contains__, units), batch.is_new
    else:
        batch = experiment.next_batch(len(requests), now, covariates, segments)
        served, new = map(len(batch).__gt__, range(len(requests))), [True] * len(batch)
    short = None
    if not batch.overrides and (
        experiment.is_closed or (batch.wait and batch.wait.reason is WaitReason.EXCLUDED and not batch.result)
    ):  # Then all the calls that got no pull have the same cause.
        short = changes.pull_reply(
            experiment, Pull(experiment.fallback_arm, wait=batch.wait, result=batch.result), first
        )
    pulls, batched = zip(batch.arms, batch.ids, new, strict=True), _Batched()
    for is_served in served:
        if not is_served:
            batched.append(short and (copy.copy(short), False))
            continue
        arm, pull_id, is_new = next(pulls)
        if batch.result:
            reply = changes.pull_reply(experiment, Pull(arm, pull_id, is_new, result=batch.result), first)
        else:
            reply = assigned_to_proto(arm, pull_id, is_new=is_new)
        batched.append((reply, is_new))
    return batched


def _fates(experiment: Experiment, requests: list[ReportRequest], now: int) -> _Batched:
    first = requests[0]
    by_unit = first.HasField("unit")
    ids = [request.pull_id for request in requests]
    if any(ids) if by_unit else not all(ids):
        return [None] * len(requests)
    values = [request.reward if request.HasField("reward") else np.nan for request in requests]
    times = [
        microseconds(timestamp_from_proto(request.event_time, "event_time")) if request.HasField("event_time") else 0
        for request in requests
    ]
    units, metric = [request.unit for request in requests], first.metric if first.HasField("metric") else None
    rewards = Rewards((), units, {metric: values}, times) if by_unit else Rewards(ids, (), {metric: values}, times)
    return [
        (fate, False) if isinstance(fate, StopruleError) else _REPORTED[fate]
        for fate in experiment.report_in_turn(rewards, now)
    ]
