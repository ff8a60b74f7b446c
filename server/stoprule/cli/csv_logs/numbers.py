"""Cells as numbers. One file has one decimal mark, and a number that two marks read differently is never guessed."""

import math
import re
from collections.abc import Collection, Mapping

import numpy as np

from stoprule.cli.csv_logs.table import Table
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import LARGEST

MARKS = {"point": ".", "comma": ","}
_WORDS = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
_WORDS |= dict.fromkeys(["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"], math.nan)
_CURRENCY = re.compile(r"^([-+]?)[$€£¥]\s*|\s*[$€£¥]$")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0{1,2}")
_FORMS = {
    mark: re.compile(rf"([-+]?)([1-9]\d{{0,2}}(?:[{group}\s'\u2019]\d{{3}})+|\d*)(?:[{mark}](\d*))?(e[-+]?\d+)?\s*(%?)")
    for mark, group in (".,", ",.")
}


def number(cell: str, mark: str) -> float | None:
    """NaN for a cell that says that it has no value, and None for one that is no number."""
    text = _CURRENCY.sub(r"\1", cell.casefold().replace("\N{MINUS SIGN}", "-"))
    if cell.casefold() in _WORDS:
        return _WORDS[cell.casefold()]
    if not (match := _FORMS[mark].fullmatch(text)) or not (match[2] or match[3]):
        return None
    sign, whole, fraction, exponent, percent = match.groups("")
    value = float(f"{sign}{''.join(filter(str.isdecimal, whole))}.{fraction}0{exponent}") / (100 if percent else 1)
    return value if abs(value) <= LARGEST else None


def without_point_zero(name: str) -> str:
    """An id or an arm as it was before a data frame with an empty cell made 42 into 42.0."""
    return match[1] if (match := _WHOLE.fullmatch(name)) else name


def decimal_mark(table: Table, roles: Collection[str], whole: Collection[str], decimal: str | None) -> str:
    """The mark with which all these columns are numbers, and those in `whole` are whole numbers."""
    cells = {
        (role, cell) for role in roles for cell in set(table.cells[role]) if not cell.isdecimal() or len(cell) > 99
    }
    marks = [MARKS[decimal]] if decimal else list(MARKS.values())
    readings = {mark: {(role, cell): number(cell, mark) for role, cell in cells} for mark in marks}
    faults = {mark: _faults(readings[mark], whole) for mark in marks}
    mark = min(marks, key=lambda mark: len(faults[mark]))
    if faults[mark]:
        row, role = _first(table, faults[mark])
        kind = "whole number" if role in whole else "number"
        mixed = any((role, table.cells[role][row]) not in others for others in faults.values())
        raise table.error(row, f"that is not a {kind}" + mixed * f" with the file's decimal mark, {mark!r}", role)
    if len(marks) == 1 or any(faults.values()):
        return mark
    unclear = {place for place in cells if str(readings["."][place]) != str(readings[","][place])}
    # Where commas part the cells, nobody parts thousands with points.
    if unclear and (table.delimiter != "," or any("," in cell for _, cell in unclear)):
        row, role = _first(table, unclear)
        raise table.error(row, "that may part thousands or decimals; give --decimal point or --decimal comma", role)
    return mark


def numbers(table: Table, role: str, mark: str) -> Floats:
    """A column that `decimal_mark` has passed."""
    values = {cell: number(cell, mark) for cell in set(table.cells[role])}
    return np.array([values[cell] for cell in table.cells[role]], dtype=float)


def _faults(readings: Mapping[tuple[str, str], float | None], whole: Collection[str]) -> set[tuple[str, str]]:
    return {place for place, value in readings.items() if value is None or (place[0] in whole and value % 1 > 0)}


def _first(table: Table, places: Collection[tuple[str, str]]) -> tuple[int, str]:
    rows = range(len(table.lines))
    return next((row, role) for row in rows for role, cells in table.cells.items() if (role, cells[row]) in places)
