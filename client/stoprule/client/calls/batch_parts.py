"""Cutting a large batch into requests that any proxy lets through, and joining their replies."""

from dataclasses import fields
from itertools import chain
from typing import Any, TypeVar, cast

from google.protobuf.message import Message

from stoprule.wire.codecs.pulls_codec import items_of, lengths_of
from stoprule.wire.types.replies import MAX_BATCH, Batch

PART_BYTES = 1_000_000
"""Under nginx's default limit on a request. It also keeps the reply under gRPC's default limit of 4 MiB."""

M = TypeVar("M", bound=Message)
T = TypeVar("T")


def parts(request: M) -> list[M]:
    """The request's items in order, each part under a request id of its own. Its columns must be equally long."""
    count = max(lengths_of(request), default=0)
    needed = max(-(-request.ByteSize() // PART_BYTES), -(-count // MAX_BATCH))
    if needed <= 1 or count <= 1:
        return [request]
    step = -(-count // needed)

    def part(start: int) -> M:
        items: Any = items_of(request, start, start + step)
        items.request_id += f".{start}"
        return cast(M, items)

    # Items differ in size, so a part may need cutting again.
    return joined([parts(part(start)) for start in range(0, count, step)])


def joined(lists: list[list[T]]) -> list[T]:
    return list(chain.from_iterable(lists))


def joined_batch(batches: list[Batch]) -> Batch:
    """The columns of all, and the latest word on why any was short."""
    whole: dict[str, Any] = {}
    for field in fields(Batch):
        given = [value for batch in batches if (value := getattr(batch, field.name)) is not None]
        match given:
            case [list(), *_]:
                whole[field.name] = joined(given)
            case [dict(), *_]:
                whole[field.name] = {key: value for each in given for key, value in each.items()}
            case _:
                whole[field.name] = given[-1] if given else None
    whole["overrides"] = {unit: arm for batch in batches for unit, arm in batch.overrides.items()}
    return Batch(**whole)
