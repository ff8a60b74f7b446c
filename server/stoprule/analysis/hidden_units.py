"""Columns that are not used, and that show the rows not to be independent users."""

import math
import re
from collections.abc import Iterator

import narwhals as nw

from stoprule.analysis.columns import key
from stoprule.analysis.options import Options
from stoprule.analysis.reading.source import Frame
from stoprule.analysis.table import Table
from stoprule.policies.core.warning_details import Severity, WarningDetail

_BY_CHANCE = 1e-4
_LIKE_AN_ID = re.compile(r"id$|key$|user|visitor|customer|account|device|cookie|email|member|client|hash")


def hidden_units(table: Table, arm: nw.Expr, options: Options, *, repeats: bool) -> Iterator[WarningDetail]:
    """Unless the user has named the unit, a likely one is asked about. `repeats` says that units have several rows."""
    for column, name in table.unused.items():
        values = table.wide.filter(~nw.col(column).is_null()).select(
            *["unit"] if repeats else [], arm=arm, value=column
        )
        if repeats:  # Each unit counts once, and one that has several values is no part of any one of them.
            ends = {"value": nw.col("value").min(), "last": nw.col("value").max(), "arm": nw.col("arm").min()}
            values = values.group_by("unit").agg(**ends).filter(nw.col("value") == nw.col("last"))
        again, pairs, kept, chance = _repeats(table, values)
        if not again or kept < (1 + chance) / 2:
            continue
        # Chernoff's bound on the chance that as many pairs keep to one arm, if arms ignore this column.
        surprise = pairs * sum(p * math.log(p / q) for p, q in ((kept, chance), (1 - kept, 1 - chance)) if p > 0)
        likely = surprise > -math.log(_BY_CHANCE) or (kept == 1 and bool(_LIKE_AN_ID.search(key(name))))
        found = f"{again:,} rows repeat a value of {name!r}, and its values keep to one arm"
        advice = f"give --column {'unit=' + name!r} and --combine, so that each counts once"
        if likely and "unit" not in options.columns:
            own = table.names.get("unit", "")
            raise table.whole_error(f"{found}. If arms were drawn for those, {advice}; if not, --column unit={own}")
        if likely or kept == 1:
            severity = Severity.CRITICAL if likely else Severity.WARNING
            yield WarningDetail("repeated_units", severity, f"{found}.", f"If arms were drawn for those, {advice}.")


def _repeats(table: Table, values: Frame) -> tuple[int, float, float, float]:
    """The rows that repeat a value, the separate pairs of such rows, the part of those within one arm, and that part as
    chance would have it."""
    count, pairs = nw.col("count"), (nw.col("count") / 2).floor()
    cells = values.group_by("value", "arm").agg(count=nw.len()).with_columns(count.cast(nw.Float64))
    cells = table.source.keep(cells.with_columns(alike=count * (count - 1)))
    by_value = cells.group_by("value").agg(count.sum(), nw.col("alike").sum())
    kept = pairs * nw.col("alike") / (count * (count - 1)).clip(1)
    [found] = table.records(by_value.select(values=nw.len(), rows=count.sum(), pairs=pairs.sum(), kept=kept.sum()))
    if not found["pairs"]:
        return 0, 0, 0, 0
    shares = table.source.fetch(cells.group_by("arm").agg(count.sum()))["count"] / found["rows"]
    # With no more values than arms, the column is another name for the arm. One arm alone shows nothing.
    if found["values"] <= len(shares) or len(shares) == 1:
        return 0, 0, 0, 0
    return int(found["rows"] - found["values"]), found["pairs"], found["kept"] / found["pairs"], float(shares @ shares)
