"""Tracked events on their way to the server. Their callers never wait for it, nor for the sticky store."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from stoprule.client.blocking import Client, Experiment
from stoprule.client.calls.call import Call
from stoprule.client.local.assignment import DEFAULT_QUEUE, to_send
from stoprule.client.local.outbox import reward_requests
from stoprule.client.local.reward_tables import Reward
from stoprule.client.local.sticky_store import StickyStore, key_of
from stoprule.client.local.trouble_log import TroubleLog
from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.policies.design.rewards import Binary
from stoprule.v1.pulls_pb2 import FATE_INVALID, ReportBatchRequest
from stoprule.wire.types import failures

_PASSING = (
    failures.UnavailableError,
    failures.DeadlineExceededError,
    failures.ResourceExhaustedError,
    failures.UnauthenticatedError,
)
"""The failures after which the same events may yet be taken."""


@dataclass
class _Shipment:
    events: list[Reward]
    requests: deque[ReportBatchRequest] | None = None
    """Those still to be acknowledged. Each keeps its id through an outage, so that it counts once."""


class EventQueue:
    """Any thread may add to it or deliver. An event is for whichever experiment has its name by then."""

    def __init__(self, client: Client, store: StickyStore, log: TroubleLog) -> None:
        self._client, self._store, self._log = client, store, log
        self._lock, self._delivering = threading.Lock(), threading.Lock()
        self._waiting: dict[str, list[Reward]] = {}
        self._shipments: dict[str, _Shipment] = {}
        self._experiments: dict[str, Experiment] = {}
        self._closed = False
        self.size = 0

    def add(self, name: str, event: Reward) -> None:
        with self._lock:
            if self.size < DEFAULT_QUEUE and not self._closed:
                self._waiting.setdefault(name, []).append(event)
                self.size += 1
                return
        cause = "the provider is shut down" if self._closed else "the queue is full"
        self._log.warn(f"experiment {name!r}: events are dropped", cause)

    def discard(self, name: str, unit: str, before: int) -> None:
        """Forget what a unit did just before its exposure, which the server would put down to the clocks, and count."""
        with self._lock:
            if waiting := self._waiting.get(name):
                self._waiting[name] = [event for event in waiting if event.unit != unit or event.micros > before]
                self.size -= len(waiting) - len(self._waiting[name])

    def close(self) -> None:
        with self._lock:
            self._closed = True

    def deliver(self) -> bool:
        """Send a shipment for each experiment. False if any must be tried again later."""
        with self._delivering:
            return self._deliver()

    def _deliver(self) -> bool:
        with self._lock:
            for name in self._waiting.keys() - self._shipments.keys():
                self._shipments[name] = _Shipment(self._waiting.pop(name))
        succeeded = True
        for name, shipment in list(self._shipments.items()):
            try:
                self._ship(name, shipment)
            except _PASSING as error:
                self._log.warn(f"experiment {name!r}: events wait in the queue", error)
                succeeded = False
                continue
            except failures.NotFoundError:
                if self._experiments.pop(name, None):  # It was deleted, and may have a successor.
                    shipment.requests = None
                    continue
                # Otherwise it is one of the many events that a backend tracks for other purposes.
            except StopruleError as error:
                self._log.warn(f"experiment {name!r}: events were not reported", error)
            with self._lock:
                self.size -= len(self._shipments.pop(name).events)
        return succeeded

    def _ship(self, name: str, shipment: _Shipment) -> None:
        if shipment.requests is None:
            if name not in self._experiments:
                self._experiments[name] = self._client.experiment(name)
            experiment = self._experiments[name]
            shipment.requests = deque(reward_requests(experiment._target, self._rewards(experiment, shipment.events)))
        while shipment.requests:
            request = shipment.requests[0]
            try:
                fates = self._client._transport.run(Call("ReportBatch", request, lambda reply: reply.fates[:]))
            except InvalidArgumentError as error:  # The other requests may be fine.
                self._log.warn(f"experiment {name!r}: events were not reported", error)
            else:
                if FATE_INVALID in fates:
                    problem = "events were refused for their value, or as they came before their exposure"
                    columns = request.rewards, *(column.values for column in request.metrics.values())
                    values = [column[fates.index(FATE_INVALID)] for column in columns if column]
                    self._log.warn(f"experiment {name!r}: {problem}", ", ".join(map(str, values)))
            shipment.requests.popleft()

    def _rewards(self, experiment: Experiment, events: list[Reward]) -> list[Reward]:
        settings = experiment._settings
        for metric in {each.metric for each in events}:
            try:
                settings.check_reported(metric)
            except InvalidArgumentError as error:  # The server would refuse the other metrics of its batch with it.
                self._log.warn(f"experiment {experiment.name!r}: events were not reported", error)
                events = [each for each in events if each.metric != metric]
        binary = {metric for metric, rules in settings.rules.items() if isinstance(rules.reward, Binary)}
        # A purchase's value is its price, which for a conversion rate says only that there was one.
        rewards = [each._replace(value=1) if each.metric in binary and each.value > 0 else each for each in events]
        if settings.lease:
            with suppress(Exception):  # The store only spares the server some rewards, so its failure must lose none.
                now, uid = self._client._transport.clock.time_ns(), experiment.uid
                looked_up = [to_send(each, self._store.get(key_of(uid, each.unit)), now) for each in rewards]
                return [each for each in looked_up if each]
        return rewards
