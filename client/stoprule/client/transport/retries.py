"""When to try a call again, and when to give up."""

import random
import time
from typing import Any

from grpc import StatusCode

from stoprule.policies.core.errors import StopruleError
from stoprule.wire.transport.rpc_status import from_rpc_error, is_from_server
from stoprule.wire.types.failures import DeadlineExceededError, UnavailableError

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
SHORTEST_ATTEMPT = 1.0

_TRANSIENT = (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED)
# How a gateway turns a call away, whether by its rules or because it has no route at the moment.
_BLOCKED = (StatusCode.UNIMPLEMENTED, StatusCode.NOT_FOUND, StatusCode.PERMISSION_DENIED, StatusCode.UNAUTHENTICATED)
_jitter = random.SystemRandom()  # It leaves the caller's seeded generator alone, and differs in each forked worker.


def check_transient(failure: Any) -> None:
    """Raise the typed error for a failed attempt, unless another attempt may succeed.

    Only the server can refuse a call. A gateway's code says nothing of the experiment, nor of whether the call counted.
    """
    if (is_from_server(failure) and failure.code() not in _TRANSIENT) or _is_too_large(failure):
        raise from_rpc_error(failure) from None


def is_blocked(failure: Any) -> bool:
    """Whether a gateway would not pass the call on."""
    return failure.code() in _BLOCKED and not is_from_server(failure)


def is_unknown_method(failure: Any) -> bool:
    """Whether it reached a server that lacks its method. These are gRPC's own words."""
    return failure.code() is StatusCode.UNIMPLEMENTED and failure.details() == "Method not found!"


def outage_of(failure: Any) -> str:
    if failure.code() is StatusCode.UNAVAILABLE or is_from_server(failure):
        return str(failure.details())
    return f"gRPC or a gateway answered {failure.code().name}: {failure.details()}"


def _is_too_large(failure: Any) -> bool:
    """gRPC keeps the limit on a message's size itself, so that refusal has no details."""
    return failure.code() is StatusCode.RESOURCE_EXHAUSTED and "larger than max" in (failure.details() or "")


def backoff(failures: int) -> float:
    """The seconds to pause after that many failures in a row."""
    return _jitter.uniform(0.5, 1) * min(LONGEST_PAUSE, FIRST_PAUSE * 2.0 ** min(failures - 1, 10))


def first_patience(timeout: float) -> float:
    """The seconds that a first attempt may take. A lost reply must leave time to ask again."""
    return max(SHORTEST_ATTEMPT, timeout / 4)


class Attempts:
    """The attempts at one call, which share one deadline."""

    def __init__(
        self, address: str, timeout: float, *, may_be_blocked: bool = False, started: float | None = None
    ) -> None:
        self._address, self._may_be_blocked = address, may_be_blocked
        self._timeout = timeout
        self._deadline = (started or time.monotonic()) + timeout
        self._patience = first_patience(timeout)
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
        return self._failures > 0 and failure.code() is StatusCode.NOT_FOUND and is_from_server(failure)

    def pause_after(self, failure: Any) -> float:
        """The seconds to pause before the next attempt. Raises if the failure is final."""
        if self._may_be_blocked and is_blocked(failure):
            raise from_rpc_error(failure) from None
        check_transient(failure)
        self._failures += 1
        if failure.code() is StatusCode.DEADLINE_EXCEEDED:
            self._patience *= 2  # The server may only be slow.
        else:
            self._outage = outage_of(failure)
        return max(0, min(backoff(self._failures), self._deadline - time.monotonic()))

    def _expired(self) -> StopruleError:
        if self._outage is None:
            return DeadlineExceededError(f"{self._address} did not reply within {self._timeout:g} s")
        return UnavailableError(f"{self._address} was unavailable for {self._timeout:g} s: {self._outage}")
