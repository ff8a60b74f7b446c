"""Units' ids in replies. They go in last, so that no receipt stores them and only those who may see them do."""

from typing import Any, TypeVar

from google.protobuf.message import Message

from stoprule.server.auth.access import Scope, caller
from stoprule.server.machine.state import Experiment

M = TypeVar("M", bound=Message)


def with_overrides(reply: M, experiment: Experiment) -> M:
    """If the reply has the experiment's status, an admin gets its overrides."""
    status: Any = getattr(reply, "experiment", None)
    if status is not None and Scope.ADMIN in caller.get().scopes:
        status.overrides.update(experiment.overrides)
    return reply
