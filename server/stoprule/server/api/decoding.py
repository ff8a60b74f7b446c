"""Reading a request, in binary or JSON, and finding what in it comes from a later release."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from stoprule.policies.core.errors import InvalidArgumentError

_QUICKLY_MEASURED = 2**15
"""Up to this many bytes, it is quicker to see whether a request shrinks without unknown fields than to look for any."""


def decode(kind: type[Message], body: bytes, *, json: bool, strict: bool) -> Message:
    """If `strict`, a field that this release does not know is refused, at any depth."""
    try:
        request = _from_json(kind, body, strict) if json else kind.FromString(body)
    except (DecodeError, UnicodeError) as error:
        raise InvalidArgumentError("request", str(error)) from None
    if strict and len(body) <= _QUICKLY_MEASURED:
        size = request.ByteSize()
        request.DiscardUnknownFields()
        if request.ByteSize() != size:
            _refuse_unknown_fields(kind.FromString(body), "")
    elif strict:
        _refuse_unknown_fields(request, "")
    return request


def _from_json(kind: type[Message], body: bytes, strict: bool) -> Message:
    if not body.lstrip().startswith(b"{"):
        raise InvalidArgumentError("request", "must be a JSON object")
    try:
        return json_format.Parse(body, kind(), ignore_unknown_fields=not strict)
    except json_format.ParseError as error:
        # The library names the field only in its text, which may also quote a lone surrogate.
        text = " ".join(str(error)[:2_000].encode(errors="replace").decode().split())
    place = re.search(rf' at "?{kind.DESCRIPTOR.name}\.([\w.]*\w)', text) or re.match(r"Failed to parse (\w+) f", text)
    field = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", place[1]) if place else "request"
    raise InvalidArgumentError(field, re.sub(r"^(Failed to parse \w+ field: )+", "", text).rstrip("."))


def _refuse_unknown_fields(message: Message, path: str) -> None:
    """It visits only messages, so a batch's columns cost nothing."""
    if len(unknown := UnknownFieldSet(message)):
        problem = f"holds field number {unknown[0].field_number}, which this release does not know; upgrade the server"
        raise InvalidArgumentError(path.removeprefix(".") or "request", problem)
    for field in _message_fields(message.DESCRIPTOR):
        for place, part in _parts(message, field):
            _refuse_unknown_fields(part, f"{path}.{field.name}{place}")


def _parts(message: Message, field: Any) -> Iterator[tuple[str, Message]]:
    """The messages in a field, each with its subscript."""
    if field.has_presence:
        if message.HasField(field.name):
            yield "", getattr(message, field.name)
        return
    parts = getattr(message, field.name)
    for key, part in parts.items() if _is_map(field) else enumerate(parts):
        yield f"[{key!r:.100}]", part


@cache
def _message_fields(kind: Descriptor) -> tuple[FieldDescriptor, ...]:
    return tuple(
        field
        for field in kind.fields
        if field.message_type and (not _is_map(field) or field.message_type.fields_by_name["value"].message_type)
    )


def _is_map(field: Any) -> bool:
    return bool(field.message_type.GetOptions().map_entry)
