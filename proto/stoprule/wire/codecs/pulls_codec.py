"""Pulls, leases and fates to messages and back. Pulls and batches change shape on the way, so they go by hand."""

from collections.abc import Callable
from typing import Any, TypeVar

from google.protobuf.message import Message

from stoprule.policies.core.results import Result
from stoprule.v1 import local_pb2, pulls_pb2, result_pb2
from stoprule.wire.codecs.converter import Converter
from stoprule.wire.codecs.enum_codec import EnumCodec
from stoprule.wire.codecs.result_codec import result_from_proto, result_to_proto
from stoprule.wire.types.lease import Lease
from stoprule.wire.types.replies import Batch, Fate, Pull, Wait, WaitReason

M = TypeVar("M", bound=Message)
Encode = Callable[[Result], result_pb2.Result]
Decode = Callable[[result_pb2.Result], Result]
"""A result is as large as its arms are many and never changes, so a caller may have a quicker way with it."""
FATES = EnumCodec(Fate, pulls_pb2.Fate.DESCRIPTOR, "fate")
_MAPS_OF_COLUMNS = ("metrics", "segments")
_WAITS = Converter(Wait, pulls_pb2.Wait)
wait_to_proto, wait_from_proto = _WAITS.to_proto, _WAITS.from_proto
_LEASES = Converter(
    Lease, local_pb2.LeaseWeightsResponse, by_hand=("wait", "result", "standing_result", "is_measuring")
)


def pull_to_proto(pull: Pull, encode: Encode = result_to_proto) -> pulls_pb2.NextResponse:
    if pull.id is None:
        return pulls_pb2.NextResponse(arm=pull.arm, **_shortfall_to_proto(pull, encode))
    reply = assigned_to_proto(pull.arm, pull.id, is_new=pull.is_new)
    if pull.result:
        reply.standing_result.CopyFrom(encode(pull.result))
    return reply


def assigned_to_proto(arm: str, pull_id: int, *, is_new: bool) -> pulls_pb2.NextResponse:
    """Setting the fields is several times faster than the constructors."""
    reply = pulls_pb2.NextResponse()
    reply.arm, assigned = arm, reply.assigned
    assigned.pull_id, assigned.is_new = pull_id, is_new
    return reply


def pull_from_proto(message: pulls_pb2.NextResponse, decode: Decode = result_from_proto) -> Pull:
    if message.HasField("assigned"):
        result = decode(message.standing_result) if message.HasField("standing_result") else None
        return Pull(message.arm, message.assigned.pull_id, message.assigned.is_new, result=result)
    return Pull(message.arm, **_shortfall_from_proto(message, decode))


def batch_to_proto(batch: Batch, encode: Encode = result_to_proto) -> pulls_pb2.NextBatchResponse:
    positions = {arm: position for position, arm in enumerate(dict.fromkeys(batch.arms))}
    return pulls_pb2.NextBatchResponse(
        pull_ids=batch.ids,
        arm_indexes=list(map(positions.__getitem__, batch.arms)),
        arm_names=positions,
        fallback_arm=batch.fallback_arm or "",
        units=batch.units,
        is_new=batch.is_new,
        overrides=batch.overrides,
        **_shortfall_to_proto(batch, encode, standing=batch.fallback_arm is None),
    )


def batch_from_proto(message: pulls_pb2.NextBatchResponse, decode: Decode = result_from_proto) -> Batch:
    names = list(message.arm_names)
    return Batch(
        ids=message.pull_ids[:],
        arms=list(map(names.__getitem__, message.arm_indexes[:])),
        fallback_arm=message.fallback_arm or None,
        units=message.units[:],
        is_new=message.is_new[:],
        overrides=dict(message.overrides),
        **_shortfall_from_proto(message, decode),
    )


def lengths_of(request: Message) -> set[int]:
    """Of the columns that a batch's request gives, its covariates aside."""
    lengths = set[int]()
    for field, value in request.ListFields():
        if field.name in _MAPS_OF_COLUMNS:
            lengths.update(len(column.values) for column in value.values())
        elif field.is_repeated:
            lengths.add(len(value))
    return lengths


def items_of(request: M, start: int, stop: int) -> M:
    """A batch's request, with only these items of each column."""

    def cut(field: Any, value: Any) -> Any:
        if isinstance(value, pulls_pb2.Covariates):
            absent = [place - start for place in value.absent if start <= place < stop]
            return pulls_pb2.Covariates(values=value.values[start:stop], absent=absent)
        if field.name in _MAPS_OF_COLUMNS:
            return {name: type(own)(values=own.values[start:stop]) for name, own in value.items()}
        return value[start:stop] if field.is_repeated else value

    return type(request)(**{field.name: cut(field, value) for field, value in request.ListFields()})


def lease_to_proto(lease: Lease, encode: Encode = result_to_proto) -> local_pb2.LeaseWeightsResponse:
    return _LEASES.to_proto(lease, **_shortfall_to_proto(lease, encode, standing=lease.is_measuring))


def lease_from_proto(message: local_pb2.LeaseWeightsResponse) -> Lease:
    is_measuring = message.HasField("standing_result")
    return _LEASES.from_proto(message, is_measuring=is_measuring, **_shortfall_from_proto(message))


def _shortfall_to_proto(reply: Pull | Batch | Lease, encode: Encode, *, standing: bool = False) -> dict[str, Any]:
    """A `standing` result is not the cause of a shortfall, so it goes in a field of its own."""
    wait = {"wait": wait_to_proto(reply.wait)} if reply.wait else {}
    if not reply.result:
        return wait
    result = encode(reply.result)
    standing |= reply.wait is not None and reply.wait.reason in (WaitReason.EXCLUDED, WaitReason.OVERRIDDEN)
    return wait | {"standing_result": result} if standing else {"result": result}


def _shortfall_from_proto(message: Any, decode: Decode = result_from_proto) -> dict[str, Any]:
    wait = {"wait": wait_from_proto(message.wait)} if message.HasField("wait") else {}
    for name in ("result", "standing_result"):
        if message.HasField(name):
            return wait | {"result": decode(getattr(message, name))}
    return wait
