"""Dataclasses to protobuf messages and back, by their type hints and the messages' descriptors.

A field of the dataclass goes in the message's field or oneof of the same name:

    bool, int, float, str, bytes    a scalar, which is `optional` if it may be None or its default is not 0
    an Enum or Literal              an enum, where `Fate.LATE` and "late" are FATE_LATE
    datetime, timedelta             Timestamp, Duration
    a dataclass                     a message
    tuple[X, ...], Sequence[X]      a repeated field
    Mapping[K, X]                   a map, which is read in the order of its keys
    a union                         a oneof, where each dataclass goes in the message that has its name

A map cannot hold a map, a list or a oneof, so any of those may be wrapped in a message with nothing else. A property
is written if the message has a field for it, and is not read. What is unset takes the dataclass's default.

Each pair of types is worked out once, and one that does not fit is a TypeError on import.
"""

from collections.abc import Collection, Mapping
from dataclasses import MISSING, Field, fields
from functools import partial
from types import NoneType
from typing import Any, Generic, TypeVar, get_type_hints

from google.protobuf.message import Message

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.presence import OMIT_DEFAULT
from stoprule.wire.codecs.field_codecs import Codec, Convert, alternatives, choose_member, field_codec, member_codecs

T = TypeVar("T")
M = TypeVar("M", bound=Message)


class Converter(Generic[T, M]):
    """The caller converts the fields that are named in `by_hand`, and passes their values as keywords.

    With a `name`, an error calls a field `name.field`.
    """

    def __init__(self, record: type[T], message: type[M], *, by_hand: Collection[str] = (), name: str = "") -> None:
        self._message = message
        self._layout = _Layout(record, message.DESCRIPTOR, name, by_hand)

    def to_proto(self, record: T, /, **by_hand: Any) -> M:
        return self._message(**self._layout.write(record), **by_hand)

    def from_proto(self, message: M, /, **by_hand: Any) -> T:
        """Raises InvalidArgumentError, naming the field at fault."""
        record: T = self._layout.read(message, by_hand)
        return record


class _Layout:
    """Where each field of one dataclass goes in one message. With a `name`, an error calls a field `name.field`."""

    def __init__(self, record: Any, descriptor: Any, name: str, by_hand: Collection[str] = ()) -> None:
        self._record, self._prefix = record, f"{name}." if name else ""
        self._copied: list[str] = []
        """The scalars that are the same on both sides."""
        self._writers: list[tuple[str, Convert | None, Any]] = []
        """Each other field, how it is written, and the value that is left out."""
        self._oneofs: list[tuple[str, Convert, Any]] = []
        self._always: list[tuple[str, Convert]] = []
        self._if_present: list[tuple[str, str, Convert | None]] = []
        """The message's field, the dataclass's, and how it is read."""
        self._if_not_empty: list[tuple[str, Convert | None]] = []
        self._required: list[str] = []
        self._defaults: dict[str, Any] = {}

        hints = get_type_hints(record)
        unplaced = {own.name: own for own in fields(record) if own.name not in by_hand}
        placed = set(by_hand)
        for oneof in descriptor.oneofs:
            if oneof.name in unplaced:
                self._add_oneof(oneof, hints[oneof.name], unplaced.pop(oneof.name))
                placed.update(member.name for member in oneof.fields)
        for field in descriptor.fields:
            if field.name in unplaced:
                self._add_field(field, hints[field.name], unplaced.pop(field.name))
            elif field.name not in placed:
                self._add_property(field)
        if unplaced:
            raise TypeError(f"{descriptor.full_name} has no field for {record.__name__}.{min(unplaced)}")
        self._needs_init = (
            bool(by_hand)
            or hasattr(record, "__post_init__")
            or "__slots__" in vars(record)
            or any(own.default_factory is not MISSING for own in fields(record))
        )
        if not self._needs_init:  # Then `vars` has the fields in their usual order.
            self._defaults = {own.name: own.default for own in fields(record)} | self._defaults

    def write(self, record: Any) -> dict[str, Any]:
        """The message's fields as keywords. Protobuf takes a nested message in this form too, and faster."""
        values = {}
        for name in self._copied:
            values[name] = getattr(record, name)
        for name, write, omitted in self._writers:
            if (value := getattr(record, name)) is not None and (omitted is None or value != omitted):
                values[name] = write(value) if write else value
        for name, choose, omitted in self._oneofs:
            if (value := getattr(record, name)) is not None and (omitted is None or value != omitted):
                values.update(choose(value))
        return values

    def read(self, message: Any, by_hand: Mapping[str, Any] | None = None) -> Any:
        values = self._defaults.copy()
        for name in self._copied:
            values[name] = getattr(message, name)
        for name, convert in self._always:
            values[name] = convert(getattr(message, name))
        for source, name, read in self._if_present:
            if message.HasField(source):
                values[name] = read(getattr(message, source)) if read else getattr(message, source)
        for name, read in self._if_not_empty:
            if value := getattr(message, name):
                values[name] = read(value) if read else value
        for name in self._required:
            if values.get(name, MISSING) is MISSING:
                raise InvalidArgumentError(self._prefix + name, "is required")
        if self._needs_init:
            return self._record(**values | dict(by_hand or {}))
        # With nothing to check, it is filled in as `copy` would. A frozen dataclass's `__init__` takes twice as long.
        record = object.__new__(self._record)
        record.__dict__.update(values)
        return record

    def _add_oneof(self, oneof: Any, hint: Any, declared: Field[Any]) -> None:
        members = member_codecs(oneof, hint, lambda member: self._prefix + member.name, _nested)
        omitted = declared.default if declared.metadata == OMIT_DEFAULT else None
        self._oneofs.append((oneof.name, partial(choose_member, members, self._prefix + oneof.name), omitted))
        self._if_present += [(member, oneof.name, codec.read) for member, codec in members.items()]
        self._add_default(hint, declared)

    def _add_field(self, field: Any, hint: Any, declared: Field[Any]) -> None:
        name, (accepts, write, read) = field.name, field_codec(field, hint, self._prefix + field.name, _nested)
        if not declared.init:
            self._writers.append((name, write, None))
            return
        may_be_none = NoneType in alternatives(hint)
        has_default = declared.default is not MISSING or declared.default_factory is not MISSING
        is_bare_scalar = not (read or field.has_presence)
        if is_bare_scalar and not may_be_none and not (has_default and declared.default):
            self._copied.append(name)
            return
        if is_bare_scalar and accepts is not str:
            raise TypeError(f"{field.full_name} must be `optional`, or else 0 would be read as unset")
        self._writers.append((name, write, declared.default if declared.metadata == OMIT_DEFAULT else None))
        if read and not may_be_none and (field.is_repeated or not has_default):
            self._always.append((name, read))  # A required message that is unset then says what it lacks.
            return
        if field.has_presence:
            self._if_present.append((name, name, read))
        else:
            self._if_not_empty.append((name, read))
        self._add_default(hint, declared)

    def _add_property(self, field: Any) -> None:
        attribute = getattr(self._record, field.name, None)
        getter = getattr(attribute, "fget", None) or getattr(attribute, "func", None)
        if getter is None:
            raise TypeError(f"{self._record.__name__} has no field or property for {field.full_name}")
        codec = field_codec(field, get_type_hints(getter)["return"], self._prefix + field.name, _nested)
        self._writers.append((field.name, codec.write, None))

    def _add_default(self, hint: Any, declared: Field[Any]) -> None:
        if declared.default is not MISSING:
            self._defaults[declared.name] = declared.default
        elif declared.default_factory is not MISSING:
            return
        elif NoneType in alternatives(hint):
            self._defaults[declared.name] = None
        else:
            self._required.append(declared.name)


def _nested(record: type, descriptor: Any, name: str) -> Codec:
    layout = _Layout(record, descriptor, name)
    return Codec(record, layout.write, layout.read)
