"""The time as the SDK reads it, for leases and events. Timeouts and retries always go by the real time."""

import time


class Clock:
    """This machine's clock. Only an embedded client can have another."""

    runs_by_itself = True
    """If it does not, then whoever moves it also sends the queues and renews the leases."""

    def time_ns(self) -> int:
        """Nanoseconds since 1970."""
        return time.time_ns()

    def monotonic(self) -> float:
        """Seconds since any moment. It never goes back."""
        return time.monotonic()
