"""Refusing a request of too many bytes or items before it is parsed, which can take thirty times its size in memory."""

from collections import Counter
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.wire.types.failures import ResourceExhaustedError
from stoprule.wire.types.replies import MAX_BATCH

LARGE_BYTES = 2**20
"""A smaller request is harmless whatever it holds."""
_LONGEST_NUMBER = 10
_MOST_FIELDS = 30 * MAX_BATCH
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_NOT_NUMBERS = (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_MESSAGE)


def check_size(size: int, most: int) -> None:
    if size > most:
        limit = f"{most // 2**20} MiB" if most >= 2**20 else f"{most // 2**10} KiB"
        raise ResourceExhaustedError(f"this request may have at most {limit}")


def check_items(kind: type[Message], body: bytes) -> None:
    """It walks protobuf's wire format, and copies nothing. What is malformed is left for the parser to refuse."""
    at = walked = 0
    scopes: list[tuple[Any, int, Counter[int]]] = [(kind.DESCRIPTOR, len(body), Counter())]
    try:
        while at < len(body):
            while at >= scopes[-1][1]:
                scopes.pop()
            tag, at = _varint(body, at)
            if (wire := tag & 7) in (_VARINT, _DELIMITED):
                size, at = _varint(body, at)
            size = size if wire == _DELIMITED else _FIXED_SIZES.get(wire, 0)
            if (walked := walked + 1) > _MOST_FIELDS:
                raise InvalidArgumentError("request", f"holds over {_MOST_FIELDS:,} fields")
            message, _, counts = scopes[-1]
            if field := message.fields_by_number.get(tag >> 3):
                # A run of packed numbers holds at least this many.
                counts[tag >> 3] += 1 if field.type in _NOT_NUMBERS else max(1, size // _LONGEST_NUMBER)
                if counts[tag >> 3] > MAX_BATCH:
                    raise InvalidArgumentError(field.name, f"holds more items than the limit, which is {MAX_BATCH:,}")
                if field.message_type and wire == _DELIMITED:
                    scopes.append((field.message_type, at + size, Counter()))
                    continue
            at += size
    except IndexError:
        return


def _varint(body: bytes, at: int) -> tuple[int, int]:
    if (value := body[at]) < 0x80:
        return value, at + 1
    value = 0
    for place in range(_LONGEST_NUMBER):
        value |= (body[at + place] & 0x7F) << 7 * place
        if body[at + place] < 0x80:
            return value, at + place + 1
    raise IndexError
