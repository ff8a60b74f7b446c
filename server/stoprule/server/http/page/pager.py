"""One page of a long list."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Paging:
    number: int
    """From 1."""
    start: int
    stop: int
    total: int

    @classmethod
    def of(cls, total: int, size: int, wanted: int) -> Self:
        """A page past the end is the last one, since a list may shrink while someone looks at it."""
        number = max(1, min(wanted, -(-total // size)))
        return cls(number, (number - 1) * size, min(number * size, total), total)
