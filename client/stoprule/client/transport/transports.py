"""The I/O: each transport runs a described call or watch, one by blocking and one on an event loop."""

import asyncio
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Generator
from datetime import timedelta
from typing import Any, ClassVar, TypeVar

import grpc

from stoprule.client.calls.call import Call
from stoprule.client.transport.connection import Connection
from stoprule.client.transport.joining import AsyncJoiner, BlockingJoiner
from stoprule.client.transport.watch import Watch
from stoprule.wire.transport.tls import Tls
from stoprule.wire.types.failures import UnusableClientError
from stoprule.wire.types.status import Announcement

T = TypeVar("T")


class BlockingTransport(Connection):
    _anchor: ClassVar[grpc.Channel | None] = None
    """It never connects. Once its last channel closes gRPC shuts down in the background, and a fork then may hang."""

    def __init__(self, address: str, timeout: float | timedelta, token: str | None, tls: Tls | None) -> None:
        super().__init__(address, timeout, token, tls)
        self.joiner = BlockingJoiner(self.timeout, self.check_usable, self._method, self._run_alone)

    def run(self, call: Call[T]) -> T:
        if call.join and len(parts := call.parts()) > 1:
            return call.join([self.run(part) for part in parts])
        return self._run_alone(call)

    def _run_alone(self, call: Call[T], started: float | None = None) -> T:
        attempts = self._attempts(call, started)
        while True:
            try:
                reply = self._method(call.method)(call.request, timeout=attempts.begin())
            except grpc.RpcError as failure:
                self.check_usable()
                if call.removes and attempts.found_removed(failure):
                    return call.decode(None)
                time.sleep(attempts.pause_after(failure))
            except ValueError:  # How gRPC says that another thread has just closed the channel.
                self.check_usable()
                raise
            else:
                return call.decode(reply)

    def follow(self, watch: Watch) -> Generator[Announcement, None, None]:
        while True:
            try:
                stream = self._method("Watch")(watch.request, timeout=watch.seconds_left())
                try:
                    for message in stream:
                        yield watch.hear(message)
                        self.check_usable()
                    return
                finally:
                    if not self.inherited():
                        stream.cancel()
            except grpc.RpcError as failure:
                self.check_usable()
                time.sleep(watch.pause_after(failure, self.timeout))
            except ValueError:
                self.check_usable()
                raise
            if probe := watch.probe():
                self.run(probe)

    def start(self, work: Callable[[], None]) -> threading.Thread:
        """Run work that makes calls in the background. While it lasts, a forked child is kept from using gRPC."""

        def run() -> None:
            try:
                work()
            finally:
                del self.background[thread]

        thread = threading.Thread(target=run, name="stoprule", daemon=True)
        self.background[thread] = os.getpid()
        thread.start()
        return thread

    def close(self) -> None:
        if channel := self._retire():
            channel.close()

    def _open_channel(self) -> Any:
        BlockingTransport._anchor = BlockingTransport._anchor or self._dial(grpc)
        return self._dial(grpc)


class AsyncTransport(Connection):
    _loop: asyncio.AbstractEventLoop | None = None

    def __init__(self, address: str, timeout: float | timedelta, token: str | None, tls: Tls | None) -> None:
        super().__init__(address, timeout, token, tls)
        self.joiner = AsyncJoiner(self.timeout, self.check_usable, self._method, self._run_alone)

    async def run(self, call: Call[T]) -> T:
        if call.join and len(parts := call.parts()) > 1:
            return call.join([await self.run(part) for part in parts])
        return await self._run_alone(call)

    async def _run_alone(self, call: Call[T], started: float | None = None) -> T:
        attempts = self._attempts(call, started)
        while True:
            try:
                reply = await self._method(call.method)(call.request, timeout=attempts.begin())
            except grpc.RpcError as failure:
                self.check_usable()
                if call.removes and attempts.found_removed(failure):
                    return call.decode(None)
                await asyncio.sleep(attempts.pause_after(failure))
            except asyncio.CancelledError:
                self._explain_cancellation()
                raise
            else:
                return call.decode(reply)

    async def follow(self, watch: Watch) -> AsyncGenerator[Announcement, None]:
        while True:
            stream = self._method("Watch")(watch.request, timeout=watch.seconds_left())
            try:
                async for message in stream:
                    yield watch.hear(message)
                    self.check_usable()
                return
            except grpc.RpcError as failure:
                self.check_usable()
                await asyncio.sleep(watch.pause_after(failure, self.timeout))
            except asyncio.CancelledError:
                self._explain_cancellation()
                raise
            finally:
                stream.cancel()
            if probe := watch.probe():
                await self.run(probe)

    async def close(self) -> None:
        if channel := self._retire():
            await channel.close()

    def _open_channel(self) -> Any:
        Connection._asyncio_process = os.getpid()
        self._loop = asyncio.get_running_loop()
        return self._dial(grpc.aio)

    def check_usable(self) -> None:
        super().check_usable()
        if self._loop not in (None, asyncio.get_running_loop()):
            raise UnusableClientError("this client was first used on another event loop; make one for each loop")

    def _explain_cancellation(self) -> None:
        """Closing a channel cancels its calls. That is an error for their callers, whose tasks nobody cancelled."""
        task = asyncio.current_task()
        if task and not task.cancelling():
            self.check_usable()
