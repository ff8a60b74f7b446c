"""Text with delimiters: where its header is, and on which line each row starts."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from stoprule.analysis.columns import candidates
from stoprule.policies.core.errors import InvalidArgumentError

Line: TypeAlias = tuple[int, list[str]]
"""A row's cells, after the number of the line on which it starts."""
HEADER_WITHIN = 50
"""The rows that are searched for the header."""
LONGEST_LINE = 2_000_000
_DELIMITERS = ",;\t|"
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


@dataclass(frozen=True)
class Delimited:
    path: Path
    delimiter: str
    start: int
    """The header's line."""
    header: Sequence[str]

    @classmethod
    def of(cls, path: Path, named: Mapping[str, str]) -> "Delimited":
        """Spaces part the cells only if nothing else does."""
        found = []
        for delimiter in (*_DELIMITERS, " "):
            rows: list[Line] = []
            with suppress(_QuoteError):  # With the right delimiter, it is raised again when the rows are read.
                rows += islice((row for row in _rows(path, delimiter, strict=False) if any(row[1])), HEADER_WITHIN)
            if rows:
                found.append(cls(path, delimiter, *header_of(rows, named)))
        if not found:
            raise InvalidArgumentError("line 1", "the file has no header and no rows")

        def fit(own: Delimited) -> tuple[bool, bool, int, int, int]:
            known = roles(own.header, named)
            return known > 0, own.delimiter != " ", known, len(own.header), -own.start

        return max(found, key=fit)

    def rows(self) -> Iterator[Line]:
        """Those below the header, each with as many cells as that has. Empty lines are passed over."""
        width = len(self.header)
        for line, row in _rows(self.path, self.delimiter):
            if line <= self.start:
                continue
            # A cell too many may be half of a number with a comma. Between spaces, a missing cell shifts the rest.
            if any(row[width:]) or (self.delimiter == " " and 0 < sum(map(bool, row)) < width):
                problem = f"it has {len(row)} cells and the header has {width}"
                raise InvalidArgumentError(f"line {line}", f"{problem}; put a value with {self.delimiter!r} in quotes")
            yield line, row[:width] + [""] * (width - len(row))

    def line_of(self, row: int) -> int:
        return next(islice(self.rows(), row, None))[0]


def roles(row: Sequence[str], named: Mapping[str, str]) -> int:
    """How many it would name as a header. A single one is as likely to be a word of a title."""
    found = len(candidates(row, named))
    return found if found > 1 else 0


def header_of(rows: Sequence[Line], named: Mapping[str, str]) -> Line:
    """The first row that names the most roles, without empty cells at its end."""
    line, header = max(rows, key=lambda row: (roles(row[1], named), sum(map(bool, row[1])), -row[0]))
    return line, header[: max(place for place, cell in enumerate(header) if cell) + 1]


class _QuoteError(InvalidArgumentError):
    pass


def _rows(path: Path, delimiter: str, *, strict: bool = True) -> Iterator[Line]:
    reader, line = csv.reader(_lines(path), delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            if cells:
                yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise _QuoteError(f"line {line}", f"a quote is misplaced or never closed ({error})") from None


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE), ""), 1):
            if _NOT_TEXT.search(line):
                raise InvalidArgumentError(f"line {number}", "this is not UTF-8 text; save the file as CSV UTF-8")
            if len(line) == LONGEST_LINE:
                raise InvalidArgumentError(
                    f"line {number}", f"it is too long; the limit is {LONGEST_LINE:,} characters"
                )
            yield line
