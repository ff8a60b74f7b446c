"""Where a unit's first assignment is remembered, and in what form."""

import inspect
import reprlib
from collections.abc import Awaitable
from typing import NamedTuple, Protocol, Self

from stoprule.policies.core.errors import InvalidArgumentError


class StickyStore(Protocol):
    """Text by key. A dict is one. Processes that serve the same units must share theirs."""

    def get(self, key: str, /) -> str | None:
        """The key's value, or None."""

    def setdefault(self, key: str, value: str, /) -> str:
        """Atomically store the value unless the key has one, and give the one that stands."""


class AsyncStickyStore(Protocol):
    """`StickyStore` with coroutines."""

    def get(self, key: str, /) -> Awaitable[str | None]: ...

    def setdefault(self, key: str, value: str, /) -> Awaitable[str]: ...


class Entry(NamedTuple):
    """A unit's first assignment."""

    version: int
    """0 if it got the fallback, and so is never enrolled."""
    arm: int
    nanoseconds: int
    """Since 1970. It also tells apart callers that race to enrol one unit."""

    def __str__(self) -> str:
        return f"{self.version}:{self.arm}:{self.nanoseconds}"

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return cls(*map(int, text.split(":")))
        except (AttributeError, TypeError, ValueError):
            raise InvalidArgumentError("store", f"must give back the text stored, not {reprlib.repr(text)}") from None


def key_of(uid: str, unit: str) -> str:
    """The experiment's uid keeps apart other experiments, and earlier ones of its name."""
    return f"stoprule:{uid}:{unit}"


def check_store(store: object, *, awaits: bool = False) -> None:
    """`awaits` says whether its methods may be coroutines."""
    methods = [getattr(store, method, None) for method in ("get", "setdefault")]
    if not all(map(callable, methods)):
        raise InvalidArgumentError("store", f"must have the methods get and setdefault, unlike {reprlib.repr(store)}")
    if not awaits and any(map(inspect.iscoroutinefunction, methods)):
        raise InvalidArgumentError("store", "has coroutines for methods, which only an AsyncClient can await")
