"""Files and data frames, each loaded as a table of DuckDB whose columns are c0, c1 and so on."""

import csv
import glob
import gzip
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import duckdb
import narwhals as nw

from stoprule.analysis.reading.delimited import Delimited, Line
from stoprule.analysis.reading.workbook import sheet_rows
from stoprule.policies.core.errors import InvalidArgumentError


@dataclass(frozen=True)
class Loaded:
    header: Sequence[str]
    where: Callable[[int | None], str] = lambda row: "the columns" if row is None else f"row {row + 1}"
    """The place of a row, or of the header."""
    delimiter: str = ","


@dataclass(frozen=True)
class Loader:
    db: duckdb.DuckDBPyConnection
    table: str
    scratch: Path
    """A folder that is removed afterwards."""
    named: Mapping[str, str]

    def file(self, path: Path) -> Loaded:
        """Its first bytes tell its format. The path "-" is standard input."""
        try:
            own = self._plain_file(path)
            with own.open("rb") as file:
                start = file.read(1_000)
            if start.startswith(b"PAR1"):
                return self._relation(self.db.read_parquet(str(own), hive_partitioning=False))
            if start.startswith(b"PK\3\4"):
                (line, header), rows = sheet_rows(own, self.named)
                self._tidied(header, rows)
                lines = [line for line, _ in rows]
                return Loaded(header, lambda row: f"row {line if row is None else lines[row]}")
            return self._json_lines(own) if re.match(rb'\s*\{\s*"', start) else self._delimited(own)
        except (OSError, EOFError, zlib.error, duckdb.Error) as error:
            cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
            raise InvalidArgumentError("file", f"cannot be read: {cause}") from None

    def frame(self, data: Any) -> Loaded:
        if nw.dependencies.is_polars_lazyframe(data):
            data = data.collect()
        try:
            header = [str(name) for name in nw.from_native(data).columns]
            if nw.dependencies.is_pandas_dataframe(data):
                data = data.reset_index() if any(data.index.names) and not {*data.index.names} & {*header} else data
                return self._relation(self.db.from_df(data))
            return self._relation(self.db.from_arrow(data.__arrow_c_stream__()), header)
        except (TypeError, AttributeError):
            kinds = "a path, a list of paths, or a table of pandas, Polars, PyArrow, DuckDB or Ibis"
            raise InvalidArgumentError("data", f"must be {kinds}, not {type(data).__name__}") from None
        except (duckdb.Error, nw.exceptions.NarwhalsError) as error:
            raise InvalidArgumentError("data", f"cannot be read: {' '.join(str(error).split()):.200}") from None

    def _plain_file(self, path: Path) -> Path:
        """One that can be read twice, is not compressed, and has no name that DuckDB would take for a pattern."""
        if str(path) == "-":
            path = self._copy(sys.stdin.buffer, "in")
        elif not path.is_file() or glob.has_magic(str(path.absolute())):
            with path.open("rb") as file:
                path = self._copy(file, "in")
        with path.open("rb") as file:
            if file.read(2) != b"\x1f\x8b":
                return path.absolute()
        with gzip.open(path) as unpacked:
            return self._copy(unpacked, "unpacked")

    def _copy(self, file: BinaryIO | gzip.GzipFile, suffix: str) -> Path:
        with (path := self.scratch / f"{self.table}.{suffix}").open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return path

    def _relation(self, relation: duckdb.DuckDBPyRelation, header: Sequence[str] | None = None) -> Loaded:
        header = header or relation.columns
        relation.project(", ".join(f"#{place + 1} AS c{place}" for place in range(len(header)))).create(self.table)
        return Loaded(header)

    def _json_lines(self, path: Path) -> Loaded:
        """Every value is read as text, so that no id is rounded. Each key in `metrics` or `segments` is a column."""
        objects = "read_ndjson_objects(?, compression = 'none', hive_partitioning = false)"
        pointers: dict[str, str] = {}
        for within, prefix in (("", ""), ("/metrics", "metric_"), ("/segments", "segment_")):
            query = f"SELECT DISTINCT unnest(json_keys(json, ?)) FROM {objects} ORDER BY 1"
            for (key,) in self.db.execute(query, [within, str(path)]).fetchall():
                pointers[prefix + key] = f"{within}/{key.replace('~', '~0').replace('/', '~1')}"
        pointers.pop("metrics", None)
        pointers.pop("segments", None)
        columns = ", ".join(f"cells[{place + 1}] AS c{place}" for place in range(len(pointers)))
        rows = f"SELECT json_extract_string(json, ?::VARCHAR[]) AS cells FROM {objects}"
        self.db.execute(
            f"CREATE TABLE {self.table} AS SELECT {columns} FROM ({rows})", [[*pointers.values()], str(path)]
        )
        return Loaded(list(pointers))

    def _delimited(self, path: Path) -> Loaded:
        """DuckDB reads a tidy file as it is. Any other is first written again, which also finds its faults' lines."""
        text = Delimited.of(path, self.named)
        is_tidy = text.start == 1 and text.delimiter != " " and len(text.header) > 1
        try:
            if is_tidy:
                self._csv(path, text.delimiter, len(text.header))
        except duckdb.InvalidInputException:
            is_tidy = False
        if not is_tidy:
            self._tidied(text.header, text.rows())
        return Loaded(
            text.header, lambda row: f"line {text.start if row is None else text.line_of(row)}", text.delimiter
        )

    def _tidied(self, header: Sequence[str], rows: Iterable[Line]) -> None:
        with (path := self.scratch / f"{self.table}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            writer.writerows(row for _, row in rows)
        self._csv(path, ",", len(header))

    def _csv(self, path: Path, delimiter: str, width: int) -> None:
        """Nothing is left for DuckDB to guess."""
        columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(width))
        self.db.execute(
            f"""CREATE TABLE {self.table} AS SELECT * FROM read_csv(
                ?, delim = ?, columns = {{{columns}}}, header = true, quote = '"', escape = '"',
                auto_detect = false, strict_mode = true, compression = 'none', hive_partitioning = false)""",
            [str(path), delimiter],
        )
