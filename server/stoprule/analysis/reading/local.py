"""Files and data frames as a source. DuckDB holds them, and spills to a scratch folder what does not fit in memory."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import narwhals as nw
import numpy as np

from stoprule.analysis.columns import candidates
from stoprule.analysis.options import Options
from stoprule.analysis.reading.files import Loaded, Loader
from stoprule.analysis.reading.numbers import MARKS, decimal_mark, number
from stoprule.analysis.reading.source import ROW, Clock, Columns, Frame, Kind
from stoprule.analysis.reading.times import times
from stoprule.policies.core.errors import InvalidArgumentError

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1.2GB",
    "threads": min(os.cpu_count() or 1, 4),  # Each needs a part of that memory.
}
_ROW_BITS = 40
"""A row's number has its file's place above these bits."""


@contextmanager
def local_source(data: Any, options: Options) -> Iterator["Local"]:
    with (
        TemporaryDirectory(prefix="stoprule-") as scratch,
        duckdb.connect(config=_SETTINGS | {"temp_directory": scratch}) as db,
    ):
        db.execute("SET TimeZone = 'UTC'")
        # In a notebook without ipywidgets the bar is off, and DuckDB refuses even to turn it off.
        if db.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
            db.execute("SET enable_progress_bar = false")
        try:
            yield Local(db, Path(scratch), data, options)
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            raise InvalidArgumentError("data", f"is too large for this machine: {str(error).splitlines()[0]}") from None


class Local:
    is_remote = False

    def __init__(self, db: duckdb.DuckDBPyConnection, scratch: Path, data: Any, options: Options) -> None:
        """It makes the view `cells`, of all the rows but blank ones and repeats of the header."""
        self._db, self._options, self._kept = db, options, count()
        self._paths = _paths(data)
        self._parts: list[Loaded] = []
        for place, path in enumerate(self._paths):
            try:
                self._parts.append(Loader(db, f"part{place}", scratch, options.columns).file(path))
            except InvalidArgumentError as error:
                field = str(path) if error.field == "file" else self._in_file(place, error.field)
                raise InvalidArgumentError(field, error.problem) from None
        if not self._paths:
            self._parts.append(Loader(db, "part0", scratch, options.columns).frame(data))
        self.header = list(self._parts[0].header)
        by_file = len(self._paths) > 1 and "arm" not in candidates(self.header, options.columns)
        selects = [self._select(place, names_arm=by_file) for place in range(len(self._parts))]
        db.execute(f"CREATE VIEW cells AS {' UNION ALL '.join(selects)}")
        self.header += ["arm"] if by_file else []
        self._types = db.table("cells").types[1:]

    def typed(self, columns: Mapping[str, tuple[int, Kind]]) -> tuple[Frame, Clock]:
        options, clock, selected = self._options, Clock(), [f'"{ROW}"']
        dtypes = nw.from_native(self._db.table("cells")).collect_schema().dtypes()[1:]
        numeric = {place: kind is Kind.WHOLE for place, kind in columns.values() if kind in (Kind.NUMBER, Kind.WHOLE)}
        written = {place: whole for place, whole in numeric.items() if dtypes[place] == nw.String}
        delimiter = max((part.delimiter for part in self._parts), key=lambda own: own != ",")
        mark = MARKS[options.decimal] if options.decimal else decimal_mark(self._db, written, delimiter)
        for name, (place, kind) in columns.items():
            cell, dtype = f"c{place}", dtypes[place]
            text = f"{cell}::VARCHAR"
            match kind:
                case Kind.TEXT:
                    read = text
                case Kind.ID if dtype.is_integer():
                    read = cell
                case Kind.ID:  # A data frame with an empty cell makes 42 into 42.0.
                    floated = f"suffix({text}, '0') AND (contains({text}, '.') OR contains({text}, ','))"
                    read = rf"if({floated}, regexp_replace({text}, '^(-?(0|[1-9]\d*))[.,]00?$', '\1'), {text})"
                case Kind.NUMBER | Kind.WHOLE:
                    is_number = dtype.is_numeric() or dtype == nw.Boolean
                    read = f"nullif({cell}::DOUBLE, 'nan')" if is_number else number(text, mark)
                case Kind.TIME if isinstance(dtype, nw.Date | nw.Datetime):
                    read, clock = f"epoch_us({cell})", Clock(dated=True, zoned=bool(getattr(dtype, "time_zone", None)))
                case Kind.TIME if dtype.is_numeric() and not options.time_format:
                    read = (
                        f"TRY_CAST({cell} AS BIGINT)"
                        if dtype.is_integer()
                        else f"if(isfinite({cell}), {cell}::DOUBLE, NULL)"
                    )
                case Kind.TIME:
                    read, clock = times(self._db, place, options.time_format)
                case Kind.UNUSED if dtype.is_nested():
                    continue
                case Kind.UNUSED:
                    read = cell
            selected.append(f'{read} AS "{name}"')
        return nw.from_native(self._db.sql(f"SELECT {', '.join(selected)} FROM cells")), clock

    def keep(self, frame: Frame) -> Frame:
        frame.to_native().create(name := f"kept{next(self._kept)}")
        return nw.from_native(self._db.table(name))

    def fetch(self, frame: Frame) -> Columns:
        return {name: _filled(column) for name, column in frame.to_native().fetchnumpy().items()}

    def where(self, row: int | None = None) -> str:
        place, own = (0, None) if row is None else divmod(row, 1 << _ROW_BITS)
        return self._in_file(place, self._parts[place].where(own))

    def cells(self, row: int) -> Sequence[str]:
        query = f'SELECT COLUMNS(*)::VARCHAR FROM cells WHERE "{ROW}" = ?'
        return [cell or "" for cell in self._db.execute(query, [row]).fetchall()[0][1:]]

    def _in_file(self, place: int, where: str) -> str:
        return f"{self._paths[place]}, {where}" if len(self._paths) > 1 else where

    def _select(self, place: int, *, names_arm: bool) -> str:
        """One part's rows, with its columns in the order of the first part's."""
        db, own = self._db, self._parts[place].header
        if sorted(own) != sorted(self.header):
            odd = min({*own} ^ {*self.header}, default="")
            problem = f"its columns are not those of {self._paths[0]}; only one of the two has {odd!r}"
            raise InvalidArgumentError(self._in_file(place, self._parts[place].where(None)), problem)
        order = range(len(own)) if list(own) == self.header else [own.index(name) for name in self.header]
        types = [kind.id for kind in db.table(f"part{place}").types]
        texts = [_text(f"c{at}::VARCHAR") if types[at] in ("varchar", "enum") else f"c{at}" for at in order]
        db.execute(f"SET VARIABLE header{place} = ?", [list(own)])
        repeat = [
            f"{text}::VARCHAR IS NOT DISTINCT FROM nullif(getvariable('header{place}')[{at + 1}], '')"
            for at, text in zip(order, texts, strict=True)
        ]
        blank = [f"{text} IS NULL" for text in texts]
        if names_arm:
            db.execute(f"SET VARIABLE arm{place} = ?", [self._paths[place].name.removesuffix(".gz").rsplit(".", 1)[0]])
            texts.append(f"getvariable('arm{place}')")
        columns = ", ".join(f"{text} AS c{at}" for at, text in enumerate(texts))
        kept = (
            f"NOT ({' AND '.join(blank)}) AND NOT ({' AND '.join(repeat[1:] or repeat)})"  # A BOM may spoil the first.
        )
        return f'SELECT rowid + {place << _ROW_BITS} AS "{ROW}", {columns} FROM part{place} WHERE {kept}'


def _paths(data: Any) -> list[Path]:
    """There are none if it is a data frame."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return []
    paths, seen = list(map(Path, items)), set()
    for path in paths:
        if path.resolve() in seen:
            raise InvalidArgumentError(str(path), "is given twice, and its rows would count twice")
        seen.add(path.resolve())
    return paths


def _text(cell: str) -> str:
    """Without padding, and NULL if that is all. Trimming is slow, so plain text with none is spared it."""
    is_padded = f"{cell} < '!' OR suffix({cell}, ' ') OR strlen({cell}) != length({cell})"
    return f"if({is_padded}, nullif(trim({cell}, ' ' || chr(9) || chr(160) || chr(8239) || chr(12288)), ''), {cell})"


def _filled(column: Any) -> Any:
    if not np.ma.is_masked(column):
        return np.asarray(column)
    return (
        column.astype(float).filled(np.nan) if column.dtype.kind in "iuf" else np.array(column.tolist(), dtype=object)
    )
