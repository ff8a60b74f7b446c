"""The bounded queue of exposures and rewards that await the server, without I/O."""

import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from stoprule.client.calls.batch_parts import parts
from stoprule.client.calls.call import Call, Target, write_fields
from stoprule.client.local.reward_tables import Reward, tables
from stoprule.client.local.trouble_log import TroubleLog
from stoprule.v1 import local_pb2, pulls_pb2
from stoprule.wire.codecs.covariate_codec import covariates_to_proto
from stoprule.wire.types.failures import UnusableClientError

BATCH = 5_000
_REJECTED = (pulls_pb2.FATE_UNKNOWN, pulls_pb2.FATE_INVALID)
_KINDS = {"ExposeUnitsRequest": "exposures", "AliasUnitsRequest": "aliases", "ReportBatchRequest": "rewards"}


class Exposure(NamedTuple):
    unit: str
    version: int
    arm: int
    micros: int
    covariate: float | None = None
    segments: Mapping[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class Deliveries:
    """What has become of an assigner's exposures and rewards."""

    queued: int = 0
    """Not yet acknowledged by the server."""
    sent: int = 0
    rejected: int = 0
    """Sent, and found unknown or invalid: a reward from before its exposure, say."""
    turned_away: int = 0
    """New units that got the fallback because the queue was half full."""
    dropped_exposures: int = 0
    dropped_rewards: int = 0
    """Each may have left its unit to count as `missing`."""
    dropped_aliases: int = 0


class Outbox:
    """Thread-safe. A batch keeps its request id until it is acknowledged, so it counts once whoever sends it."""

    def __init__(self, experiment: Target, capacity: int) -> None:
        self._experiment, self._capacity = experiment, capacity
        self._lock = threading.Lock()
        self._exposures: list[Exposure] = []
        self._aliases: list[tuple[str, str]] = []
        self._rewards: list[Reward] = []
        self._batches: deque[Any] = deque()
        self._counts: Counter[str] = Counter()
        self._log = TroubleLog()
        self._closed = False

    @property
    def deliveries(self) -> Deliveries:
        return Deliveries(**self._counts.copy())  # No lock: a forked child may have inherited it held.

    @property
    def is_crowded(self) -> bool:
        """The other half is kept for rewards: a unit left out biases nothing, but a lost reward is a false zero."""
        return 2 * self._counts["queued"] >= self._capacity

    def check_open(self) -> None:
        if self._closed:
            raise UnusableClientError("this assigner is closed; make a new one with `experiment.local()`")

    def add_exposure(self, exposure: Exposure) -> None:
        """Never refused, as the unit has its arm by now."""
        with self._lock:
            self.check_open()
            self._exposures.append(exposure)
            self._counts["queued"] += 1

    def add_alias(self, units: tuple[str, str]) -> None:
        with self._lock:
            self.check_open()
            fits = self._counts["queued"] < self._capacity
            self._aliases += [units] * fits
            self._counts["queued" if fits else "dropped_aliases"] += 1
        if not fits:
            self.warn("the queue is full, so aliases are dropped and rewards may miss their pulls")

    def add_reward(self, reward: Reward) -> bool:
        with self._lock:
            self.check_open()
            if self._counts["queued"] < self._capacity:
                self._rewards.append(reward)
                self._counts["queued"] += 1
                return True
            self._counts["dropped_rewards"] += 1
        self.warn("the queue is full, so rewards are dropped and their units may count as missing")
        return False

    def drop_reward(self) -> None:
        with self._lock:
            self._counts["dropped_rewards"] += 1

    def turn_away(self) -> None:
        with self._lock:
            self._counts["turned_away"] += 1
        self.warn("the queue is half full, so new units get the fallback")

    def calls(self) -> Iterator[Call[None]]:
        """Run each before asking for the next. Together they deliver all that is queued now."""
        for seals in (False, True):  # Older batches go first, so that an outage does not pile up small ones.
            with self._lock:
                if seals:
                    self._seal()
                batches = list(self._batches)
            for batch in batches:
                method = batch.DESCRIPTOR.name.removesuffix("Request")
                yield Call(method, batch, partial(self._acknowledge, batch))

    def close(self) -> None:
        """Take nothing more."""
        with self._lock:
            self._closed = True

    def abandon(self) -> None:
        """Give up on whatever is still queued."""
        with self._lock:
            self._seal()
            lost, self._counts["queued"] = self._counts["queued"], 0
            for batch in self._batches:
                self._counts[f"dropped_{_KINDS[batch.DESCRIPTOR.name]}"] += len(batch.units) * _width(batch)
            self._batches.clear()
        if lost:
            self.warn("queued exposures and rewards were dropped unsent")

    def warn(self, problem: str, cause: object = None) -> None:
        self._log.warn(f"experiment {self._experiment.name!r}: {problem}", cause or self.deliveries)

    def _seal(self) -> None:
        for units, versions, arms, times, covariates, segments in _columns(self._exposures):
            fields = write_fields(self._experiment) | {"versions": versions, "arm_indexes": arms}
            fields["covariates"] = covariates_to_proto(covariates)
            fields["segments"] = {
                name: pulls_pb2.SegmentColumn(values=[own.get(name, "") if own else "" for own in segments])
                for name in set().union(*filter(None, segments))
            }
            self._batches += parts(local_pb2.ExposeUnitsRequest(**fields, units=units, time_micros=times))
        for units, others in _columns(self._aliases):
            self._batches += parts(
                pulls_pb2.AliasUnitsRequest(**write_fields(self._experiment), units=units, others=others)
            )
        self._batches += reward_requests(self._experiment, self._rewards)
        self._exposures, self._aliases, self._rewards = [], [], []

    def _acknowledge(self, batch: Any, reply: Any) -> None:
        size = len(batch.units) * _width(batch)
        rejected = sum(fate in _REJECTED for fate in reply.fates) * _width(batch)
        with self._lock:
            if not self._batches or self._batches[0] is not batch:  # Another sender got there first.
                return
            self._batches.popleft()
            self._counts.update(queued=-size, sent=size, rejected=rejected)
        if rejected:
            self.warn("the server rejected exposures or rewards as unknown or invalid")


def reward_requests(experiment: Target, rewards: list[Reward]) -> Iterator[pulls_pb2.ReportBatchRequest]:
    for table in tables(rewards):
        for columns in _columns(list(zip(*table.values(), strict=True))):
            by_metric = dict(zip(table, columns, strict=True))
            first = next(iter(by_metric.values()))
            times = zip(*([reward.micros for reward in column] for column in by_metric.values()), strict=True)
            values = {metric: [reward.value for reward in column] for metric, column in by_metric.items()}
            exposed = [reward.exposed for reward in first]
            request = pulls_pb2.ReportBatchRequest(
                **write_fields(experiment),
                units=[reward.unit for reward in first],
                event_time_micros=map(min, times),
                exposed=exposed if any(exposed) else (),
                rewards=values.get(None),
                metrics={name: pulls_pb2.MetricValues(values=own) for name, own in values.items() if name is not None},
            )
            yield from parts(request)


def _width(batch: Any) -> int:
    """How many queued items each of a batch's units stands for."""
    return bool(batch.rewards) + len(batch.metrics) if isinstance(batch, pulls_pb2.ReportBatchRequest) else 1


def _columns(rows: Sequence[tuple[Any, ...]]) -> Iterator[Iterator[Any]]:
    return (zip(*rows[start : start + BATCH], strict=True) for start in range(0, len(rows), BATCH))
