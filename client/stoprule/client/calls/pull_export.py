"""Joining the pages of an experiment's units and pulls into rows, in memory that does not grow with them."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import repeat
from tempfile import TemporaryFile

import msgspec

from stoprule.client.calls.call import Call, Target
from stoprule.v1.units_pb2 import ExportPullsRequest, ExportPullsResponse, PullColumns

RUN, CHUNK = 100_000, 250
"""Units are sorted a run at a time, and read back a chunk of each run at a time."""
_ORIGIN = datetime.fromtimestamp(0, UTC)
_Named = tuple[int, str]


@dataclass(frozen=True)
class PullRow:
    """One pull, as it stood when it was exported."""

    pull_id: int
    unit: str | None
    """None if it had none, or that was forgotten."""
    arm: str
    probability: float | None
    """The chance that its arm had. None under a policy that picks each pull itself."""
    epoch: int
    issue_time: datetime
    exposure_time: datetime | None
    """Under local assignment: when its unit was served, by the caller's clock."""
    state: str
    """One of "pending", "reported", "expired" and "released"."""
    covariate: float | None
    reward: float | None
    """Its rewards so far, combined, and neither clipped nor imputed."""
    metrics: dict[str, float | None]
    segments: dict[str, str]
    """Its value of each declared attribute. Those of a forgotten unit are "other"."""


class PullExport:
    """The units come first, and are sorted by their pulls' ids in a temporary file that has no name."""

    def __init__(self, experiment: Target) -> None:
        self._experiment, self._token = experiment, ""
        self._file = TemporaryFile()  # noqa: SIM115
        self._unsorted: list[_Named] = []
        self._runs: list[Iterator[_Named]] = []
        self._merged: Iterator[_Named] | None = None
        self._next: _Named | None = None

    def calls(self) -> Iterator[Call[list[PullRow]]]:
        """Run each before asking for the next."""
        while True:
            request = ExportPullsRequest(name=self._experiment.name, uid=self._experiment.uid, page_token=self._token)
            yield Call("ExportPulls", request, self._read)
            if not self._token:
                return

    def close(self) -> None:
        self._file.close()

    def _read(self, reply: ExportPullsResponse) -> list[PullRow]:
        self._token = reply.next_page_token
        self._unsorted += [(pull_id, unit) for unit, pull_id in reply.units.items()]
        if len(self._unsorted) >= RUN:
            self._spill()
        if not reply.pulls.pull_ids:
            return []
        if self._merged is None:
            self._merged = heapq.merge(sorted(self._unsorted), *self._runs)
            self._next = next(self._merged, None)
        return self._rows(reply.pulls, self._merged)

    def _spill(self) -> None:
        self._unsorted.sort()
        start, chunks = self._file.tell(), range(0, len(self._unsorted), CHUNK)
        for at in chunks:
            packed = msgspec.msgpack.encode(self._unsorted[at : at + CHUNK])
            self._file.write(len(packed).to_bytes(4) + packed)
        self._runs.append(self._run(start, len(chunks)))
        self._unsorted = []

    def _run(self, place: int, chunks: int) -> Iterator[_Named]:
        for _ in range(chunks):
            self._file.seek(place)
            packed = self._file.read(int.from_bytes(self._file.read(4)))
            place = self._file.tell()
            yield from msgspec.msgpack.decode(packed, type=list[_Named])

    def _rows(self, pulls: PullColumns, named: Iterator[_Named]) -> list[PullRow]:
        units: dict[int, str] = {}
        last, names = pulls.pull_ids[-1], sorted(pulls.metrics)
        while self._next and self._next[0] <= last:
            units[self._next[0]], self._next = self._next[1], next(named, None)
        values = (
            zip(*(map(_number, pulls.metrics[name].values) for name in names), strict=True) if names else repeat(())
        )
        coded = {name: [own.values[index] for index in own.indexes] for name, own in sorted(pulls.segments.items())}
        columns = (
            pulls.pull_ids,
            map(units.get, pulls.pull_ids),
            pulls.arms,
            map(_number, pulls.probabilities),
            pulls.epochs,
            map(_moment, pulls.issue_time_micros),
            map(_moment, pulls.exposure_time_micros),
            pulls.states,
            map(_number, pulls.covariates),
            map(_number, pulls.rewards),
            (dict(zip(names, own, strict=True)) for own in values),
            ({name: own[place] for name, own in coded.items()} for place in range(len(pulls.pull_ids))),
        )
        return list(map(PullRow, *columns))


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value


def _moment(micros: int) -> datetime | None:
    return _ORIGIN + timedelta(microseconds=micros) if micros else None
