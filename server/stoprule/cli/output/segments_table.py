"""The tables of `stoprule show --by`."""

from collections.abc import Sequence

from stoprule.cli.output.printer import Printer
from stoprule.views import segments


def show_segments(slices: Sequence[segments.Slice], attribute: str, names: Sequence[str], out: Printer) -> None:
    """A table for each metric, with a row for each segment and each of these arms."""
    for title in dict.fromkeys(card.title for own in slices for card in own.cards):
        cards = [(own, card) for own in slices for card in own.cards if card.title == title]
        rows = [(own, name, card.scores[name], card is own.cards[0]) for own, card in cards for name in names]
        first, lifts = cards[0][1], next((card.lifts for _, card in cards if card.lifts), None)
        columns = [
            ("Segment", [f"{own.value} ({own.share:.0%})" if name == names[0] else "" for own, name, _, _ in rows]),
            ("Arm", [name for _, name, _, _ in rows]),
            ("Counted", [f"{own.counts[name]:,}" for own, name, _, _ in rows]),
            (first.means.title, [str(score.mean or "-") for _, _, score, _ in rows]),
        ]
        if lifts:
            columns.append((lifts.title, [str(score.lift or "-") for _, _, score, _ in rows]))
        found = ["harmed" if is_main and name in own.harmed else score.standing for own, name, score, is_main in rows]
        if any(found):
            columns.append(("Test", [cell or "-" for cell in found]))
        out.line()
        out.line(f"{title}, by {attribute}: {first.bar}.")
        out.table([header for header, _ in columns], zip(*(cells for _, cells in columns), strict=True), numbers=[2])
    out.line(segments.NOTE, "dim")
