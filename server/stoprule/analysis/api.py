"""`analyze`: what a log certifies."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import narwhals as nw

from stoprule.analysis.arms import plain
from stoprule.analysis.columns import GROUPS
from stoprule.analysis.exports import as_served
from stoprule.analysis.judging import judge
from stoprule.analysis.options import Options
from stoprule.analysis.reading.local import local_source
from stoprule.analysis.reading.source import ROW, Source
from stoprule.analysis.reading.warehouse import Warehouse
from stoprule.analysis.results import Analysis, Reading
from stoprule.analysis.roles import roles_of
from stoprule.analysis.table import Table, read_table
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.warning_details import WarningDetail

MOST_GROUPS = 10_000


def analyze(data: Any, **options: Any) -> Analysis:
    """Say what the whole log of one experiment certifies. It needs no server.

    `data` is a path, a list of paths, or a table of pandas, Polars, PyArrow, DuckDB or Ibis. The keywords are the
    flags of `stoprule analyze`, and `Options` lists them:

        analyze(frame, weights="even", goal=BeatsControl("old"), reward=Binary(), columns={"reward": "bought"})

    Raises InvalidArgumentError, with the row and the cause, for a log that is faulty or could be read in two ways.

    A `Ratio` needs a row per user, and adds up its two columns for each unit. If a log has columns for a unit, a count
    and a sum, such as `user_id`, `impressions` and `clicks`, the reward is the sum over the count. Files with no column
    for the arm each take their name as the arm.

    Rows of one time and arm are added up if a column of words, such as `device`, tells them apart, and that column then
    gives segments. Running totals have no segments. With a row per period, a further metric's column holds its sums,
    and one that is not binary also needs a column such as `NAME_squares`.

    With probabilities and no `epoch` column, an epoch ends when some arm shows a new probability. Arms with no row in
    an epoch are taken to share the rest of the probability as they did before.

    An Ibis table must not store numbers or times as text. A shuffle or a covariate fetches a row for each of its units,
    and `fetched` then says so.
    """
    [found] = _analyses(data, Options(**options), several=False)
    return found


def analyze_each(data: Any, **options: Any) -> list[Analysis]:
    """As `analyze`, for a log with an `experiment` or a `metric` column. Each value is judged on its own."""
    return _analyses(data, Options(**options), several=True)


def _analyses(data: Any, asked: Options, *, several: bool) -> list[Analysis]:
    asked.progress("Reading the log")
    with _source(data, asked) as source:
        layout, places, options = roles_of(source.header, source.where(), asked)
        table, size = read_table(source, layout, places, options)
        ignored = tuple(name for place, name in enumerate(source.header) if name and place not in places.values())
        reading, warnings = Reading(layout, size, table.names, ignored), list[WarningDetail]()
        if table.has("state"):
            table, options, warnings = as_served(table, options, list(asked.metrics))
        groups, found = list(_groups(table)), []
        if len(groups) > 1 and not several:
            names = " or ".join(repr(table.names[role]) for role in groups[0][0])
            raise InvalidArgumentError("data", f"has several values of {names}; keep one, or call analyze_each")
        for group, own in groups:
            try:
                judged = judge(own, options).noting(warnings=tuple(warnings))
            except InvalidArgumentError as error:
                where = ", ".join(f"{role} {name!r}" for role, name in group.items())
                raise InvalidArgumentError(
                    error.field, f"{error.problem} (in {where})" if group else error.problem
                ) from None
            found.append(
                Analysis.of(
                    judged.design, judged.finding, reading, group, judged.fetched_for if source.is_remote else None
                )
            )
        return found


def _source(data: Any, options: Options) -> AbstractContextManager[Source]:
    if not nw.dependencies.is_ibis_table(data):
        return local_source(data, options)
    if options.in_order:
        raise InvalidArgumentError("in_order", "a database's rows have no order; name a time column")
    return nullcontext(Warehouse(data))


def _groups(table: Table) -> Iterator[tuple[dict[str, str], Table]]:
    """The rows of each experiment and metric, however those are spelled, in the order that they first appear."""
    if not (roles := list(filter(table.has, GROUPS))):
        yield {}, table
        return
    found = table.records(table.rows.group_by(roles).agg(nw.col(ROW).min()).sort(ROW, *roles).head(MOST_GROUPS + 1))
    if len(found) > MOST_GROUPS:
        raise table.whole_error(f"the log holds over {MOST_GROUPS:,} experiments and metrics; split it")
    spellings: dict[tuple[str, ...], list[dict[str, str]]] = {}
    for each in found:
        spellings.setdefault(tuple(plain(each[role]) for role in roles), []).append(
            {role: each[role] for role in roles}
        )
    for alike in spellings.values():
        own = (nw.col(role).is_in(sorted({each[role] for each in alike})) for role in roles)
        yield alike[0], table.only(nw.all_horizontal(*own, ignore_nulls=False))
