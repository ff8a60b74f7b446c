"""A provider's threads: one delivers events, and one watches whether the server is up."""

import atexit
import threading
from collections.abc import Callable
from itertools import count

from google.protobuf.empty_pb2 import Empty

from stoprule.client.blocking import Client
from stoprule.client.calls.call import Call
from stoprule.client.local.sticky_store import StickyStore
from stoprule.client.local.trouble_log import TroubleLog
from stoprule.client.openfeature.event_queue import EventQueue
from stoprule.policies.core.errors import StopruleError
from stoprule.wire.types.failures import DeadlineExceededError, UnavailableError

SEND_PAUSE, LOOK_PAUSE, CHECK_SECONDS = 0.25, 1.0, 2.0
_LOOKS_PER_CHECK = 4
_FAILURES_OF_AN_OUTAGE = 2
"""One failed check may be a replica that is stopping, or a restart that calls will ride out."""
_SERVING = 1
_JOIN_SECONDS = 0.5


class Chores:
    """They run until `close`, which closing the client and the interpreter's exit both call."""

    def __init__(self, client: Client, store: StickyStore, log: TroubleLog, look: Callable[[bool], None]) -> None:
        """`look` is called every second, with `is_down`."""
        self._transport, self._log, self._look = client._transport, log, look
        self.events = EventQueue(client, store, log)
        self._failures = 0
        self._closing = threading.Event()
        self._sender, self._watcher = self._transport.start(self._send), self._transport.start(self._watch)
        self._transport.senders.add(self)
        atexit.register(self.close)

    @property
    def is_down(self) -> bool:
        return self._failures >= _FAILURES_OF_AN_OUTAGE

    def close(self) -> None:
        """Send the events that are queued. What an outage longer than the client's timeout leaves is dropped."""
        if self._transport.inherited() or self not in self._transport.senders:  # A child leaves them to its parent.
            return
        self.events.close()
        self._closing.set()
        self._sender.join(self._transport.timeout)
        self._watcher.join(_JOIN_SECONDS)
        self._transport.senders.discard(self)
        atexit.unregister(self.close)
        if self.events.size:
            self._log.error(f"{self.events.size:,} tracked events were dropped unsent")

    def _catch_up(self) -> None:
        """Send all that is queued, unless there is an outage."""
        while self.events.size and self.events.deliver():
            pass

    def _send(self) -> None:
        while not self._closing.wait(SEND_PAUSE):
            self.events.deliver()
        self._catch_up()

    def _watch(self) -> None:
        for turn in count():
            if self._closing.wait(LOOK_PAUSE):
                return
            if self._failures or turn % _LOOKS_PER_CHECK == 0:
                self._failures = 0 if self._is_serving() else self._failures + 1
            if not self._closing.is_set():
                self._look(self.is_down)

    def _is_serving(self) -> bool:
        try:
            check = Call("Check", Empty(), lambda reply: reply.value, timeout=CHECK_SECONDS, may_be_blocked=True)
            return bool(self._transport.run(check) == _SERVING)
        except (UnavailableError, DeadlineExceededError):
            return False
        except StopruleError:  # A gateway that does not pass the check on says nothing about the server.
            return True
