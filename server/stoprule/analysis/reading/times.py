"""Text as times, in SQL. A form is refused only if it leaves their order unclear."""

import re
from collections.abc import Iterator
from dataclasses import replace

import duckdb

from stoprule.analysis.reading.numbers import number
from stoprule.analysis.reading.source import ROW, BadCellError, Clock
from stoprule.policies.core.errors import InvalidArgumentError

_DATES = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m"]
_DATES += [
    form.replace("%b", month) for form in ("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %Y") for month in ("%b", "%B")
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S %n", " %I:%M %p", " %I:%M:%S %p", " %I:%M:%S %n %p"]
NO_TIME = "give its form, as in --time-format %d.%m.%Y, or leave times out with --column time="


def times(db: duckdb.DuckDBPyConnection, place: int, time_format: str | None) -> tuple[str, Clock]:
    """The expression that reads the column at this place. It is NULL for a cell that is not written like the rest."""
    cell = f"c{place}"

    def first(condition: str) -> tuple[int, str] | None:
        return db.execute(
            f'SELECT "{ROW}", {cell} FROM cells WHERE {cell} IS NOT NULL AND {condition} LIMIT 1'
        ).fetchone()

    if not (sample := first("true")):
        return "NULL::BIGINT", Clock()
    row, text = sample
    db.execute("SET VARIABLE form = ?", [time_format])
    readings, furthest = list[tuple[str, Clock]](), row
    for reading, clock in _readings(cell, text, time_format):
        try:
            if db.execute(f"SELECT {reading} FROM (SELECT ? AS {cell})", [text]).fetchall()[0][0] is None:
                continue
        except duckdb.InvalidInputException:
            raise InvalidArgumentError("--time-format", f"{time_format!r} is no form such as %d/%m/%Y") from None
        if reading == _iso(cell, zoned=clock.zoned):  # No other form looks like it, so a large log is spared a pass.
            return reading, clock
        if failed := first(f"{reading} IS NULL"):
            furthest = max(furthest, failed[0])
        elif readings or clock.dated or "DOUBLE" in reading:
            readings.append((reading, clock))
        else:
            return reading, clock
    if not readings:
        raise BadCellError(
            furthest, place, f"that is no time{'' if furthest == row else ' like those above'}; {NO_TIME}"
        )
    (reading, clock), *others = readings
    for other, _ in others:
        pairs = f'SELECT min("{ROW}") AS first, {reading} AS one, {other} AS other FROM cells GROUP BY one, other'
        ranks = f"SELECT *, rank() OVER (ORDER BY one) != rank() OVER (ORDER BY other) AS moves FROM ({pairs})"
        moved, differs = db.execute(
            f"SELECT min(first) FILTER (moves), bool_or(one != other) FROM ({ranks})"
        ).fetchall()[0]
        if moved is not None:
            problem = "the times can be read in two orders; give their form, as in --time-format %d/%m/%Y"
            raise BadCellError(moved, place, problem)
        clock = replace(clock, unclear=clock.unclear or bool(differs))
    return reading, clock


def _readings(cell: str, text: str, time_format: str | None) -> Iterator[tuple[str, Clock]]:
    """Every way that there is to read a column whose first cell is `text`."""
    if time_format:
        yield _dated(f"try_strptime({cell}, getvariable('form'))"), Clock(dated=True, zoned="%z" in time_format.lower())
        return
    # Unlike a float, an integer keeps nanoseconds apart.
    yield rf"if(regexp_full_match({cell}, '[-+]?\d+'), TRY_CAST({cell} AS BIGINT), NULL)", Clock()
    zoned = bool(re.search(r":.*([A-Za-z]|[-+][\d:]+)$", text))
    yield _iso(cell, zoned=zoned), Clock(dated=True, zoned=zoned)
    for mark in ".,":  # A leading zero shows that 01.02 is a date.
        yield (
            rf"if(regexp_full_match({cell}, '-?([1-9].*|0[.,]\d*)?\d'), nullif({number(cell, mark)}, 'inf'), NULL)",
            Clock(),
        )
    words = (
        rf"regexp_replace(regexp_replace({cell}, '(\d)T(\d)|(\d)([ap]m)$', '\1\3 \2\4', 'i'), '[-/.,\s\pZ]+', ' ', 'g')"
    )
    for date in _DATES:
        yield _dated(f"try_strptime({words}, {[date + clock for clock in _CLOCKS]})"), Clock(dated=True)
    if label := re.fullmatch(r"([^\W\d_]+)[\s_-]*\d{1,18}", text):  # The word has only letters, so it is safe in SQL.
        digits = rf"regexp_extract({cell}, '^{label[1]}[\s_-]*(\d+)$', 1, 'i')"
        yield f"TRY_CAST({digits} AS BIGINT)", Clock(label=label[1])


def _iso(cell: str, *, zoned: bool) -> str:
    """Databases put a space before the zone. A cast to TIMESTAMP would pass over a zone or a "PM" in silence."""
    form, read = r"\d{4}-\d\d-\d\d[T \d:.]*", f"{cell} AS TIMESTAMP"
    if zoned:
        form += r":[\d:. ]*(Z|[-+][\d:]+|[A-Za-z][\w/]+)"
        read = f"replace(replace(replace({cell}, ' +', '+'), ' -', '-'), ' Z', 'Z') AS TIMESTAMPTZ"
    return f"if(regexp_full_match({cell}, '{form}'), epoch_us(TRY_CAST({read})), NULL)"


def _dated(timestamp: str) -> str:
    """DuckDB would read "26" as the year 26."""
    return f"nullif(greatest(epoch_us({timestamp}), -3e16::BIGINT), -3e16::BIGINT)"
