"""An Ibis table as a source. Its own database runs every query, and nothing is written there."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw

from stoprule.analysis.reading.source import ROW, Clock, Columns, Frame, Kind
from stoprule.policies.core.errors import InvalidArgumentError


class Warehouse:
    is_remote = True

    def __init__(self, table: Any) -> None:
        self._table, self.header = table, table.columns

    def typed(self, columns: Mapping[str, tuple[int, Kind]]) -> tuple[Frame, Clock]:
        import ibis  # Whoever has such a table has it.

        clock, selected = Clock(), {ROW: ibis.literal(-1, "int64")}
        for name, (place, kind) in columns.items():
            column = self._table[self.header[place]]
            dtype = column.type()
            if kind is Kind.TEXT or (kind in (Kind.ID, Kind.UNUSED) and dtype.is_string()):
                selected[name] = column.cast("string").strip().nullif("")
            elif kind in (Kind.ID, Kind.UNUSED):
                if kind is Kind.ID or dtype.is_numeric() or dtype.is_uuid():
                    selected[name] = column
            elif kind is Kind.TIME and (dtype.is_date() or dtype.is_timestamp()):
                selected[name], clock = (
                    _microseconds(column),
                    Clock(dated=True, zoned=bool(getattr(dtype, "timezone", None))),
                )
            elif kind is Kind.TIME and dtype.is_integer():
                selected[name] = column.cast("int64")
            elif dtype.is_numeric() or dtype.is_boolean():
                value = (column.cast("int32") if dtype.is_boolean() else column).cast("float64")
                selected[name] = value.isnan().ifelse(None, value) if dtype.is_floating() else value
            else:
                needed = "a date, a timestamp or a number" if kind is Kind.TIME else "a number"
                raise InvalidArgumentError(self.where(), f"{self.header[place]!r} is {dtype}; cast it to {needed}")
        return nw.from_native(self._table.select(**selected)), clock

    def keep(self, frame: Frame) -> Frame:
        return frame

    def fetch(self, frame: Frame) -> Columns:
        table = frame.to_native().to_pyarrow()
        return {name: table[name].to_numpy() for name in table.column_names}

    def where(self, row: int | None = None) -> str:
        return "the table"

    def cells(self, row: int) -> Sequence[str]:
        return ()


def _microseconds(column: Any) -> Any:
    """Some databases round the seconds since 1970, so the fraction is taken apart."""
    if column.type().is_date():
        return column.epoch_seconds().cast("int64") * 1_000_000
    return column.truncate("s").epoch_seconds().cast("int64") * 1_000_000 + column.microsecond()
