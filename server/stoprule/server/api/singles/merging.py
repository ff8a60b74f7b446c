"""Doing the requests that wait in one lane. Their calls are merged where they are alike, and each is answered apart."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from google.protobuf.message import Message

from stoprule.policies.core.errors import StopruleError
from stoprule.server.api.singles.rows import Outcome, Row, Shape, in_turn
from stoprule.server.api.steps import Place, place_after
from stoprule.server.machine.engine import Experiment
from stoprule.server.runtime.repository import TURN_SECONDS, Repository
from stoprule.server.store.sql_ledger import ReceiptRow, SqlLedger
from stoprule.wire.types.failures import NotFoundError
from stoprule.wire.types.replies import MAX_JOINED

Reply: TypeAlias = Message | StopruleError
Answer: TypeAlias = tuple[Reply, Place | None]
"""With a place, folds are left that the caller must wait for."""


class Calls(ABC):
    """A request: one call, or a group of them."""

    name: str
    shape: Shape
    rows: Sequence[Row]
    request_ids: Sequence[str]
    """Those whose receipts it reads or writes."""

    @property
    def units(self) -> list[str]:
        return [row[0] for row in self.rows] if self.shape.by_unit else []

    @abstractmethod
    def first_reply(self, ledger: SqlLedger, receipts: list[ReceiptRow]) -> Reply | None:
        """The reply, if it has been done before."""

    @abstractmethod
    def reply(self, experiment: Experiment, outcomes: Sequence[Outcome], receipts: list[ReceiptRow]) -> Reply:
        """If a retry must not be done again, this adds its receipt."""

    @abstractmethod
    def refusal(self, error: StopruleError) -> Reply: ...


def perform(requests: Sequence[Calls], repository: Repository, now: int) -> list[Answer | None]:
    """The answer to each request, or None for those that the turn had no time for. At least one is answered."""
    until = time.thread_time() + TURN_SECONDS

    def is_late() -> bool:
        return time.thread_time() > until

    if len(requests) == 1:
        return _perform_alike(requests, repository, now, is_late)
    answers: list[Answer | None] = [None] * len(requests)
    for places in alike(requests):
        own = _perform_alike([requests[place] for place in places], repository, now, is_late)
        for place, answer in zip(places, own, strict=True):
            answers[place] = answer
        if is_late():
            break
        now += MAX_JOINED  # Each call has a nanosecond of its own.
    return answers


def alike(requests: Sequence[Calls]) -> Iterator[list[int]]:
    """The places of requests of one shape. Requests may pass each other, unless they share a unit, a pull or an id."""
    places: dict[Shape, list[int]] = {}
    subjects: dict[Shape, set[object]] = {}
    ids, size = set[str](), 0
    for place, request in enumerate(requests):
        shape, size = request.shape, size + len(request.rows)
        own = {row[0] or row[1] for row in request.rows} - {0}
        passes = any(other != shape and not own.isdisjoint(theirs) for other, theirs in subjects.items())
        if passes or size > MAX_JOINED or not ids.isdisjoint(request.request_ids):
            yield from places.values()
            places, subjects, ids, size = {}, {}, set(), len(request.rows)
        places.setdefault(shape, []).append(place)
        subjects.setdefault(shape, set()).update(own)
        ids.update(request.request_ids)
    yield from places.values()


def _perform_alike(
    requests: Sequence[Calls], repository: Repository, now: int, is_late: Callable[[], bool]
) -> list[Answer | None]:
    shape = requests[0].shape
    try:
        experiment = repository.open(requests[0].name, shape.uid)
    except NotFoundError as error:
        return [(request.refusal(copy.copy(error)), None) for request in requests]
    ledger, receipts = repository.ledger(experiment), list[ReceiptRow]()
    replies = [request.first_reply(ledger, receipts) for request in requests]
    new = [place for place, reply in enumerate(replies) if reply is None]
    outcomes = in_turn(experiment, shape, [row for place in new for row in requests[place].rows], now, is_late)
    stop = 0
    for place in new:
        start, stop = stop, stop + len(requests[place].rows)
        if any(own := outcomes[start:stop]):
            replies[place] = requests[place].reply(experiment, own, receipts)
    if receipts and not experiment.progress.pulls.pruned:
        ledger.add_receipts(receipts, experiment.progress.epochs.opened)
    left = place_after(experiment) if experiment.progress.epochs.can_fold else None
    return [None if reply is None else (reply, left) for reply in replies]
