"""A call, described once and without I/O.

A function of this folder checks its arguments, and says what to send and how to read the reply. `blocking` and
`asynchronous` each turn it into a method in one line, which keeps its arguments and docstring.
"""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from stoprule.client.calls import batch_parts
from stoprule.policies.core.results import Result
from stoprule.v1 import result_pb2
from stoprule.wire.codecs.pulls_codec import FATES
from stoprule.wire.codecs.result_codec import result_from_proto
from stoprule.wire.codecs.status_codec import status_from_proto
from stoprule.wire.types.replies import Fate
from stoprule.wire.types.settings import check_name
from stoprule.wire.types.status import Status

T = TypeVar("T")


@dataclass(slots=True)
class Call(Generic[T]):
    method: str
    request: Message
    decode: Callable[[Any], T]
    removes: bool = False
    """NOT_FOUND on a retry means that an earlier attempt did the work."""
    timeout: float = math.inf
    """The most seconds that it may take, if the client allows more."""
    may_be_blocked: bool = False
    """A gateway need not pass it on, so a gateway's refusal is final and is no outage."""
    join: Callable[[list[T]], T] | None = None
    """Makes one reply out of those to the request's parts. With it, a large request is sent in parts."""

    def parts(self) -> list["Call[T]"]:
        return [Call(self.method, part, self.decode) for part in batch_parts.parts(self.request)]


@dataclass(frozen=True)
class Target:
    """The experiment that a call is for. Without a uid, it is whichever has the name now."""

    name: str
    uid: str = ""
    heard: list[Result] = field(default_factory=list, compare=False, repr=False)
    """Its result, once a reply to a call for pulls has carried it. The server need not send it again."""

    def __post_init__(self) -> None:
        check_name(self.name)

    def result_in(self, message: result_pb2.Result) -> Result:
        if not self.heard:
            self.heard.append(result_from_proto(message))
        return self.heard[0]


def write_fields(experiment: Target) -> dict[str, Any]:
    """The fields that every change to an experiment carries."""
    return {"name": experiment.name, "uid": experiment.uid, "request_id": request_id()}


def request_id() -> str:
    """Unique across threads and forks. It starts with the time, because the store inserts ascending keys far faster."""
    return f"{time.time_ns():016x}{os.urandom(8).hex()}"


def fate_in(reply: Any) -> Fate:
    return FATES.from_proto(reply.fate)


def status_in(reply: Any) -> Status:
    return status_from_proto(reply.experiment)
