"""The tables of arms and metrics in `stoprule show`."""

from stoprule.cli.output.printer import Printer
from stoprule.views import arms, rollouts, scorecard
from stoprule.wire.types.status import Status


def show_arms(status: Status, out: Printer, *, everything: bool) -> None:
    status = rollouts.without_expectation(status)
    rows = arms.rows(status, arms.in_order(status)[: None if everything else arms.MOST_ROWS])
    main, *further = scorecard.cards(status)
    scores = [main.scores[row.arm.arm] for row in rows]
    table = {"Arm": list(map(_title, rows)), "Counted": [row.counted for row in rows]}
    if not status.rollout:  # Then the traffic is the rollout's, and this table is not about that.
        table["Share now"] = [row.share for row in rows]
    for place, column in enumerate(arms.columns(status)):
        if column.field == "lift":
            table |= _if_any("Expected lift", [score.expected for score in scores])
        table[column.units.title] = [str(row.figures[place] or "-") for row in rows]
    table |= _if_any("Provisional", [score.provisional for score in scores])
    table |= _if_any("Test", [score.standing for score in scores])
    out.line(f"{main.title}: {main.bar}.")
    out.table(list(table), zip(*table.values(), strict=True), numbers=[1] if status.rollout else [1, 2])
    if hidden := len(status.arms) - len(rows):
        out.line(f"{arms.RANKING} {hidden:,} more arms are not shown. --all shows them.", "dim")
    _show_cards(further, [row.arm.arm for row in rows], out)
    for note in scorecard.notes(status) + arms.notes(status):
        out.line(note, "dim")


def show_rollout(status: Status, out: Printer) -> None:
    """It ends with the heading of what follows."""
    out.line(f"The rollout: {rollouts.sentence(status)}", "bold")
    for holdout in (holdouts := rollouts.holdouts(status)):
        out.line()
        out.line(f"{holdout.title}:")
        _show_cards(holdout.cards, holdout.names, out)
    if holdouts:
        out.line(rollouts.NOTE, "dim")
    out.line()
    out.line(f"{rollouts.BEFORE}.", "bold")
    if rollouts.has_measured(status):
        out.line(rollouts.SUPERSEDED)


def _show_cards(cards: list[scorecard.Card], names: list[str], out: Printer) -> None:
    for card in cards:
        scores = [(name, card.scores[name]) for name in names]
        columns = {"Arm": names, card.means.title: [str(score.mean or "-") for _, score in scores]}
        columns |= _if_any("Expected lift", [score.expected for _, score in scores])
        if card.lifts:
            columns[card.lifts.title] = [str(score.lift or "-") for _, score in scores]
        columns |= _if_any("Test", [score.standing for _, score in scores])
        out.line()
        out.line(f"{card.title}: {card.bar}.")
        out.table(list(columns), zip(*columns.values(), strict=True))


def _if_any(title: str, cells: list[str]) -> dict[str, list[str]]:
    """The column, unless all its cells are empty."""
    return {title: [cell or "-" for cell in cells]} if any(cells) else {}


def _title(row: arms.Row) -> str:
    return f"{row.arm.arm} ({', '.join(row.roles)})" if row.roles else row.arm.arm
