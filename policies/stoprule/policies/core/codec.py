"""Dataclasses and arrays to bytes and back, as MessagePack. Nothing is ever unpickled."""

from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def encode(value: object) -> bytes:
    return _ENCODER.encode(value)


def decode(data: bytes, kind: type[T]) -> T:
    """Raises ValueError unless `data` holds a `kind`."""
    try:
        return msgspec.msgpack.decode(data, type=kind, dec_hook=_unpack_array)
    except msgspec.MsgspecError as error:
        raise ValueError(str(error)) from error


def _pack_array(value: np.ndarray[Any, Any] | np.generic) -> object:
    if isinstance(value, np.generic):
        return value.item()
    return value.dtype.str, value.shape, value.tobytes()


def _unpack_array(_: type, packed: Any) -> np.ndarray[Any, Any]:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_pack_array)
