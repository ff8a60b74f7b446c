"""The server's parts with no port, for `EmbeddedClient`. They run on a thread and an event loop of their own."""

import asyncio
import atexit
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message

from stoprule.server.api.dispatcher import Dispatcher
from stoprule.server.api.load import Load
from stoprule.server.api.service import SERVICE, ExperimentService
from stoprule.server.auth.access import EVERYTHING
from stoprule.server.config import Config
from stoprule.server.metrics.process_series import Metrics
from stoprule.server.runtime import sweeper
from stoprule.server.runtime.watchers import Watchers
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import migrator
from stoprule.server.store.database import Database
from stoprule.server.store.sqlite import Sqlite

T = TypeVar("T")


class ClosedError(ValueError):
    """It is a ValueError because that is how gRPC says that a channel is closed."""


class InProcess:
    """Any thread may call it. With no `path`, its store is a temporary file that is removed when it stops."""

    def __init__(self, path: Path | None, clock: Callable[[], int]) -> None:
        self._process, self._lock = os.getpid(), threading.RLock()
        self._is_open, self._stopping = True, asyncio.Event()
        started = Future[None]()
        with ExitStack() as stack:
            database = _open_store(path, stack)
            self._loop = asyncio.new_event_loop()
            stack.callback(self._loop.close)
            self._held = stack.pop_all()
        serving = self._serve(database, clock, started)
        self._thread = threading.Thread(target=self._run, args=(serving, started), name="stoprule", daemon=True)
        atexit.register(self.close)
        self._thread.start()
        started.result()

    def call(self, path: str, body: bytes) -> Future[Message]:
        return self._submit(self._dispatcher.endpoints[path].call(EVERYTHING, body))

    def stream(self, path: str, body: bytes, hear: Callable[[bytes], None]) -> Future[None]:
        async def send(reply: bytes) -> None:
            hear(reply)

        return self._submit(self._dispatcher.endpoints[path].stream(EVERYTHING, body, send))

    def catch_up(self) -> Future[int | None]:
        """Do all that is due by the clock, and say when something next is."""
        return self._submit(sweeper.catch_up(self._writer))

    def stop(self) -> None:
        """Take no more calls, and let those in progress finish. It does not wait, so even a finalizer may call it."""
        if self._process == os.getpid():  # A forked child leaves the store to its parent.
            with self._lock:
                if self._is_open:
                    self._is_open = False
                    self._loop.call_soon_threadsafe(self._stopping.set)

    def close(self) -> None:
        """Stop, and wait until the store is free."""
        self.stop()
        self._thread.join()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._is_open:
                return asyncio.run_coroutine_threadsafe(work, self._loop)
        work.close()
        raise ClosedError

    def _run(self, serving: Coroutine[Any, Any, None], started: Future[None]) -> None:
        try:
            self._loop.run_until_complete(serving)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)
        finally:
            self._held.close()
            atexit.unregister(self.close)

    async def _serve(self, database: Database, clock: Callable[[], int], started: Future[None]) -> None:
        metrics = Metrics()
        self._writer = writer = Writer(database, metrics, clock)
        watchers = Watchers(writer, Config.max_watchers)
        writer.listeners.append(watchers.notice)
        servicers = {SERVICE: ExperimentService(writer, watchers)}
        self._dispatcher = Dispatcher(servicers, None, metrics, Load(Config.max_calls))
        await writer.open()
        chores = [asyncio.create_task(sweeper.sweep(writer)), asyncio.create_task(watchers.poll())]
        own = asyncio.all_tasks()
        started.set_result(None)
        await self._stopping.wait()
        watchers.close()
        for chore in chores:
            chore.cancel()
        await asyncio.gather(*chores, *(asyncio.all_tasks() - own), return_exceptions=True)
        await writer.close()


def _open_store(path: Path | None, stack: ExitStack) -> Database:
    if path:
        database = Sqlite(path)
    else:
        folder = tempfile.mkdtemp(prefix="stoprule-")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        database = Sqlite(Path(folder, "stoprule.db"), durable=False)
    stack.callback(database.close)
    database.take_over()
    migrator.migrate(database)
    return database
