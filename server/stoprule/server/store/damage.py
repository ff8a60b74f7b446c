"""What becomes of stored data that does not decode."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.protobuf.message import DecodeError

from stoprule.wire.types.failures import DataLossError


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Stop an experiment whose stored state does not decode. Starting it afresh would void its guarantee."""
    try:
        yield
    except (ValueError, TypeError, DecodeError) as error:
        raise DataLossError(f"experiment {name!r} is stopped, as its stored state cannot be read: {error}") from error
