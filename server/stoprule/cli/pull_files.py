"""An experiment's pulls as the lines of a file, for a warehouse."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import fields
from datetime import datetime

from stoprule.client import PullRow

_COLUMNS = [field.name for field in fields(PullRow) if field.name not in ("metrics", "segments")]
_FORMULA = re.compile(r"['\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
"""How a cell that a spreadsheet would run starts. The apostrophe that disarms it is here so that it can be undone."""


def csv_lines(rows: Iterable[PullRow], metrics: Iterable[str], attributes: Iterable[str] = ()) -> Iterator[str]:
    """Text is always quoted, or a spreadsheet that splits at semicolons could find a formula within it."""
    names, attributes = sorted(metrics), sorted(attributes)
    further = [*(f"metric_{name}" for name in names), *(f"segment_{name}" for name in attributes)]
    yield ",".join([*_COLUMNS, *map(_cell, further)])
    for row in rows:
        *cells, values, segments = vars(row).values()
        yield ",".join(map(_cell, [*cells, *map(values.get, names), *map(segments.get, attributes)]))


def json_lines(rows: Iterable[PullRow]) -> Iterator[str]:
    """An id is a string, as in all our JSON: the first release's are too large for a double."""
    encode = json.JSONEncoder(default=_time, separators=(",", ":")).encode
    return (encode(vars(row) | {"pull_id": str(row.pull_id)}) for row in rows)


def _cell(value: object) -> str:
    if isinstance(value, str):
        return '"' + "'" * bool(_FORMULA.match(value)) + value.replace('"', '""') + '"'
    return "" if value is None else _time(value) if isinstance(value, datetime) else str(value)


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
