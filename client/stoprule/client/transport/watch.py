"""A stream of results that outlives its connections, without I/O."""

import time
from datetime import timedelta
from typing import Any

from stoprule.client.calls import arguments, catalog_calls
from stoprule.client.calls.call import Call, Target
from stoprule.client.transport.retries import backoff, check_transient, is_blocked, outage_of
from stoprule.policies.core.errors import check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.v1.service_pb2 import WatchRequest, WatchResponse
from stoprule.wire.codecs.status_codec import announcement_from_proto
from stoprule.wire.types.failures import DeadlineExceededError, UnavailableError
from stoprule.wire.types.status import Announcement


class Watch:
    """Where a watcher has got to, and how long it may go on."""

    def __init__(
        self, experiment: Target | None, resume_token: str | None = None, timeout: float | timedelta | None = None
    ) -> None:
        self._experiment = experiment
        self._failures, self._blocked_seconds = 0, 0.0
        self._timeout = None if timeout is None else arguments.seconds(timeout)
        self._started = time.monotonic()
        self.request = WatchRequest(name=experiment.name, uid=experiment.uid) if experiment else WatchRequest()
        if resume_token is not None:
            check_text("resume_token", resume_token, longest=MAX_NAME, empty=True)
            self.request.resume_token = resume_token

    @property
    def is_instant(self) -> bool:
        """With no time at all, even a result that is already there could not arrive by the stream."""
        return self._timeout == 0

    def seconds_left(self) -> float | None:
        """None if there is no limit. Raises once the time is up."""
        if self._timeout is None:
            return None
        left = self._started + self._timeout - time.monotonic()
        if left <= 0:
            raise DeadlineExceededError(f"experiment {self.request.name!r} gave no result within {self._timeout:g} s")
        return left

    def hear(self, message: WatchResponse) -> Announcement:
        self._failures, self._blocked_seconds = 0, 0.0
        self.request.resume_token = message.resume_token
        return announcement_from_proto(message)

    def pause_after(self, failure: Any, patience: float) -> float:
        """The seconds to pause before reconnecting. Raises if the failure is final.

        A gateway may pass other calls and never this one, so its refusals are final after `patience` seconds of them.
        """
        check_transient(failure)
        self._failures += 1
        pause = backoff(self._failures)
        self._blocked_seconds = self._blocked_seconds + pause if is_blocked(failure) else 0
        if self._blocked_seconds > patience:
            raise UnavailableError(f"Watch was unavailable for {patience:g} s: {outage_of(failure)}") from None
        return min(pause, self.seconds_left() or pause)

    def probe(self) -> Call[Any] | None:
        """A call that must succeed before reconnecting, so that a watch with no limit still notices a lasting outage.

        The stream cannot show that itself: a healthy one may be silent for weeks.
        """
        if self._timeout is not None:
            return None
        return (
            catalog_calls.status(self._experiment) if self._experiment else catalog_calls.page(None, None, "", size=1)
        )
