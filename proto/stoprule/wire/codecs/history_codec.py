"""Entries of a history to messages and back."""

from typing import Any

from google.protobuf.json_format import MessageToDict

from stoprule.v1 import history_pb2
from stoprule.wire.codecs.converter import Converter
from stoprule.wire.types.history import Change

_CHANGES = Converter(Change, history_pb2.Change, by_hand=("before", "after"))


def change_to_proto(change: Change) -> history_pb2.Change:
    message = _CHANGES.to_proto(change)
    message.before.update(change.before)
    message.after.update(change.after)
    return message


def change_from_proto(message: history_pb2.Change) -> Change:
    before, after = (_plain(MessageToDict(values)) for values in (message.before, message.after))
    return _CHANGES.from_proto(message, before=before, after=after)


def _plain(value: Any) -> Any:
    """A Struct has no order and no integers. A history should read the same each time, and a count should be whole."""
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in sorted(value)}
    return int(value) if isinstance(value, float) and value.is_integer() else value
