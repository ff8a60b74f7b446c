"""The columns of a log's attributes, and each row's segments."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add

import narwhals as nw

from stoprule.analysis.columns import SEGMENT, candidates
from stoprule.analysis.exports import without_apostrophe
from stoprule.analysis.options import Options
from stoprule.analysis.table import Table
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import Design
from stoprule.policies.design.segments import MAX_VALUES, OTHER, segment_value


def segment_places(header: Sequence[str], options: Options, where: str) -> dict[str, int]:
    """Each attribute's column, by its role."""
    places = {}
    for name in dict.fromkeys((*options.segments, *options.by)):
        found = candidates(header, {SEGMENT: name}).get(SEGMENT, [])
        found = [header.index(exported)] if (exported := f"segment_{name}") in header else found
        if len(found) != 1:
            columns = ", ".join(repr(cell) for cell in header if cell)
            raise InvalidArgumentError(
                where, f"the attribute {name!r} needs one column of its name; there are {columns}"
            )
        places[SEGMENT + name] = found[0]
    return places


def declared(table: Table, options: Options) -> dict[str, Sequence[str]]:
    """The values that were not declared are chosen by their numbers of rows, so no reward has a say in them."""
    segments = dict(options.segments)
    for name in (name for name in options.by if name not in segments):
        column = table.column(SEGMENT + name)
        counted = table.rows.filter(~nw.col(column).is_null()).group_by(column).agg(rows=nw.len())
        found = table.records(counted.sort("rows", column, descending=[True, False]).head(MAX_VALUES))
        segments[name] = commonest(
            without_apostrophe(own[column]) if table.has("state") else own[column] for own in found
        )
    return segments


def commonest(cells: Iterable[object]) -> list[str]:
    texts = (text for text in map(segment_value, cells) if text and "\0" not in text)
    return [text for text, _ in Counter(texts).most_common(MAX_VALUES)] or [OTHER]


def code_of(table: Table, design: Design) -> nw.Expr:
    """A data frame with an empty cell makes 42 into 42.0, and an export may put an apostrophe before a value."""

    def spellings(value: str, others: Sequence[str]) -> list[str]:
        further = [*([f"{value}.0"] if value.isdecimal() else []), *([f"'{value}"] if table.has("state") else [])]
        return [value, *(each for each in further if each not in others)]

    cases = (
        nw.when(nw.col(table.column(SEGMENT + name)).is_in(spellings(value, values)))
        .then(design.segmentation.code({name: value}))
        .otherwise(0)
        for name, values in design.segments.items()
        for value in values
    )
    return reduce(add, cases).cast(nw.Float64)
