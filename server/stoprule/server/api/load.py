"""How much a server takes on at once. Past a limit it refuses at once, rather than let every caller wait."""

from stoprule.wire.transport.channel import MAX_MESSAGE_BYTES
from stoprule.wire.types.failures import ResourceExhaustedError

MAX_BYTES_IN_PROGRESS = 4 * MAX_MESSAGE_BYTES


class Load:
    """The unary calls in progress."""

    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self._calls = self._bytes = 0

    def admit(self, size: int) -> None:
        if self._calls >= self._max_calls:
            raise _overloaded(f"{self._max_calls:,} calls in progress (--max-calls)")
        self.grow(size)
        self._calls += 1

    def grow(self, size: int) -> None:
        """Take on more bytes of a call."""
        if self._bytes + size > MAX_BYTES_IN_PROGRESS:
            raise _overloaded(f"{MAX_BYTES_IN_PROGRESS // 2**20} MiB of requests in progress")
        self._bytes += size

    def release(self, size: int) -> None:
        self._calls -= 1
        self._bytes -= size


def _overloaded(limit: str) -> ResourceExhaustedError:
    return ResourceExhaustedError(f"the server is at its limit of {limit}; try again shortly")
