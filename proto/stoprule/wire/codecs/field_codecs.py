"""How the value of one field is converted: scalars, enums, times, lists, maps and oneofs. `converter` has the rules."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from datetime import datetime, timedelta
from enum import Enum
from functools import partial
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from google.protobuf.unknown_fields import UnknownFieldSet

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.wire.codecs import time_codec
from stoprule.wire.codecs.enum_codec import EnumCodec

Convert = Callable[[Any], Any]
_TIMES: dict[str, tuple[type, Callable[..., Any], Callable[..., Any]]] = {
    "google.protobuf.Timestamp": (datetime, time_codec.timestamp_to_proto, time_codec.timestamp_from_proto),
    "google.protobuf.Duration": (timedelta, time_codec.duration_to_proto, time_codec.duration_from_proto),
}


class Codec(NamedTuple):
    """How one value is converted. None stands for a function that would change nothing."""

    accepts: Any
    """The classes of the values that it writes, by which a oneof's member is chosen."""
    write: Convert | None = None
    read: Convert | None = None


_Nested = Callable[[type, Any, str], Codec]
"""Gives the codec of a nested dataclass, from its class, its message's descriptor and its name in errors."""


def field_codec(field: Any, hint: Any, name: str, nested: _Nested) -> Codec:
    """For a field's whole value, which may be a list or a map."""
    if not field.is_repeated:
        return _value_codec(field, hint, name, nested)
    container, *others = (own for own in alternatives(hint) if own is not NoneType)
    origin, arguments = get_origin(container), get_args(container)
    if others or not arguments or issubclass(origin, Mapping) != _is_map(field):
        raise TypeError(f"{field.full_name} cannot hold {hint}")
    if _is_map(field):
        return _map_codec(field.message_type.fields_by_name["value"], arguments[1], name, nested)
    _, write, read = _value_codec(field, arguments[0], name, nested)
    kind = list if origin is list else tuple
    return Codec(
        kind,
        (lambda items: list(map(write, items))) if write else None,
        (lambda items: kind(map(read, items))) if read else (lambda items: kind(items[:])),
    )


def _map_codec(value_field: Any, hint: Any, name: str, nested: _Nested) -> Codec:
    """A protobuf map has no order, and stored state relies on one."""
    _, write, read = _value_codec(value_field, hint, "", nested)

    def read_entries(entries: Any) -> dict[Any, Any]:
        values = {}
        for key in sorted(entries):
            try:
                values[key] = read(entries[key]) if read else entries[key]
            except InvalidArgumentError as error:
                part = f".{error.field}" if error.field[:1].isalpha() else error.field
                raise InvalidArgumentError(f"{name}[{key!r:.100}]{part}", error.problem) from None
        return values

    if write is None:
        return Codec(Mapping, None, read_entries)
    return Codec(Mapping, lambda entries: {key: write(value) for key, value in entries.items()}, read_entries)


def _value_codec(field: Any, hint: Any, name: str, nested: _Nested) -> Codec:
    """For one value of a field, by the first of the hint's alternatives that the field can hold."""
    kinds = [own for own in alternatives(hint) if own is not NoneType]
    if field.message_type:
        return _message_codec(field, kinds, name, nested)
    for kind in kinds:
        if field.enum_type and get_origin(kind) is Literal:
            texts = EnumCodec(get_args(kind), field.enum_type, name)
            return Codec(str, texts.to_proto, texts.from_proto)
        if field.enum_type and isinstance(kind, type) and issubclass(kind, Enum):
            members = EnumCodec(kind, field.enum_type, name)
            return Codec(str | kind, members.to_proto, members.from_proto)
        if not field.enum_type and kind is _scalar_type(field):
            return Codec({float: Real, int: Integral}.get(kind, kind))
    raise TypeError(f"{field.full_name} cannot hold {hint}")


def _message_codec(field: Any, kinds: list[Any], name: str, nested: _Nested) -> Codec:
    descriptor = field.message_type
    if descriptor.full_name in _TIMES:
        kind, write, read = _TIMES[descriptor.full_name]
        if kind in kinds:
            return Codec(kind, write, partial(read, field=name))
    for kind in kinds:
        if isinstance(kind, type) and is_dataclass(kind) and (len(kinds) == 1 or kind.__name__ == descriptor.name):
            return nested(kind, descriptor, name)
    if len(kinds) > 1 and [len(oneof.fields) for oneof in descriptor.oneofs] == [len(descriptor.fields)]:
        return _union_codec(descriptor.oneofs[0], kinds, name, nested)
    if len(kinds) == len(descriptor.fields) == 1:
        return _wrapper_codec(descriptor.fields[0], kinds[0], name, nested)
    raise TypeError(f"{field.full_name} cannot hold {' | '.join(map(str, kinds))}")


def _wrapper_codec(field: Any, hint: Any, name: str, nested: _Nested) -> Codec:
    accepts, write, read = field_codec(field, hint, name, nested)
    return Codec(
        accepts,
        lambda value: {field.name: write(value) if write else value},
        lambda message: read(getattr(message, field.name)) if read else getattr(message, field.name),
    )


def _union_codec(oneof: Any, kinds: list[Any], name: str, nested: _Nested) -> Codec:
    """For a message that is one oneof, such as Goal."""
    members = member_codecs(oneof, Union[*kinds], lambda _: name, nested)

    def read(message: Any) -> Any:
        chosen = message.WhichOneof(oneof.name)
        if chosen is None and len(UnknownFieldSet(message)):
            raise InvalidArgumentError(name, "is of a kind that this release does not know; upgrade stoprule")
        if chosen is None:
            raise InvalidArgumentError(name, f"is required: set one of {', '.join(members)}")
        value, read_member = getattr(message, chosen), members[chosen].read
        try:
            return read_member(value) if read_member else value
        except InvalidArgumentError as error:
            # A goal's own checks say "goal.tolerance", even where it serves as a guardrail.
            _, dot, part = error.field.rpartition(".")
            raise InvalidArgumentError(f"{name}.{part}".lstrip(".") if dot else error.field, error.problem) from None

    return Codec(tuple(member.accepts for member in members.values()), partial(choose_member, members, name), read)


def member_codecs(oneof: Any, hint: Any, name_of: Callable[[Any], str], nested: _Nested) -> dict[str, Codec]:
    members = {member.name: _value_codec(member, hint, name_of(member), nested) for member in oneof.fields}
    accepted = [member.accepts for member in members.values()]
    for kind in alternatives(hint):
        if is_dataclass(kind) and kind not in accepted:
            raise TypeError(f"{oneof.full_name} has no member for {kind}")
    return members


def choose_member(members: Mapping[str, Codec], name: str, value: Any) -> dict[str, Any]:
    for member, (accepts, write, _) in members.items():
        if isinstance(value, accepts):
            return {member: write(value) if write else value}
    raise InvalidArgumentError(name, f"cannot be {value!r}")


def alternatives(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _scalar_type(field: Any) -> type:
    if field.cpp_type == field.CPPTYPE_STRING:
        return str if field.type == field.TYPE_STRING else bytes
    return {field.CPPTYPE_BOOL: bool, field.CPPTYPE_DOUBLE: float, field.CPPTYPE_FLOAT: float}.get(field.cpp_type, int)


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)
