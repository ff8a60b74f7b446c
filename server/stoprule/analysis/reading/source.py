"""What the analysis needs of the place that holds a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any, Protocol, TypeAlias

import narwhals as nw
from numpy.typing import NDArray

Frame: TypeAlias = nw.LazyFrame[Any]
Columns: TypeAlias = dict[str, NDArray[Any]]
ROW = "row"
"""The column that numbers the rows in their order. It is -1 throughout where they have none."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Kind(Enum):
    """How a column is read. An empty cell is null in each."""

    TEXT = auto()
    ID = auto()
    NUMBER = auto()
    """A float, which is infinite for a cell that is no number."""
    WHOLE = auto()
    """A number that must be whole, which may tell the decimal mark."""
    TIME = auto()
    """A number. For a date, it is the microseconds since 1970."""
    UNUSED = auto()
    """As it is. One whose values cannot be ids, such as a list, is left out."""


@dataclass(frozen=True)
class Clock:
    """What the numbers in a time column stand for."""

    dated: bool = False
    zoned: bool = False
    unclear: bool = False
    """Whether the dates can be read as others too, though in the same order."""
    label: str = ""
    """The word before each number, as in "Day 3"."""

    def name(self, time: float) -> str:
        if not self.dated:
            return f"{self.label} {int(time) if time == int(time) else time}".strip()
        written = (EPOCH + timedelta(microseconds=time)).replace(tzinfo=None).isoformat()
        return f"{written}Z" if self.zoned else written.removesuffix("T00:00:00")


class BadCellError(Exception):
    def __init__(self, row: int, place: int, problem: str) -> None:
        self.row, self.place, self.problem = row, place, problem


class Source(Protocol):
    """Columns are known by their places in the header, so no name of a user's is ever part of a query."""

    is_remote: bool

    @property
    def header(self) -> Sequence[str]: ...

    def typed(self, columns: Mapping[str, tuple[int, Kind]]) -> tuple[Frame, Clock]:
        """`ROW` and these columns, under these names. It may raise BadCellError."""

    def keep(self, frame: Frame) -> Frame:
        """The same frame, worked out once if there is a place to keep it."""

    def fetch(self, frame: Frame) -> Columns:
        """A null is NaN in a column of numbers, and None in any other."""

    def where(self, row: int | None = None) -> str:
        """A row for an error to name, or else the header."""

    def cells(self, row: int) -> Sequence[str]:
        """A row as it is written. It is empty if rows cannot be told apart."""
