"""The status in a reply. A wide experiment's is read after the commit, so no write waits and no receipt holds it."""

import copy
from typing import Any, TypeVar, cast

from google.protobuf.message import Message

from stoprule.server.api.receipt_ids import with_ids
from stoprule.server.machine.engine import Experiment
from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.v1 import experiment_pb2
from stoprule.wire.codecs.status_codec import status_to_proto

M = TypeVar("M", bound=Message)
NARROW_ROWS = 50
"""A status has a row for each arm on each metric and segment. Up to this many take a few milliseconds."""


def status_if_narrow(experiment: Experiment, now: int) -> experiment_pb2.Experiment | None:
    settings = experiment.settings
    is_narrow = len(settings.arms) * (1 + len(settings.metrics)) * (1 + len(settings.segmentation)) <= NARROW_ROWS
    return status_to_proto(experiment.status(now)) if is_narrow else None


async def with_status(reply: M, writer: Writer, request: Any, uid: str) -> M:
    """If the reply has a place for a status and lacks one, it gets the status as it is now."""
    if "experiment" not in reply.DESCRIPTOR.fields_by_name or reply.HasField("experiment"):
        return reply

    def describe(repository: Repository, now: int) -> M:
        experiment = repository.open(request.name, uid)
        described: Any = copy.copy(reply)
        described.experiment.CopyFrom(status_to_proto(experiment.status(now)))
        return with_ids(cast("M", described), request, experiment)

    return await writer.read(request.name, describe)
