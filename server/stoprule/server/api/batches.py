"""Cutting a large batch into parts, and joining their replies."""

from typing import Any, TypeVar

from google.protobuf.message import Message

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.machine.inputs import are_units
from stoprule.v1 import pulls_pb2
from stoprule.v1.local_pb2 import ExposeUnitsRequest
from stoprule.v1.pulls_pb2 import NextBatchRequest, NextBatchResponse
from stoprule.wire.codecs.covariate_codec import covariates_in
from stoprule.wire.codecs.pulls_codec import items_of, lengths_of
from stoprule.wire.types.replies import MAX_BATCH

M = TypeVar("M", bound=Message)
_BATCHES = (
    NextBatchRequest,
    pulls_pb2.ReportBatchRequest,
    pulls_pb2.ResolvePullsRequest,
    pulls_pb2.AliasUnitsRequest,
    ExposeUnitsRequest,
)


def length(request: Any) -> int:
    """Its items, or 0 if it is no batch."""
    return max(lengths_of(request), default=getattr(request, "count", 0)) if isinstance(request, _BATCHES) else 0


def can_be_cut(request: Any) -> bool:
    """False if a later part could be refused when the first was not. A refusal must change nothing."""
    total, lengths = length(request), lengths_of(request)
    if isinstance(request, NextBatchRequest | ExposeUnitsRequest):
        try:
            lengths.add(total if (covariates := covariates_in(request)) is None else len(covariates))
        except InvalidArgumentError:
            return False
    if total > MAX_BATCH or not lengths <= {total}:
        return False
    if isinstance(request, NextBatchRequest) and request.units:
        return not request.count and bool(are_units(request.units[:]).all())
    return True


def part(request: M, start: int, stop: int) -> M:
    items = items_of(request, start, stop)
    if isinstance(items, NextBatchRequest) and items.count:
        items.count = stop - start
    return items


def is_last(request: Message, reply: Message) -> bool:
    """Whether the later parts would get nothing. A unit that is enrolled gets its pull even so."""
    if not (isinstance(request, NextBatchRequest) and isinstance(reply, NextBatchResponse)):
        return False
    waits = reply.HasField("wait") and reply.wait.reason != pulls_pb2.WAIT_REASON_EXCLUDED
    return reply.HasField("result") or (waits and not request.units)


def join(whole: M, later: M) -> None:
    """Add a later part's reply. It has the last word on why the batch is short."""
    if isinstance(whole, NextBatchResponse) and isinstance(later, NextBatchResponse):
        positions = {arm: position for position, arm in enumerate(dict.fromkeys([*whole.arm_names, *later.arm_names]))}
        moved = [positions[arm] for arm in later.arm_names]
        later.arm_indexes[:] = map(moved.__getitem__, later.arm_indexes[:])
        later.arm_names[:] = list(positions)[len(whole.arm_names) :]
        whole.ClearField("standing_result")
        if later.WhichOneof("shortfall"):
            whole.ClearField("shortfall")
    whole.MergeFrom(later)
