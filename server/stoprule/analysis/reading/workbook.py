"""The sheet of an xlsx file that holds a log, as text."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from datetime import date
from functools import reduce
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from stoprule.analysis.reading.delimited import HEADER_WITHIN, Line, header_of, roles
from stoprule.policies.core.errors import InvalidArgumentError

MOST_UNPACKED = 2**30
MOST_CELLS = 30_000_000
_FAILED_CELL = re.compile(rb'<(?:\w+:)?c\b(?=[^>]*\bt="e")[^>]*\br="([A-Z]+)(\d+)"')


def sheet_rows(path: Path, named: Mapping[str, str]) -> tuple[Line, list[Line]]:
    """The header and the rows below it. Other sheets may hold notes, and none may hold another log."""
    try:
        failed = set(_failed_cells(path))
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {name: _rows(book, name, failed) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InvalidArgumentError("file", f"is no xlsx workbook that can be read ({error})") from None
    headers = {name: header_of(rows[:HEADER_WITHIN], named) for name, rows in sheets.items() if rows}
    logs = [name for name, (_, header) in headers.items() if roles(header, named)]
    if len(logs) > 1:
        problem = f"the sheets {logs[0]!r} and {logs[1]!r} both look like logs; save the right one as a file of its own"
        raise InvalidArgumentError("file", problem)
    if not headers:
        raise InvalidArgumentError("file", "has no header and no rows")
    name = (logs or list(headers))[0]
    start, header = headers[name]
    return (start, header), [(line, row[: len(header)]) for line, row in sheets[name] if line > start]


def _rows(book: CalamineWorkbook, name: str, failed: set[tuple[int, int]]) -> list[Line]:
    sheet = book.get_sheet_by_name(name)
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MOST_CELLS:
        raise InvalidArgumentError("file", f"the sheet {name!r} is too large; the limit is {MOST_CELLS:,} cells")
    rows = [(line, list(map(_text, row))) for line, row in enumerate(sheet.to_python(skip_empty_area=False), 1)]
    return [
        (line, [cell or ("#ERROR" if (line, column) in failed else "") for column, cell in enumerate(row, 1)])
        for line, row in rows
        if any(row)
    ]


def _failed_cells(path: Path) -> Iterator[tuple[int, int]]:
    """The row and column of each formula that failed, in any sheet. Calamine would pass them off as empty."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED:
            raise InvalidArgumentError("file", f"is too large; the limit is {MOST_UNPACKED >> 20:,} MiB unpacked")
        for name in archive.namelist():
            if "worksheets/" in name and b't="e"' in (sheet := archive.read(name)):
                for letters, row in _FAILED_CELL.findall(sheet):
                    yield int(row), reduce(lambda column, letter: 26 * column + letter - ord("A") + 1, letters, 0)


def _text(cell: object) -> str:
    return (
        cell.isoformat()
        if isinstance(cell, date)
        else str(cell).strip().removesuffix(".0" if type(cell) is float else "")
    )
