"""Columns that are not used, and that show the rows not to be independent users."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from stoprule.cli.csv_logs.columns import key
from stoprule.cli.csv_logs.table import Table
from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.warning_details import Severity, WarningDetail

_BY_CHANCE = 1e-4
_LIKE_AN_ID = re.compile(r"id$|key$|user|visitor|customer|account|device|cookie|email|member|client|hash")


def hidden_units(table: Table, rows: Ints, arms: Ints) -> Iterator[WarningDetail]:
    """Among these rows, which have these arms. Unless the user has named the unit, a likely one is asked about."""
    for name, column in table.others:
        repeats, kept, chance = _repeats([column[row] for row in rows.tolist()], arms)
        if not repeats or kept < (1 + chance) / 2:
            continue
        # Chernoff's bound on the chance that as many repeats keep to their arm, if arms ignore this column.
        surprise = repeats * sum(p * math.log(p / q) for p, q in ((kept, chance), (1 - kept, 1 - chance)) if p)
        likely = surprise > -math.log(_BY_CHANCE) or (kept == 1 and bool(_LIKE_AN_ID.search(key(name))))
        found = f"{repeats:,} rows repeat a value of {name!r}, and its values keep to one arm"
        advice = f"give --column {'unit=' + name!r} and --combine, so that each counts once"
        if likely and "unit" not in table.named:
            own = table.names.get("unit", "")
            raise table.whole_error(f"{found}. If arms were drawn for those, {advice}; if not, --column unit={own}")
        if likely or kept == 1:
            severity = Severity.CRITICAL if likely else Severity.WARNING
            yield WarningDetail("repeated_units", severity, f"{found}.", f"If arms were drawn for those, {advice}.")


def _repeats(cells: Sequence[str], arms: Ints) -> tuple[int, float, float]:
    """The rows that repeat a value, the part of them in its first row's arm, and that part as chance would have it."""
    places: dict[str, int] = {}
    first = np.array([places.setdefault(cell, row) if cell else row for row, cell in enumerate(cells)])
    again, shares = first != np.arange(len(first)), np.bincount(arms) / len(arms)
    # With no more values than arms, the column is another name for the arm. One arm alone shows nothing.
    if not again.any() or len(places) <= len(shares) or shares.max() == 1:
        return 0, 0, 0
    theirs = arms[first[again]]
    return int(again.sum()), float((arms[again] == theirs).mean()), float(shares[theirs].mean())
