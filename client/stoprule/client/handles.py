"""What the two kinds of experiment handle share."""

import warnings
from typing import Generic, TypeVar

from stoprule.client.calls.call import Target
from stoprule.client.transport.connection import Connection
from stoprule.wire.types.failures import ExperimentWarning
from stoprule.wire.types.status import Status

C = TypeVar("C", bound=Connection)


class Handle(Generic[C]):
    def __init__(self, transport: C, status: Status) -> None:
        self._transport = transport
        self._target = Target(status.name, status.uid)
        self._settings = status.settings

    @property
    def name(self) -> str:
        return self._target.name

    @property
    def uid(self) -> str:
        """Tells the experiment apart from any earlier or later one of the same name."""
        return self._target.uid

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} at {self._transport.address}>"


def warn_creator(status: Status) -> None:
    """Pass the server's warnings on, from the line that called `create`."""
    for warning in status.warnings:
        warnings.warn(f"experiment {status.name!r}: {warning}", ExperimentWarning, stacklevel=3)
