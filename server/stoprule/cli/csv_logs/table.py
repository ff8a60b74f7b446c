"""A file's rows below its header, as text, each with its line number."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from stoprule.cli.csv_logs.columns import Layout, candidates, key, metric_places, resolve
from stoprule.policies.core.errors import InvalidArgumentError

DELIMITERS = ",;\t|"
TOTALS = frozenset({"total", "totals", "grand total", "subtotal", "sum"})
HEADER_WITHIN = 50
"""The rows that are searched for the header."""


@dataclass(frozen=True)
class Table:
    layout: Layout
    delimiter: str
    names: Mapping[str, str]
    """The header of each role's column."""
    named: Mapping[str, str]
    """Those that the user gave."""
    others: Sequence[tuple[str, Sequence[str]]]
    """The columns that are not used, each with its header."""
    cells: Mapping[str, Sequence[str]]
    """Each role's column."""
    lines: Sequence[int]

    @property
    def ignored(self) -> list[str]:
        return [name for name, _ in self.others if name]

    def error(self, row: int, problem: str, role: str | None = None) -> InvalidArgumentError:
        """With a role, the problem is said of that cell."""
        if self._sums_up(row):
            problem = "this seems to be a row of totals; delete it"
        if role:
            cell = self.cells[role][row]
            problem = f"{self.names[role]!r} is {repr(cell[:80]) if cell else 'empty'}: {problem}"
        return InvalidArgumentError(f"line {self.lines[row]}", problem)

    def whole_error(self, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"lines {min(self.lines)} to {max(self.lines)}", problem)

    def only(self, rows: Sequence[int]) -> "Table":
        cells = {role: [column[row] for row in rows] for role, column in self.cells.items()}
        others = [(name, [column[row] for row in rows]) for name, column in self.others]
        return replace(self, cells=cells, others=others, lines=[self.lines[row] for row in rows])

    def require(self, role: str) -> Sequence[str]:
        """The column, which must have no empty cell."""
        if "" in (column := self.cells[role]):
            raise self.error(column.index(""), f"every row needs its {role}", role)
        return column

    def _sums_up(self, row: int) -> bool:
        """A row of totals says so, or is the last and names nothing."""
        labels = [column[row] for role, column in self.cells.items() if role in ("arm", "time", "unit", "experiment")]
        said = (cell.casefold().rstrip(":") for cell in (*labels, *(column[row] for _, column in self.others[:1])))
        return not TOTALS.isdisjoint(said) or (row == len(self.lines) - 1 and not any(labels))


def read_table(path: Path, named: Mapping[str, str], metrics: Collection[str] = ()) -> Table:
    """`named` gives the columns of some roles. Titles, blank rows and repeats of the header are passed over."""
    text = _text(path)
    delimiter, start, header = _header(text, named)
    layout, places = _places(header, named, metrics, f"line {start}")
    lines, rows, width = [], [], len(header)
    for line, row in _rows(text, delimiter):
        if line <= start or row == header:
            continue
        if len(row) > width:  # Perhaps the halves of a number with a decimal comma.
            problem = (
                f"it has {len(row)} cells and the header has {width}; put a value that holds {delimiter!r} in quotes"
            )
            raise InvalidArgumentError(f"line {line}", problem)
        lines.append(line)
        rows.append(row + [""] * (width - len(row)))
    if not lines:
        raise InvalidArgumentError(f"line {start}", "no rows follow the header")
    columns = [[row[place] for row in rows] for place in range(width)]
    others = [(name, columns[place]) for place, name in enumerate(header) if place not in places.values()]
    names = {role: header[place] for role, place in places.items()}
    return Table(
        layout, delimiter, names, named, others, {role: columns[place] for role, place in places.items()}, lines
    )


def _places(
    header: Sequence[str], named: Mapping[str, str], metrics: Collection[str], where: str
) -> tuple[Layout, dict[str, int]]:
    """A metric's columns have no other role, unless the user gives them one."""
    further = metric_places(header, metrics, where)
    asked = {key(name) for name in named.values()}
    rest = ["" if place in further.values() and key(cell) not in asked else cell for place, cell in enumerate(header)]
    layout, places = resolve(rest, named, where)
    if further and layout is Layout.WIDE:
        raise InvalidArgumentError("--metric", f"needs a file with {Layout.USERS}, or with {Layout.PERIODS}")
    if layout is Layout.USERS:
        return layout, places | {role: place for role, place in further.items() if role.startswith("reward")}
    return layout, places | {re.sub("^reward", "sum", role): place for role, place in further.items()}


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InvalidArgumentError(str(path), f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidArgumentError(f"line {line}", "this is not UTF-8 text; save the file as CSV UTF-8") from None


def _header(text: str, named: Mapping[str, str]) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the first row that names the most roles."""
    rows = []
    for delimiter in DELIMITERS:
        with suppress(InvalidArgumentError):  # With the right delimiter, it is raised again when the rows are read.
            for line, row in islice(_rows(text, delimiter, strict=False), HEADER_WITHIN):
                rows.append((delimiter, line, row))
    if not rows:
        raise InvalidArgumentError("line 1", "the file has no header and no rows")
    return max(rows, key=lambda row: (len(found := candidates(row[2], named)) > 1 and len(found), len(row[2]), -row[1]))


def _rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, without empty cells at its end, and the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            row = [cell.strip() for cell in cells]
            while row and not row[-1]:
                row.pop()
            if row:
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidArgumentError(f"line {line}", f"a quote is misplaced or never closed ({error})") from None
