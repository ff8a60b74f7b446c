"""A few sentences and tables, which print as text and which a notebook shows with charts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from stoprule.policies.core.names import isolated, visible
from stoprule.policies.display.units import Interval

_MOST_SHOWN = 20
MOST_PRINTED = 8
_WIDTH, _MARGIN = 180, 8
_STYLE = 'stroke="currentColor" fill="currentColor" aria-hidden="true"'


@dataclass(frozen=True)
class Span:
    """A row's mark in a chart: a dot on a line. An end that is None runs off the edge."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Table:
    caption: str
    cells: Mapping[str, Sequence[str]]
    """Under each heading."""
    marks: Sequence[Interval | None]
    """One for each row."""
    charted: str
    """The heading of the chart."""
    with_zero: bool = True
    """Whether the chart has a line at 0."""


@dataclass(frozen=True)
class Sheet:
    summary: Sequence[str]
    """The first sentence is the headline."""
    tables: Sequence[Table]
    """Only the first is printed."""
    notes: Sequence[str] = ()

    def text(self) -> str:
        table = [line for first in self.tables[:1] for line in _lines(first)]
        return "\n".join(isolated(visible(line)) for line in [*self.summary, *table, *self.notes])

    def html(self) -> str:
        headline, *grounds = map(_text, self.summary)
        parts = [f"<p>{'<br>'.join([f'<strong>{headline}</strong>', *grounds])}</p>", *map(_table, self.tables)]
        return f"<div>{''.join(parts)}{''.join(f'<p>{_text(note)}</p>' for note in self.notes)}</div>"


def _lines(table: Table) -> Iterator[str]:
    columns = [[heading, *map(visible, cells[:MOST_PRINTED])] for heading, cells in table.cells.items()]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
    yield from _rest(table, MOST_PRINTED)


def _rest(table: Table, shown: int) -> list[str]:
    return [f"The table has {len(table.marks):,} rows, and these are the first."] if len(table.marks) > shown else []


def _table(table: Table) -> str:
    head = "".join(f'<th scope="col">{_text(heading)}</th>' for heading in (*table.cells, table.charted))
    columns = (cells[:_MOST_SHOWN] for cells in table.cells.values())
    rows = "".join(
        f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}<td>{chart}</td></tr>"
        for *row, chart in zip(*columns, _charts(table.marks[:_MOST_SHOWN], table.with_zero), strict=True)
    )
    rest = "".join(f"<p>{sentence}</p>" for sentence in _rest(table, _MOST_SHOWN))
    caption = f"<caption>{_text(table.caption)}</caption>"
    return f"<table>{caption}<thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>{rest}"


def _charts(marks: Sequence[Interval | None], with_zero: bool) -> Iterator[str]:
    """All are on one scale."""
    known = [end for each in marks if each for end in (each.low, each.value, each.high) if end is not None]
    known += [0] if with_zero or not known else []
    least, span = min(known), max(known) - min(known) or 1

    def x(value: float | None, edge: int = 0) -> str:
        return f"{edge if value is None else _MARGIN + (_WIDTH - 2 * _MARGIN) * (value - least) / span:.1f}"

    for each in marks:
        shapes = [f'<path d="M{x(0)} 0v16" opacity=".4"/>'] if with_zero else []
        if each:
            shapes.append(f'<path d="M{x(each.low)} 8H{x(each.high, _WIDTH)}"/>')
            shapes.append(f'<circle cx="{x(each.value)}" cy="8" r="3"/>')
        yield f'<svg width="{_WIDTH}" height="16" {_STYLE}>{"".join(shapes)}</svg>'


def _text(words: str) -> str:
    """A notebook would also take text between dollar signs for mathematics, unless they are in separate elements."""
    return escape(isolated(visible(words))).replace("$", "<span>$</span>")
