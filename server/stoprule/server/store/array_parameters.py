"""PostgreSQL's arrays as parameters. This is many times faster than the driver, which looks at every item's type."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import psycopg
from psycopg.adapt import Dumper

_BYTEA = psycopg.adapters.types["bytea"]


def array_of(kind: str, values: Sequence[Any]) -> object:
    """The `kind` is that of an item: "text", "bytea", or any kind of number. An item may be None."""
    if kind == "bytea":
        return _Blobs(values)
    if kind == "text":  # JSON writes texts and nulls as an array's literal does, unless it needs an escape.
        text = msgspec.json.encode(values).decode()
        return list(values) if "\\" in text else "{" + text[1:-1] + "}"
    if kind == "bigint" and set(map(type, values)) <= {int}:
        return "{" + msgspec.json.encode(values).decode()[1:-1] + "}"
    return "{" + ",".join(map(str, values)).replace("None", "NULL") + "}"


class _Blobs(NamedTuple):
    items: Sequence[bytes | None]


class _BlobsDumper(Dumper):
    format, oid = psycopg.pq.Format.BINARY, _BYTEA.array_oid

    def dump(self, obj: _Blobs) -> bytes:
        """The header says: one dimension, nulls allowed, the items' type, their number, and the first index."""
        items = (b"\xff" * 4 if item is None else len(item).to_bytes(4) + item for item in obj.items)
        return struct.pack("!5i", 1, 1, _BYTEA.oid, len(obj.items), 1) + b"".join(items)


psycopg.adapters.register_dumper(_Blobs, _BlobsDumper)
