"""Text as numbers, in SQL. A log has one decimal mark, and a number that has two readings is never guessed."""

from collections.abc import Mapping

import duckdb

from stoprule.analysis.reading.source import ROW, BadCellError
from stoprule.policies.core.errors import LARGEST

MARKS = {"point": ".", "comma": ","}


def number(cell: str, mark: str) -> str:
    """NULL for a cell that says that it has no value, and infinity for one that is no number."""
    group = rf"[{',' if mark == '.' else '.'}\s\pZ''\x{{2019}}]"
    bare = rf"regexp_replace(replace(lower({cell}), chr(8722), '-'), '^([-+]?)[$€£¥]\pZ*|\pZ*[$€£¥]$', '\1')"
    form = rf"[-+]?([1-9]\d{{0,2}}({group}\d{{3}})+|\d*)([{mark}]\d*)?(e[-+]?\d+)?\pZ*%?"
    digits = f"replace(regexp_replace({bare}, '{group}|%', '', 'g'), ',', '.')"
    plain = f"NOT contains({cell}, '_')" + ("" if mark == "." else f" AND NOT contains({cell}, '.')")
    return f"""CASE
        WHEN {plain} AND isfinite(TRY_CAST({cell} AS DOUBLE)) THEN TRY_CAST({cell} AS DOUBLE)
        WHEN lower({cell}) IN ('true', 'yes', 't', 'y') THEN 1
        WHEN lower({cell}) IN ('false', 'no', 'f', 'n') THEN 0
        WHEN {cell} IS NULL OR lower({cell}) IN ('na', 'n/a', '#n/a', 'nan', 'null', 'none', '\\n') THEN NULL
        WHEN regexp_full_match({bare}, '{form}')
            THEN coalesce(TRY_CAST({digits} AS DOUBLE) / if(suffix({bare}, '%'), 100, 1), 'inf'::DOUBLE)
        ELSE 'inf'::DOUBLE END"""


def decimal_mark(db: duckdb.DuckDBPyConnection, whole: Mapping[int, bool], delimiter: str) -> str:
    """The mark that reads the most cells of the columns at these places. `whole` says which hold whole numbers."""
    # Where commas part the cells, nobody parts thousands with points, unless that alone makes a count whole.
    doubtful = {place: "," if delimiter == "," and not is_whole else ".," for place, is_whole in whole.items()}
    signs = " OR ".join(f"contains(c{place}, '{sign}')" for place, own in doubtful.items() for sign in own)
    if not whole or not db.execute(f"SELECT 1 FROM cells WHERE {signs} LIMIT 1").fetchone():
        return "."
    marked = " UNION ALL ".join(
        f"""SELECT min("{ROW}") AS first, {place} AS place, {is_whole} AS whole, c{place} AS cell FROM cells
            WHERE regexp_matches(c{place}, '[.,]') GROUP BY cell"""
        for place, is_whole in whole.items()
    )
    fits = {name: f"abs({name}) <= {LARGEST} AND NOT (whole AND {name} % 1 != 0)" for name in MARKS}
    only_point, only_comma, unclear, commas = db.execute(
        f"""WITH readings AS (SELECT *, {number("cell", ".")} AS point, {number("cell", ",")} AS comma FROM ({marked})),
        judged AS (SELECT *, {fits["point"]} AS by_point, {fits["comma"]} AS by_comma FROM readings)
        SELECT
            min([first, place]) FILTER (by_point AND NOT by_comma),
            min([first, place]) FILTER (by_comma AND NOT by_point),
            min([first, place]) FILTER (by_point AND by_comma AND point != comma),
            bool_or(by_point AND by_comma AND contains(cell, ','))
        FROM judged"""
    ).fetchall()[0]
    if only_point and only_comma:
        mark, (row, place) = "." if only_point < only_comma else ",", max(only_point, only_comma)
        raise BadCellError(row, place, f"that is not a number with the file's decimal mark, {mark!r}")
    if unclear and not (only_point or only_comma) and (delimiter != "," or commas):
        problem = "that may part thousands or decimals; give --decimal point or --decimal comma"
        raise BadCellError(unclear[0], unclear[1], problem)
    return "," if only_comma else "."
