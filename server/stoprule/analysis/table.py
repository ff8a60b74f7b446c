"""A log's rows as typed columns with roles. They stay where they are, and only what is asked for comes back."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeAlias

import narwhals as nw

from stoprule.analysis.columns import GROUPS, SEGMENT, Layout, metric_side
from stoprule.analysis.options import Options
from stoprule.analysis.reading.source import ROW, BadCellError, Clock, Frame, Kind, Source
from stoprule.analysis.reading.times import NO_TIME
from stoprule.policies.core.errors import LARGEST, InvalidArgumentError
from stoprule.policies.core.names import PLACEHOLDERS

Row: TypeAlias = dict[str, Any]
Fault: TypeAlias = tuple[nw.Expr, Callable[[Row], InvalidArgumentError]]
"""The rows that must not be there, and the error for the first of them."""
TOTALS = frozenset({"total", "totals", "grand total", "subtotal", "sum"})
_KINDS = {"time": Kind.TIME, "unit": Kind.ID} | dict.fromkeys(("arm", "state", *GROUPS), Kind.TEXT)
_LABELS = ("arm", "time", "unit", *GROUPS)
_PLACEHOLDER = "that is a placeholder and no id, so its rows are not one user; mend them or delete them"


@dataclass(frozen=True)
class Table:
    source: Source
    layout: Layout
    places: Mapping[str, int]
    """Where each role's column is in the header."""
    clock: Clock
    rows: Frame
    """`ROW`, and the column of each role."""
    wide: Frame
    """The same with the unused columns too. It is slower to read."""

    @property
    def names(self) -> dict[str, str]:
        return {role: self.source.header[place] for role, place in self.places.items()}

    @property
    def unused(self) -> dict[str, str]:
        """The header of each further column of `wide`."""
        return {name: self.source.header[int(name[1:])] for name in self.wide.columns if re.fullmatch(r"u\d+", name)}

    def has(self, role: str) -> bool:
        return role in self.places

    def column(self, role: str) -> str:
        return _column(list(self.places), role)

    def only(self, condition: nw.Expr) -> "Table":
        return replace(self, rows=self.rows.filter(condition), wide=self.wide.filter(condition))

    def records(self, frame: Frame) -> list[Row]:
        columns = self.source.fetch(frame)
        return [
            dict(zip(columns, row, strict=True))
            for row in zip(*(own.tolist() for own in columns.values()), strict=True)
        ]

    def check(self, frame: Frame, faults: Sequence[Fault], **figures: nw.Expr) -> Row:
        """Raise the first fault that the frame has. One query looks for them all, and also gives these figures."""
        flags = {f"fault{place}": nw.when(rows).then(1).otherwise(0) for place, (rows, _) in enumerate(faults)}
        flagged = frame.with_columns(**flags) if flags else frame
        [found] = self.records(flagged.select(*(nw.col(flag).max() for flag in flags), size=nw.len(), **figures))
        for flag, (rows, error) in zip(flags, faults, strict=True):
            if found[flag] == 1:
                raise error(self.records(frame.filter(rows).sort(ROW).head(1))[0])
        return found

    def error(self, row: int, problem: str, role: str | None = None, value: object = None) -> InvalidArgumentError:
        """With a role, the problem is said of that cell. `value` stands in for it where rows cannot be looked up."""
        return _error(self.source, self.places, int(row), problem, role, value)

    def whole_error(self, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(self.source.where(), problem)


def read_table(source: Source, layout: Layout, places: Mapping[str, int], options: Options) -> tuple[Table, int]:
    """The table, once every cell is what its role needs, and how many rows it has."""
    whole = {"count", "count_c", "count_t"} | ({"sum"} if options.reward.is_binary else set())
    whole |= {"sum" + metric_side(name) for name, own in options.metrics.items() if own.reward.is_binary}
    kinds = {role: _KINDS.get(role, Kind.WHOLE if role in whole else Kind.NUMBER) for role in places}
    kinds |= {role: Kind.TEXT for role in places if role.startswith(SEGMENT)}
    used = {_column(list(places), role): (places[role], kind) for role, kind in kinds.items()}
    unused = {f"u{place}": (place, Kind.UNUSED) for place in range(len(source.header)) if place not in places.values()}
    try:
        wide, clock = source.typed(used | unused)
    except BadCellError as bad:
        role = next(role for role, place in places.items() if place == bad.place)
        raise _error(source, places, bad.row, bad.problem, role, None) from None
    if layout is not Layout.USERS:  # It is short, and may be read again for each of many experiments.
        wide = source.keep(wide)
    table = Table(source, layout, places, clock, source.keep(wide.select(ROW, *used)), wide)
    size = table.check(table.rows, [fault for role, kind in kinds.items() for fault in _faults(table, role, kind)])[
        "size"
    ]
    if not size:
        raise table.whole_error("no rows follow the header")
    return table, size


def _column(roles: Sequence[str], role: str) -> str:
    """A metric's roles have its name in them, which must not reach a query."""
    return role if role.isidentifier() else f"m{roles.index(role)}"


def _faults(table: Table, role: str, kind: Kind) -> list[Fault]:
    name = table.column(role)
    cell = nw.col(name)

    def fault(rows: nw.Expr, problem: str) -> Fault:
        return rows, lambda row: table.error(row[ROW], problem, role, row[name])

    def no_time(row: Row) -> InvalidArgumentError:
        [text] = table.source.cells(row[ROW])[table.places[role] :][:1] or [""]
        problem = f"that is no time like those above; {NO_TIME}" if text else "every row needs its time"
        with suppress(ValueError):
            if bool(datetime.fromisoformat(text).tzinfo) != table.clock.zoned:
                problem = "some times have a time zone and some have none"
        return table.error(row[ROW], problem, role)

    if kind in (Kind.NUMBER, Kind.WHOLE):
        fractions = [fault(cell != cell.floor(), "that is not a whole number")] if kind is Kind.WHOLE else []
        absent = [fault(cell.is_null(), "every row needs its epoch")] if role == "epoch" else []
        return [fault(cell.abs() > LARGEST, "that is not a number"), *fractions, *absent]
    if kind is Kind.TIME:  # Python has dates from the year 1 to 9999, and a difference must fit 64 bits.
        return [(cell.is_null() | ~cell.is_between(*(-6e16, 2.5e17) if table.clock.dated else (-4e18, 4e18)), no_time)]
    if role.startswith(SEGMENT):
        return []
    faults = [fault(cell.is_null(), f"every row needs its {role}")]
    if kind is Kind.ID and table.rows.collect_schema()[name] == nw.String:
        faults.append(fault(cell.str.to_lowercase().is_in(sorted(PLACEHOLDERS)), _PLACEHOLDER))
    return faults


def _error(
    source: Source, places: Mapping[str, int], row: int, problem: str, role: str | None, value: object
) -> InvalidArgumentError:
    cells = source.cells(row)
    labels = [cells[place].casefold().rstrip(":") for own, place in places.items() if cells and own in _LABELS]
    if cells and not TOTALS.isdisjoint([*labels, cells[0].casefold().rstrip(":")]):
        problem = "this seems to be a row of totals; delete it"
    elif len(labels) > 1 and not any(labels):
        problem = "this names nothing, like a row of totals or of units; delete it"
    if role:
        cell = cells[places[role]] if cells else "" if value is None or value != value else str(value)
        problem = f"{source.header[places[role]]!r} is {repr(cell[:80]) if cell else 'empty'}: {problem}"
    return InvalidArgumentError(source.where(row), problem)
