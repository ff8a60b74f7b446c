"""The blocking client, on a transport that leads to this process."""

import os
import weakref
from contextlib import suppress
from pathlib import Path

from stoprule.client.blocking import Client
from stoprule.client.transport.connection import DEFAULT_TIMEOUT
from stoprule.client.transport.transports import BlockingTransport
from stoprule.embedded.channel import Channel
from stoprule.embedded.clock import ManualClock
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.in_process import ClosedError, InProcess
from stoprule.server.store.addresses import sqlite_path
from stoprule.wire.types.failures import UnusableClientError


class EmbeddedTransport(BlockingTransport):
    def __init__(self, path: Path | None, clock: ManualClock | None) -> None:
        super().__init__("this process", DEFAULT_TIMEOUT, None, None)
        self.clock = clock or self.clock
        self._service = InProcess(path, self.clock.time_ns)
        self._method("Check")  # This opens the channel, which `close` closes and a fork makes unusable.
        weakref.finalize(self, self._service.stop).atexit = False  # At the exit, assigners must first send.
        if clock:
            clock._lead(self)

    def flush(self) -> None:
        for sender in list(self.senders):
            self.check_usable()
            sender._catch_up()

    def catch_up(self) -> int | None:
        with suppress(ClosedError):
            if not self._closed:
                self.check_usable()
                return self._service.catch_up().result()
        return None

    def check_usable(self) -> None:
        if self.inherited():
            raise UnusableClientError("an EmbeddedClient cannot cross a fork; make one in each worker, or run a server")
        super().check_usable()

    def _open_channel(self) -> Channel:
        return Channel(self._service)


class EmbeddedClient(Client):
    """A `Client` that needs no server: the same engine and the same store run in this process, with no port.

    `db` is a SQLite file, which `stoprule serve --db` can serve once this client is closed. With no `db`, nothing is
    kept after that. With a `clock`, time passes only when that clock is advanced.

    It is thread-safe, and works whether or not an event loop is running.

    It cannot cross a fork, and has no tokens, webhooks or metrics. Its `plan` has none of a server's limits.
    """

    def __init__(self, db: str | os.PathLike[str] | None = None, clock: ManualClock | None = None) -> None:
        if not isinstance(clock, ManualClock | None):
            raise InvalidArgumentError("clock", f"must be a ManualClock, not a {type(clock).__name__}")
        self._path = None if db is None else _file(db)
        self._transport = EmbeddedTransport(self._path, clock)

    def __repr__(self) -> str:
        return f"<EmbeddedClient of {str(self._path)!r}>" if self._path else "<EmbeddedClient that keeps nothing>"


def _file(db: object) -> Path:
    problem = "must be the path of a SQLite file, or None to keep nothing"
    if not isinstance(db, str | os.PathLike) or db in ("", ":memory:"):
        raise InvalidArgumentError("db", problem)
    return sqlite_path("db", os.fspath(db), problem).expanduser()
