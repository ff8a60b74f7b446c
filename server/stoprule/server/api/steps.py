"""Applying one call to an experiment, in steps so short that other calls get their turns between them.

Nearly every call is one step. A large batch takes a step for each part, and each part has a receipt that says where it
ended. So a retry gets the first replies of the parts that were done, and goes on from there.
"""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from google.protobuf.message import Message

from stoprule.policies.core.errors import StopruleError
from stoprule.server.api import batches
from stoprule.server.api.receipt_ids import with_ids
from stoprule.server.api.statuses import with_status
from stoprule.server.machine.engine import RETRY_AFTER, Experiment
from stoprule.server.runtime.receipts import Receipt
from stoprule.server.runtime.repository import TURN_SECONDS, Repository
from stoprule.server.runtime.writer import Writer
from stoprule.v1.pulls_pb2 import FATE_EXCLUDED, FATE_UNKNOWN, NextBatchRequest
from stoprule.wire.codecs.pulls_codec import wait_to_proto
from stoprule.wire.types.replies import Wait, WaitReason

M = TypeVar("M", bound=Message)

LARGEST_WHOLE = 2_000
"""A batch up to this size is one transaction."""
SMALLEST_PART, LARGEST_PART = 250, 10_000
SMALLEST_SERIAL_PART = 8
"""A published policy plans its pulls a few at a time, which can take a thousand times as long."""
SERIAL_SECONDS = 2
"""After this much work on one batch, it leaves the rest for the next call."""
_FOLDS_WAIT = 10**9
"""Nothing folds between the parts, so that a result does not make the rest of its own batch late."""
_CUT_SHORT = Wait(WaitReason.BACKLOG, "This policy plans slowly, so ask again for the rest of the batch.", RETRY_AFTER)


@dataclass(frozen=True)
class Change(Generic[M]):
    """What one method does."""

    apply: Callable[[Experiment, Any, int], M]
    reply_type: type[M]
    always_keep: bool
    """Whether it needs a receipt even if it wrote no row: its retry could undo a later call, or be counted again."""

    async def make(self, writer: Writer, request: Any) -> M:
        receipt, total = Receipt(request, getattr(request, "request_id", "")), batches.length(request)
        place, whole = Place(request.uid), None
        while whole is None or place.start < total:
            own = receipt.of_part(place.start)
            step = partial(self._step, request, total, own, place)
            reply, place = await writer.run(request.name, step, own.id, slow=total > LARGEST_WHOLE)
            if whole is None:
                whole = reply
            else:
                batches.join(whole, reply)
        if place.opened:
            await finish_folds(writer, request.name, place)
        return await with_status(whole, writer, request, place.uid)

    def _step(
        self, request: Any, total: int, receipt: Receipt, place: "Place", repository: Repository, now: int
    ) -> tuple[M, "Place"]:
        experiment = repository.open(request.name, place.uid)
        ledger, progress, start = repository.ledger(experiment), experiment.progress, place.start
        if first := receipt.first_reply(ledger, self.reply_type):
            reply, place = first[0], place._replace(start=first[1] or total)
        else:
            writes, is_part = ledger.writes, bool(place.start) or _needs_parts(experiment, request, total)
            if is_part:
                reply, place = self._apply_part(experiment, request, total, place, now)
            else:
                reply, place = self.apply(experiment, request, now), _DONE
            matters = self.always_keep and not _is_ignored(reply)
            if (matters or is_part or ledger.writes != writes) and not progress.pulls.pruned:
                receipt.keep(ledger, reply, progress.epochs.opened, place.start if is_part else 0)
        return with_ids(reply, request, experiment, start), place_after(experiment, place)

    def _apply_part(
        self, experiment: Experiment, request: Any, total: int, place: "Place", now: int
    ) -> tuple[M, "Place"]:
        """The next part's size follows from this one's time, as the cost of an item varies a great deal."""
        serial, started = _is_serial(experiment, request), time.thread_time()
        size = max(place.size, SMALLEST_SERIAL_PART if serial else SMALLEST_PART)
        if (stop := min(place.start + size, total)) < total:
            experiment.hold_folds(until=now + _FOLDS_WAIT)
        reply: Any = self.apply(experiment, batches.part(request, place.start, stop), now)
        seconds = time.thread_time() - started
        if batches.is_last(request, reply):
            stop = total
        elif serial and request.count and stop < total and place.seconds + seconds > SERIAL_SECONDS:
            stop, reply.fallback_arm = total, experiment.fallback_arm
            reply.wait.CopyFrom(wait_to_proto(_CUT_SHORT))
        size = min(round(size * TURN_SECONDS / max(seconds, TURN_SECONDS / 4)), LARGEST_PART)
        return reply, Place(place.uid, stop, size, place.seconds + seconds)


class Place(NamedTuple):
    """How far a call has got."""

    uid: str
    start: int = 0
    size: int = 0
    seconds: float = 0
    opened: int = 0
    """If an epoch could fold and had no time to: how many epochs there are."""


_DONE = Place("", sys.maxsize)


def place_after(experiment: Experiment, place: Place = _DONE) -> Place:
    epochs = experiment.progress.epochs
    return Place(experiment.identity.uid, *place[1:-1], epochs.opened if epochs.can_fold else 0)


async def finish_folds(writer: Writer, name: str, place: Place) -> None:
    with suppress(StopruleError):  # The call is durable, and the sweeper folds what is left.
        while await writer.run(name, partial(_fold, name, place)):
            pass


def _is_ignored(reply: Any) -> bool:
    """Whether no item was the experiment's. With a small share of the traffic, most calls are of this kind."""
    fates = [reply.fate] if hasattr(reply, "fate") else getattr(reply, "fates", None)
    return fates is not None and all(fate in (FATE_EXCLUDED, FATE_UNKNOWN) for fate in fates)


def _needs_parts(experiment: Experiment, request: Any, total: int) -> bool:
    if total <= SMALLEST_SERIAL_PART or (experiment.is_closed and isinstance(request, NextBatchRequest)):
        return False
    return (total > LARGEST_WHOLE or _is_serial(experiment, request)) and batches.can_be_cut(request)


def _is_serial(experiment: Experiment, request: Any) -> bool:
    return (
        isinstance(request, NextBatchRequest)
        and not experiment.is_closed
        and experiment.identity.policy_class.reads_tapes
    )


def _fold(name: str, place: Place, repository: Repository, now: int) -> bool:
    """Whether more is left of the folds that the call made possible. Its caller's next call must find them done."""
    experiment = repository.open(name, place.uid)
    experiment.advance(now)
    return experiment.progress.epochs.can_fold and experiment.progress.epochs.folded < place.opened
