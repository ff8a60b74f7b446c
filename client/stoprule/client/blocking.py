"""The blocking client."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from datetime import timedelta
from typing import Concatenate, ParamSpec, Self, TypeVar

from stoprule.client.calls import catalog_calls, control_calls, create_call, plan_call, pull_calls
from stoprule.client.calls.call import Call, Target
from stoprule.client.calls.joinable import Joinable
from stoprule.client.calls.pull_export import PullExport, PullRow
from stoprule.client.handles import Handle, present, warn_creator
from stoprule.client.local.assigners import Assigner
from stoprule.client.local.assignment import DEFAULT_QUEUE, Assigning
from stoprule.client.local.sticky_store import StickyStore
from stoprule.client.transport.connection import DEFAULT_ADDRESS, DEFAULT_TIMEOUT
from stoprule.client.transport.transports import BlockingTransport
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


def _method(describe: Callable[Concatenate[Target, P], Call[T]]) -> Callable[Concatenate["Experiment", P], T]:
    def method(self: "Experiment", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transport.run(describe(self._target, *args, **kwargs))

    present(method, describe, "Experiment")
    return method


def _joined_method(
    describe: Callable[Concatenate[Target, P], Joinable[T]],
) -> Callable[Concatenate["Experiment", P], T]:
    def method(self: "Experiment", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transport.joiner.run(describe(self._target, *args, **kwargs))

    present(method, describe, "Experiment")
    return method


def _client_method(describe: Callable[Concatenate[object, P], Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transport.run(describe(self, *args, **kwargs))

    present(method, describe, "Client")
    return method


def _creator(
    describe: Callable[Concatenate[object, P], Call[Status]],
) -> Callable[Concatenate["Client", P], "Experiment"]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> "Experiment":
        status = self._transport.run(describe(self, *args, **kwargs))
        warn_creator(status)
        return Experiment(self._transport, status)

    present(method, describe, "Client", returns=Experiment)
    return method


class Experiment(Handle[BlockingTransport]):
    """One experiment, from `Client.create` or `Client.experiment`. Threads may share it.

    Once the experiment is deleted every call raises NotFoundError, even if another has taken its name.
    """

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

    def pulls(self) -> Iterator[Pull]:
        """Assigned pulls, until there is a result. It sleeps whenever the server says to wait."""
        while (pull := self.next()).result is None:
            if pull.wait:
                time.sleep(pull.wait.retry_after.total_seconds())
            else:
                yield pull

    def local(
        self, *, fallback: str | None = None, store: StickyStore | None = None, max_queue: int = DEFAULT_QUEUE
    ) -> Assigner:
        """Start assigning units in this process, for an experiment with a `lease`. Close the assigner when done.

        Units that cannot be enrolled get `fallback`: by default the control, or else the best arm so far. `store`
        remembers each unit's arm, by default in memory. At most `max_queue` exposures and rewards await the server.

        It takes the first lease before it returns, and so raises UnavailableError if the server is down.
        """
        core = Assigning(self._target, self._settings, fallback, max_queue, self._transport.clock)
        return Assigner(self._transport, core, {} if store is None else store)

    def history(self) -> list[Change]:
        """Each change, oldest first: its `time`, `actor` and `action`, and the values `before` and `after`."""
        changes, token = self._transport.run(catalog_calls.history_page(self._target, ""))
        while token:
            more, token = self._transport.run(catalog_calls.history_page(self._target, token))
            changes += more
        return changes

    def export(self) -> str:
        """The settings, epochs, history and any result as JSON. `stoprule verify` recomputes its certificate."""
        pages = [self._transport.run(catalog_calls.export_page(self._target, ""))]
        while token := pages[-1].next_page_token:
            pages.append(self._transport.run(catalog_calls.export_page(self._target, token)))
        return record_to_json(page.record for page in pages)

    def export_pulls(self) -> Iterator[PullRow]:
        """A row for each pull issued so far, in order. It needs the scope `admin`, and its memory stays flat."""
        with closing(PullExport(self._target)) as export:
            for call in export.calls():
                yield from self._transport.run(call)

    def wait(self, timeout: float | timedelta | None = None) -> Result:
        """The result, once there is one. Raises DeadlineExceededError after `timeout` seconds.

        It reconnects by itself. With no `timeout`, an outage longer than the client's timeout raises UnavailableError.
        """
        watch = Watch(self._target, timeout=timeout)
        if watch.is_instant and (result := self.status().result):
            return result
        with closing(self._transport.follow(watch)) as announcements:
            return next(announcements).result


class Client:
    """A connection to a stoprule server. It is thread-safe: share one between all the threads of a process.

    `timeout` is the deadline of each call, in seconds. Until then a call is retried if the server is unavailable or
    silent, and counts once however often it is sent. Every failure is a StopruleError.

    `token` is for a server that runs with --tokens, and `tls` for one that runs with --tls-cert.

    It connects on first use. If that was before a fork, calls in the child raise UnusableClientError: make a new one.

    It replaces a silent connection within 15 seconds, and follows `https_proxy` except to loopback.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        timeout: float | timedelta = DEFAULT_TIMEOUT,
        token: str | None = None,
        tls: Tls | None = None,
    ) -> None:
        self._transport = BlockingTransport(address, timeout, token, tls)

    create = _creator(create_call.create)
    plan = _client_method(plan_call.plan)
    forget = _client_method(catalog_calls.forget)

    def experiment(self, name: str) -> Experiment:
        """Attach to the experiment that has this name now."""
        return Experiment(self._transport, self._transport.run(catalog_calls.status(Target(name))))

    def list(self, *, state: State | str | None = None, labels: Mapping[str, str] | None = None) -> Iterator[Status]:
        """The experiments in `state` that have all of `labels`, oldest first. Pages are fetched as they are needed."""
        token = ""
        while True:
            statuses, token = self._transport.run(catalog_calls.page(state, labels, token))
            yield from statuses
            if not token:
                return

    def delete(self, name: str) -> None:
        """Remove the experiment that has this name now, and all its data."""
        try:
            self.experiment(name).delete()  # By uid, so that a retry cannot remove a successor.
        except DataLossError:
            self._transport.run(catalog_calls.delete(Target(name)))

    def watch(self, name: str | None = None, *, resume_token: str | None = None) -> Generator[Announcement, None, None]:
        """Every result, past and future, in order; or only that of `name`. `resume_token` skips those heard already.

        It reconnects with no gap and no repeat. An outage longer than the client's timeout raises UnavailableError.
        """
        return self._transport.follow(Watch(None if name is None else Target(name), resume_token))

    def close(self) -> None:
        """Close its assigners, and disconnect. Calls in progress, and any made later, raise UnusableClientError."""
        for sender in list(self._transport.senders):
            sender.close()
        self._transport.close()

    def __repr__(self) -> str:
        return f"<Client at {self._transport.address}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
