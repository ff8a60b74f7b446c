"""What goes into a reply only after its receipt is kept.

No receipt may store units' ids, and only some callers may see them. A run of pulls' ids would make a receipt large.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from google.protobuf.message import Message

from stoprule.server.auth.access import Scope, caller
from stoprule.server.machine.engine import Experiment
from stoprule.v1.pulls_pb2 import NextBatchResponse
from stoprule.wire.types.replies import Batch

M = TypeVar("M", bound=Message)
_PLACE, _FIRST = "\0", "\0\0"
"""No unit's id starts with these. In a receipt, `_PLACE` and a number refer to the unit at that position in the
request, and `_FIRST` and a number refer to that many of its first units."""


def without_ids(batch: Batch, asked: list[str]) -> Batch:
    """A retry comes with the same request, so the reply need only refer to the units in that.

    Consecutive pull ids are stored as one number: the first of them, made negative.
    """
    if (ids := batch.ids) and ids == list(range(ids[0], ids[0] + len(ids))):
        batch = replace(batch, ids=[-ids[0]])
    if not asked:
        return batch
    if batch.units == asked:
        return replace(batch, units=[f"{_FIRST}{len(asked)}"])
    places = {unit: f"{_PLACE}{place}" for place, unit in enumerate(asked)}
    overrides = {places[unit]: arm for unit, arm in batch.overrides.items()}
    return replace(batch, units=list(map(places.__getitem__, batch.units)), overrides=overrides)


def with_ids(reply: M, request: Any, experiment: Experiment, start: int = 0) -> M:
    """A batch's part from `start` gets its ids back. If the reply has a status, an admin gets the overrides."""
    if isinstance(reply, NextBatchResponse):
        _restore(reply, request.units, start)
    elif "experiment" in reply.DESCRIPTOR.fields_by_name:
        status = cast(Any, reply).experiment
        if status.uid and caller.get().allows(Scope.ADMIN):
            status.overrides.update(experiment.overrides)
    return reply


def _restore(reply: NextBatchResponse, asked: Sequence[str], start: int) -> None:
    if reply.pull_ids and (run := -reply.pull_ids[0]) > 0:
        reply.pull_ids[:] = list(range(run, run + len(reply.arm_indexes)))
    first = reply.units[0] if reply.units else ""
    if first.startswith(_FIRST):
        reply.units[:] = asked[start : start + int(first[2:])]
    elif first.startswith(_PLACE):
        reply.units[:] = [asked[start + int(place[1:])] for place in reply.units]
    for place, arm in list(reply.overrides.items()):
        del reply.overrides[place]
        reply.overrides[asked[start + int(place[1:])]] = arm
