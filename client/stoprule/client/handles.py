"""What the blocking and the asyncio handles share."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, Generic, TypeVar, get_args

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


def present(method: Any, describe: Callable[..., object], owner: str, returns: type | None = None) -> None:
    """Have `help` show a method of the class `owner` as its callers see it, with the arguments of `describe`.

    It returns what the described call gives, unless `returns` says otherwise.
    """
    described = inspect.signature(describe)
    _, *arguments = described.parameters.values()
    result = returns or get_args(described.return_annotation)[0]
    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    method.__signature__ = inspect.Signature(
        [this, *arguments], return_annotation=None if result is type(None) else result
    )
    method.__annotations__ = {argument.name: argument.annotation for argument in arguments} | {"return": result}
    method.__name__ = describe.__name__.rstrip("_")
    method.__qualname__, method.__doc__ = f"{owner}.{method.__name__}", describe.__doc__


def warn_creator(status: Status) -> None:
    """Pass the server's warnings on, from the line that called `create`."""
    for warning in status.warnings:
        warnings.warn(f"experiment {status.name!r}: {warning}", ExperimentWarning, stacklevel=3)
