"""Cells as times. Without a period only their order matters, so a form is refused only if it leaves that unclear."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from typing import Any

import numpy as np

from stoprule.cli.csv_logs.numbers import number
from stoprule.cli.csv_logs.table import Table
from stoprule.policies.core.arrays import Ints

_DATES = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m"]
_DATES += [
    form.replace("%b", month) for form in ("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %Y") for month in ("%b", "%B")
]
_CLOCK = re.compile(r"(.*?)(?:[\sT,]+(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])m)?)?", re.I | re.S)
_SPACED_ZONE = re.compile(r"(?<=\d)\s+(?=Z$|[-+]\d\d(?::?\d\d)?$)")
_LABEL = re.compile(r"([^\W\d]+)[\s_-]*(\d{1,18})")


@dataclass(frozen=True)
class Moments:
    ranks: Ints
    """Of each row's time."""
    names: tuple[str, ...]
    """Each rank as the file writes it."""
    values: Sequence[Any]
    """Each rank as a datetime, or as a number."""
    unclear: bool
    """Whether the dates can be read as others too, though in the same order."""


def moments_of(table: Table, time_format: str | None) -> Moments:
    column = table.require("time")
    cells, furthest = list(dict.fromkeys(column)), 0
    orders: list[Ints] = []
    readings: list[list[Any]] = []
    for read in _readers(time_format, cells[0]):
        values = []
        try:
            for cell in cells:
                values.append(read(cell))
        except ValueError:
            furthest = max(furthest, len(values))
            continue
        if len({getattr(value, "tzinfo", None) is None for value in values}) > 1:
            odd = next(place for place, value in enumerate(values) if bool(value.tzinfo) != bool(values[0].tzinfo))
            raise table.error(column.index(cells[odd]), "some times have a time zone and some have none", "time")
        readings.append(sorted(set(values)))
        ranks = {value: rank for rank, value in enumerate(readings[-1])}
        orders.append(np.array([ranks[value] for value in values]))
        if read in (_iso, _plain):  # Standard forms are not in doubt.
            break
    if not orders:
        advice = "give its form, as in --time-format %d.%m.%Y, or leave times out with --column time="
        raise table.error(
            column.index(cells[furthest]), f"that is no time{' like those above' * bool(furthest)}; {advice}", "time"
        )
    for other in orders[1:]:
        if (differs := other != orders[0]).any():
            problem = "the times can be read in two orders; give their form, as in --time-format %d/%m/%Y"
            raise table.error(column.index(cells[differs.argmax()]), problem, "time")
    rank_of = dict(zip(cells, orders[0].tolist(), strict=True))
    names = {rank: cell for cell, rank in rank_of.items()}
    unclear = any(other != readings[0] for other in readings)
    of_rows = np.array([rank_of[cell] for cell in column])
    return Moments(of_rows, tuple(names[rank] for rank in range(len(names))), readings[0], unclear)


def _readers(time_format: str | None, first: str) -> Iterator[Callable[[str], Any]]:
    """Each raises ValueError for a cell that is not written its way."""
    if time_format:
        yield partial(_formatted, time_format)
        return
    yield _plain
    yield _iso
    yield from (partial(_numeric, mark) for mark in ".,")
    yield from (partial(_dated, form) for form in _DATES)
    if label := _LABEL.fullmatch(first):
        yield partial(_labelled, label[1].casefold())


def _formatted(form: str, cell: str) -> datetime:
    try:
        return datetime.strptime(cell, form)
    except re.error as error:  # How strptime refuses a form that repeats a field.
        raise ValueError(form) from error


def _plain(cell: str) -> int:
    return int(cell)  # Unlike a float, it keeps nanoseconds apart.


def _iso(cell: str) -> datetime:
    """Databases put a space before the zone."""
    time = datetime.fromisoformat(_SPACED_ZONE.sub("", cell.removesuffix(" UTC")))
    return time.replace(tzinfo=UTC) if cell.endswith(" UTC") and not time.tzinfo else time


def _numeric(mark: str, cell: str) -> float:
    # A leading zero shows that 01.02 is a date.
    if not cell[-1].isdecimal() or re.match(r"0\d", cell) or (value := number(cell, mark)) is None:
        raise ValueError(cell)
    return value


def _dated(form: str, cell: str) -> datetime:
    match = _CLOCK.fullmatch(cell)
    assert match is not None  # All but its first group is optional.
    day, hour, minute, second, half = match.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half in "pP")
    return _day(form, day) + timedelta(hours=hours, minutes=int(minute), seconds=float(second.replace(",", ".")))


@cache
def _day(form: str, text: str) -> datetime:
    return datetime.strptime(re.sub(r"[-/.,\s]+", " ", text).strip(), form)


def _labelled(word: str, cell: str) -> int:
    """Such as "Day 3"."""
    if not (match := _LABEL.fullmatch(cell)) or match[1].casefold() != word:
        raise ValueError(cell)
    return int(match[2])
