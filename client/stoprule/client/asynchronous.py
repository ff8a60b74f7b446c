"""The asyncio client. Each method is that of the blocking client, awaited."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Mapping
from contextlib import aclosing, closing
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from stoprule.client.calls import catalog_calls, control_calls, create_call, plan_call, pull_calls
from stoprule.client.calls.call import Call, Target
from stoprule.client.calls.joinable import Joinable
from stoprule.client.calls.pull_export import PullExport, PullRow
from stoprule.client.handles import Handle, present, warn_creator
from stoprule.client.local.assigners import AsyncAssigner
from stoprule.client.local.assignment import DEFAULT_QUEUE, Assigning
from stoprule.client.local.sticky_store import AsyncStickyStore, StickyStore
from stoprule.client.transport.connection import DEFAULT_ADDRESS, DEFAULT_TIMEOUT
from stoprule.client.transport.transports import AsyncTransport
from stoprule.client.transport.watch import Watch
from stoprule.policies.core.results import Result
from stoprule.wire.codecs.record_codec import record_to_json
from stoprule.wire.transport.tls import Tls
from stoprule.wire.types.failures import DataLossError
from stoprule.wire.types.history import Change
from stoprule.wire.types.replies import Pull
from stoprule.wire.types.status import Announcement, State, Status

P = ParamSpec("P")
T = TypeVar("T")


def _method(
    describe: Callable[Concatenate[Target, P], Call[T]],
) -> Callable[Concatenate["AsyncExperiment", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncExperiment", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transport.run(describe(self._target, *args, **kwargs))

    present(method, describe, "AsyncExperiment")
    return method


def _joined_method(
    describe: Callable[Concatenate[Target, P], Joinable[T]],
) -> Callable[Concatenate["AsyncExperiment", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncExperiment", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transport.joiner.run(describe(self._target, *args, **kwargs))

    present(method, describe, "AsyncExperiment")
    return method


def _client_method(
    describe: Callable[Concatenate[object, P], Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transport.run(describe(self, *args, **kwargs))

    present(method, describe, "AsyncClient")
    return method


def _creator(
    describe: Callable[Concatenate[object, P], Call[Status]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, "AsyncExperiment"]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> "AsyncExperiment":
        status = await self._transport.run(describe(self, *args, **kwargs))
        warn_creator(status)
        return AsyncExperiment(self._transport, status)

    present(method, describe, "AsyncClient", returns=AsyncExperiment)
    return method


class AsyncExperiment(Handle[AsyncTransport]):
    """`Experiment` for asyncio, from `AsyncClient.create` or `AsyncClient.experiment`."""

    next = _joined_method(pull_calls.next_)
    next_batch = _method(pull_calls.next_batch)
    report = _joined_method(pull_calls.report)
    report_batch = _method(pull_calls.report_batch)
    report_aggregate = _method(pull_calls.report_aggregate)
    alias = _method(pull_calls.alias)
    release = _method(pull_calls.release)
    expire = _method(pull_calls.expire)
    update = _method(control_calls.update)
    pause = _method(control_calls.pause)
    resume = _method(control_calls.resume)
    cancel = _method(control_calls.cancel)
    retire = _method(control_calls.retire)
    add_arm = _method(control_calls.add_arm)
    rollout = _method(control_calls.rollout)
    status = _method(catalog_calls.status)
    prune = _method(catalog_calls.prune)
    delete = _method(catalog_calls.delete)

    async def pulls(self) -> AsyncIterator[Pull]:
        """As `Experiment.pulls`, for `async for`."""
        while (pull := await self.next()).result is None:
            if pull.wait:
                await asyncio.sleep(pull.wait.retry_after.total_seconds())
            else:
                yield pull

    async def local(
        self,
        *,
        fallback: str | None = None,
        store: StickyStore | AsyncStickyStore | None = None,
        max_queue: int = DEFAULT_QUEUE,
    ) -> AsyncAssigner:
        """As `Experiment.local`. The store's methods may be coroutines."""
        core = Assigning(self._target, self._settings, fallback, max_queue, self._transport.clock)
        return await AsyncAssigner(self._transport, core, {} if store is None else store)._start()

    async def history(self) -> list[Change]:
        """As `Experiment.history`."""
        changes, token = await self._transport.run(catalog_calls.history_page(self._target, ""))
        while token:
            more, token = await self._transport.run(catalog_calls.history_page(self._target, token))
            changes += more
        return changes

    async def export(self) -> str:
        """As `Experiment.export`."""
        pages = [await self._transport.run(catalog_calls.export_page(self._target, ""))]
        while token := pages[-1].next_page_token:
            pages.append(await self._transport.run(catalog_calls.export_page(self._target, token)))
        return record_to_json(page.record for page in pages)

    async def export_pulls(self) -> AsyncIterator[PullRow]:
        """As `Experiment.export_pulls`, for `async for`."""
        with closing(PullExport(self._target)) as export:
            for call in export.calls():
                for row in await self._transport.run(call):
                    yield row

    async def wait(self, timeout: float | timedelta | None = None) -> Result:
        """As `Experiment.wait`."""
        watch = Watch(self._target, timeout=timeout)
        if watch.is_instant and (result := (await self.status()).result):
            return result
        async with aclosing(self._transport.follow(watch)) as announcements:
            return (await anext(announcements)).result


class AsyncClient:
    """`Client` for asyncio. The tasks of one event loop may share it: that of its first call.

    Make no call before a fork. gRPC would not work in the child, so every client there raises UnusableClientError.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        timeout: float | timedelta = DEFAULT_TIMEOUT,
        token: str | None = None,
        tls: Tls | None = None,
    ) -> None:
        self._transport = AsyncTransport(address, timeout, token, tls)

    create = _creator(create_call.create)
    plan = _client_method(plan_call.plan)
    forget = _client_method(catalog_calls.forget)

    async def experiment(self, name: str) -> AsyncExperiment:
        """As `Client.experiment`."""
        return AsyncExperiment(self._transport, await self._transport.run(catalog_calls.status(Target(name))))

    async def list(
        self, *, state: State | str | None = None, labels: Mapping[str, str] | None = None
    ) -> AsyncIterator[Status]:
        """As `Client.list`, for `async for`."""
        token = ""
        while True:
            statuses, token = await self._transport.run(catalog_calls.page(state, labels, token))
            for status in statuses:
                yield status
            if not token:
                return

    async def delete(self, name: str) -> None:
        """As `Client.delete`."""
        try:
            await (await self.experiment(name)).delete()
        except DataLossError:
            await self._transport.run(catalog_calls.delete(Target(name)))

    def watch(self, name: str | None = None, *, resume_token: str | None = None) -> AsyncGenerator[Announcement, None]:
        """As `Client.watch`, for `async for`."""
        return self._transport.follow(Watch(None if name is None else Target(name), resume_token))

    async def close(self) -> None:
        """As `Client.close`."""
        for sender in list(self._transport.senders):
            await sender.close()
        await self._transport.close()

    def __repr__(self) -> str:
        return f"<AsyncClient at {self._transport.address}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
