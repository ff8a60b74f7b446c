"""A result as a notebook shows it: a few sentences, and for each metric a table with a chart of its intervals."""

from collections.abc import Iterator, Sequence
from html import escape

from stoprule.policies.core.names import visible
from stoprule.views.scorecard import Card
from stoprule.wire.types.status import ArmStatus, Estimate

MOST_ROWS = 20
_WIDTH, _MARGIN = 180, 8
_STYLE = 'stroke="currentColor" fill="currentColor" aria-hidden="true"'


def html(summary: Sequence[str], tables: Sequence[tuple[Card, Sequence[ArmStatus]]], notes: Sequence[str]) -> str:
    headline, *grounds = map(_text, summary)
    parts = [f"<p><strong>{headline}</strong><br>{'<br>'.join(grounds)}</p>", *(_table(*table) for table in tables)]
    return f"<div>{''.join(parts)}{''.join(f'<p>{_text(note)}</p>' for note in notes)}</div>"


def lift(card: Card, arm: str) -> str:
    """With its unit, for where no heading names that."""
    figure, word = card.scores[arm].lift, card.lifts.word if card.lifts else ""
    return f"{figure.value} {word} ({figure.interval})".replace("  ", " ") if figure else "-"


def columns(card: Card, arms: Sequence[ArmStatus]) -> dict[str, list[str]]:
    """The cells under each heading."""
    scores = [card.scores[arm.arm] for arm in arms]
    cells = {"Arm": [arm.arm for arm in arms], "Values": [f"{arm.count:,}" for arm in arms]}
    cells[card.means.title] = [str(score.mean or "-") for score in scores]
    if any(score.expected for score in scores):
        cells["Expected lift"] = [score.expected or "-" for score in scores]
    if card.lifts:
        cells[card.lifts.title] = [str(score.lift or "-") for score in scores]
    if any(score.standing for score in scores):
        cells["Test"] = [score.standing or "-" for score in scores]
    return cells


def _table(card: Card, arms: Sequence[ArmStatus]) -> str:
    shown = arms[:MOST_ROWS]
    cells, charts = (
        columns(card, shown),
        _charts([arm.lift if card.lifts else arm.mean for arm in shown], bool(card.lifts)),
    )
    head = "".join(f'<th scope="col">{_text(title)}</th>' for title in cells)
    rows = (
        f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}<td>{chart}</td></tr>"
        for *row, chart in zip(*cells.values(), charts, strict=True)
    )
    more = f"<p>{len(arms) - len(shown):,} more arms are in to_frame().</p>" if len(arms) > len(shown) else ""
    caption = f"<caption>{_text(card.title)}: {_text(card.bar)}</caption>"
    return f"<table>{caption}<thead><tr>{head}<td></td></tr></thead><tbody>{''.join(rows)}</tbody></table>{more}"


def _charts(estimates: Sequence[Estimate | None], with_zero: bool) -> Iterator[str]:
    """All on one scale. An end that has no bound runs off the edge."""
    known = [end for each in estimates if each for end in (each.low, each.value, each.high) if end is not None]
    known += [0] if with_zero or not known else []
    least, span = min(known), max(known) - min(known) or 1

    def x(value: float | None, edge: int = 0) -> str:
        return f"{edge if value is None else _MARGIN + (_WIDTH - 2 * _MARGIN) * (value - least) / span:.1f}"

    for each in estimates:
        marks = [f'<path d="M{x(0)} 0v16" opacity=".4"/>'] if with_zero else []
        if each:
            marks += [
                f'<path d="M{x(each.low)} 8H{x(each.high, _WIDTH)}"/>',
                f'<circle cx="{x(each.value)}" cy="8" r="3"/>',
            ]
        yield f'<svg width="{_WIDTH}" height="16" {_STYLE}>{"".join(marks)}</svg>'


def _text(words: str) -> str:
    """A notebook would also take text between dollar signs for mathematics, unless they are in separate elements."""
    return escape(visible(words)).replace("$", "<span>$</span>")
