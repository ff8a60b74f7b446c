"""When to try a call again, and when to give up."""

import random
import time
from typing import Any

from grpc import StatusCode

from stoprule.policies.core.errors import StopruleError
from stoprule.wire.transport.rpc_status import details_of, from_rpc_error
from stoprule.wire.types.failures import DeadlineExceededError, UnavailableError

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
SHORTEST_ATTEMPT = 1.0

# A server that is stopping cancels the calls that it has not begun.
_TRANSIENT = (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED)
# How a stream that a proxy resets arrives. The server's own INTERNAL differs in that it has details.
_CUT_OFF = (StatusCode.INTERNAL, StatusCode.UNKNOWN)
_jitter = random.SystemRandom()  # It leaves the caller's seeded generator alone, and differs in each forked worker.


def check_transient(failure: Any) -> None:
    """Raise the typed error for a failed attempt, unless another attempt may succeed."""
    cut_off = failure.code() in _CUT_OFF and details_of(failure) is None
    if failure.code() not in _TRANSIENT and not cut_off:
        raise from_rpc_error(failure) from None


def backoff(failures: int) -> float:
    """The seconds to pause after that many failures in a row."""
    return _jitter.uniform(0.5, 1) * min(LONGEST_PAUSE, FIRST_PAUSE * 2.0 ** min(failures - 1, 10))


class Attempts:
    """The attempts at one call, which share one deadline."""

    def __init__(self, address: str, timeout: float) -> None:
        self._address = address
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._patience = max(SHORTEST_ATTEMPT, timeout / 4)  # A lost reply must leave time to ask again.
        self._failures = 0
        self._outage: str | None = None

    def begin(self) -> float:
        """The seconds that the next attempt may take. Raises if there are none left."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise self._expired()
        return min(left, self._patience)

    def found_removed(self, failure: Any) -> bool:
        """Whether this is a retry that found its experiment gone."""
        return self._failures > 0 and failure.code() is StatusCode.NOT_FOUND

    def pause_after(self, failure: Any) -> float:
        """The seconds to pause before the next attempt. Raises if the failure is final."""
        check_transient(failure)
        self._failures += 1
        if failure.code() is StatusCode.DEADLINE_EXCEEDED:
            self._patience *= 2  # The server may only be slow.
        else:
            self._outage = failure.details()
        return max(0, min(backoff(self._failures), self._deadline - time.monotonic()))

    def _expired(self) -> StopruleError:
        if self._outage is None:
            return DeadlineExceededError(f"{self._address} did not reply within {self._timeout:g} s")
        return UnavailableError(f"{self._address} was unavailable for {self._timeout:g} s: {self._outage}")
