"""Local assignment's I/O: one assigner works with threads, and one on an event loop."""

import asyncio
import atexit
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Generic, Self, SupportsFloat, TypeVar

from stoprule.client.calls import arguments
from stoprule.client.calls.call import Call
from stoprule.client.calls.pull_calls import Unit
from stoprule.client.local.assignment import Assigning, Assignment
from stoprule.client.local.outbox import Deliveries
from stoprule.client.local.sticky_store import AsyncStickyStore, StickyStore, check_store
from stoprule.client.transport.connection import Connection
from stoprule.client.transport.transports import AsyncTransport, BlockingTransport
from stoprule.policies.core.results import Result

C = TypeVar("C", bound=Connection)
S = TypeVar("S")
T = TypeVar("T")
Calls = Callable[[], Iterator[Call[None]]]
_JOIN_SECONDS = 0.5
"""A thread that is retrying through an outage is left to end by itself."""


class _Base(Generic[C, S]):
    def __init__(self, transport: C, core: Assigning, store: S) -> None:
        check_store(store, awaits=isinstance(transport, AsyncTransport))
        self._transport, self._core, self._store = transport, core, store
        # Apart, so that a slow batch cannot let the lease run out.
        self._chores = (core.renewals, core.renewal_pause), (core.outbox.calls, core.send_pause)

    @property
    def result(self) -> Result | None:
        """The experiment's result, as of the last renewal of the lease."""
        return self._core.result

    @property
    def deleted(self) -> bool:
        """Whether the experiment was found deleted. Every unit then gets the fallback, or the answer if it had one.

        While it is used, it says so in the log every minute, as an error.
        """
        return self._core.deleted

    @property
    def deliveries(self) -> Deliveries:
        return self._core.outbox.deliveries

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._core.name!r} at {self._transport.address}>"

    def _check_usable(self) -> None:
        self._core.outbox.check_open()
        self._transport.check_usable()
        self._core.remind()


class Assigner(_Base[BlockingTransport, StickyStore]):
    """Assigns units with no call, from `Experiment.local`. Threads may share it if they may share its store.

    If the process forks while it is open, it and every client raise UnusableClientError in the child.
    It logs trouble to "stoprule.client".
    """

    def __init__(self, transport: BlockingTransport, core: Assigning, store: StickyStore) -> None:
        super().__init__(transport, core, store)
        self._run(core.renewals)
        self._closing = threading.Event()
        in_background = self._chores if transport.clock.runs_by_itself else ()
        self._threads = [transport.start(partial(self._repeat, *chore)) for chore in in_background]
        transport.senders.add(self)
        atexit.register(self.close)

    def assign(
        self, unit: Unit, *, covariate: SupportsFloat | None = None, segments: Mapping[str, object] | None = None
    ) -> Assignment:
        """The arm to serve. Call it when the unit sees the arm: the first call is its exposure.

        A unit that is new when none can be enrolled gets the fallback, then and later. The first call's `covariate`
        counts: a number that was known before the unit saw any arm, and helps to predict its reward. So do its
        `segments`, as for `next`.
        """
        self._check_usable()
        core, unit, proposed = self._core, arguments.unit(unit), None
        known = arguments.covariate(covariate), core.segments(segments)
        if core.is_over:
            return core.fallback()
        if overridden := core.overridden(unit):
            return overridden
        if (stored := self._store.get(core.key(unit))) is None:
            if not core.admits(unit):
                return core.fallback()
            stored = self._store.setdefault(core.key(unit), proposed := core.propose(unit))
        return core.serve(unit, stored, proposed, *known)

    def report(
        self, unit: Unit, reward: SupportsFloat, *, event_time: datetime | None = None, metric: str | None = None
    ) -> bool:
        """Queue a reward that happened at `event_time`, or now. With `metric` it is a value of that further metric.

        It is durable only once sent. False means that it was dropped: the queue is full, or the experiment is deleted.
        Raises InvalidArgumentError if the reward model does not admit the value.
        """
        self._check_usable()
        checked = self._core.reward(unit, reward, event_time, metric)
        return self._core.report(checked, self._store.get(self._core.key(checked.unit)))

    def alias(self, unit: Unit, other: Unit) -> None:
        """Say that two ids are one unit, as after a login. A new id that is not assigned yet then keeps the arm.

        If both ids had been assigned, each goes on seeing its own arm. In a layer, the new id keeps the arm only if it
        is in the range too. Its rewards count either way.
        """
        self._check_usable()
        core, units = self._core, (arguments.unit(unit), arguments.unit(other, "other"))
        if not core.is_over and (shared := core.alias(units, [self._store.get(core.key(each)) for each in units])):
            self._store.setdefault(*shared)

    def flush(self) -> None:
        """Send all that is queued and renew the lease, now. If it raises, what was not sent stays queued."""
        self._check_usable()
        self._core.check_exists()
        self._run(self._core.outbox.calls)
        self._run(self._core.renewals)

    def close(self) -> None:
        """Send all that is queued, and stop. What an outage longer than the client's timeout leaves is dropped.

        Closing the client does this too, and so does the interpreter's exit.
        """
        if self._transport.inherited():  # The queue is the parent's to send.
            return
        self._core.outbox.close()
        self._closing.set()
        try:
            with self._core.tolerating():
                self._run(self._core.outbox.calls)
        finally:
            self._core.outbox.abandon()
            self._transport.senders.discard(self)
            atexit.unregister(self.close)
        for thread in self._threads:
            thread.join(_JOIN_SECONDS)

    def _check_usable(self) -> None:
        super()._check_usable()
        if not self._threads and self._core.outbox.is_crowded:  # Nothing else would send before the clock moves.
            self._catch_up()

    def _catch_up(self) -> None:
        """What the threads do, for a clock that does not run by itself."""
        with self._core.tolerating():
            self._run(self._core.outbox.calls)
            self._run(self._core.renewals)

    def _run(self, calls: Calls) -> None:
        for call in calls():
            self._transport.run(call)

    def _repeat(self, calls: Calls, pause: float) -> None:
        while not self._closing.wait(pause):
            with self._core.tolerating():
                self._run(calls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncAssigner(_Base[AsyncTransport, StickyStore | AsyncStickyStore]):
    """`Assigner` for asyncio, from `AsyncExperiment.local`. The tasks of its client's event loop may share it.

    Close it, or its client, before the loop ends: nothing else sends what is still queued.
    """

    async def _start(self) -> Self:
        await self._run(self._core.renewals)
        self._tasks = [asyncio.create_task(self._repeat(*chore), name="stoprule-assigner") for chore in self._chores]
        self._transport.senders.add(self)
        return self

    async def assign(
        self, unit: Unit, *, covariate: SupportsFloat | None = None, segments: Mapping[str, object] | None = None
    ) -> Assignment:
        """As `Assigner.assign`."""
        self._check_usable()
        core, unit, proposed = self._core, arguments.unit(unit), None
        known = arguments.covariate(covariate), core.segments(segments)
        if core.is_over:
            return core.fallback()
        if overridden := core.overridden(unit):
            return overridden
        if (stored := await _value(self._store.get(core.key(unit)))) is None:
            if not core.admits(unit):
                return core.fallback()
            stored = await _value(self._store.setdefault(core.key(unit), proposed := core.propose(unit)))
        return core.serve(unit, stored, proposed, *known)

    async def report(
        self, unit: Unit, reward: SupportsFloat, *, event_time: datetime | None = None, metric: str | None = None
    ) -> bool:
        """As `Assigner.report`."""
        self._check_usable()
        checked = self._core.reward(unit, reward, event_time, metric)
        return self._core.report(checked, await _value(self._store.get(self._core.key(checked.unit))))

    async def alias(self, unit: Unit, other: Unit) -> None:
        """As `Assigner.alias`."""
        self._check_usable()
        core, units = self._core, (arguments.unit(unit), arguments.unit(other, "other"))
        if core.is_over:
            return
        if shared := core.alias(units, [await _value(self._store.get(core.key(each))) for each in units]):
            await _value(self._store.setdefault(*shared))

    async def flush(self) -> None:
        """As `Assigner.flush`."""
        self._check_usable()
        self._core.check_exists()
        await self._run(self._core.outbox.calls)
        await self._run(self._core.renewals)

    async def close(self) -> None:
        """As `Assigner.close`."""
        if self._transport.inherited():
            return
        self._core.outbox.close()
        for task in self._tasks:
            task.cancel()
        try:
            with self._core.tolerating():
                await self._run(self._core.outbox.calls)
        finally:
            self._core.outbox.abandon()
            self._transport.senders.discard(self)

    async def _run(self, calls: Calls) -> None:
        for call in calls():
            await self._transport.run(call)

    async def _repeat(self, calls: Calls, pause: float) -> None:
        while True:
            await asyncio.sleep(pause)
            with self._core.tolerating():
                await self._run(calls)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _value(reply: T | Awaitable[T]) -> T:
    return await reply if inspect.isawaitable(reply) else reply
