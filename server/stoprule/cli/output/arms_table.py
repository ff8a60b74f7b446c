"""The tables of arms and metrics in `stoprule show`."""

from stoprule.cli.output.printer import Printer
from stoprule.views import arms, scorecard
from stoprule.wire.types.status import Status


def show_arms(status: Status, out: Printer, *, everything: bool) -> None:
    rows = arms.rows(status, arms.in_order(status)[: None if everything else arms.MOST_ROWS])
    headers = ["Arm", "Rewards", "Share", *(column.units.title for column in arms.columns(status))]
    main, *further = scorecard.cards(status)
    scores = [main.scores[row.arm.arm] for row in rows]
    more = {"Provisional": [score.provisional for score in scores], "Test": [score.standing for score in scores]}
    more = {title: cells for title, cells in more.items() if any(cells)}
    out.line(f"{main.title}: {main.bar}.")
    out.table(
        [*headers, *more],
        ([*_cells(row), *(cells[place] or "-" for cells in more.values())] for place, row in enumerate(rows)),
        numbers=[1, 2],
    )
    if hidden := len(status.arms) - len(rows):
        out.line(f"{arms.RANKING} {hidden:,} more arms are not shown. --all shows them.", "dim")
    _show_cards(further, [row.arm.arm for row in rows], out)
    for note in scorecard.notes(status) + arms.notes(status) * any(row.arm.mean for row in rows):
        out.line(note, "dim")
    if status.rollout:
        out.line()
        out.line(scorecard.rollout_sentence(status), "bold")
    if status.rollout and (cards := scorecard.rollout_cards(status)):
        _show_cards(cards, [arm.arm for arm in status.rollout.arms], out)
        out.line(scorecard.rollout_note(status), "dim")


def _show_cards(cards: list[scorecard.Card], names: list[str], out: Printer) -> None:
    for card in cards:
        scores = [(name, card.scores[name]) for name in names]
        columns = {"Arm": names, card.means.title: [str(score.mean or "-") for _, score in scores]}
        if card.lifts:
            columns[card.lifts.title] = [str(score.lift or "-") for _, score in scores]
        if any(score.standing for _, score in scores):
            columns["Test"] = [score.standing or "-" for _, score in scores]
        out.line()
        out.line(f"{card.title}: {card.bar}.")
        out.table(list(columns), zip(*columns.values(), strict=True))


def _cells(row: arms.Row) -> list[str]:
    title = f"{row.arm.arm} ({', '.join(row.roles)})" if row.roles else row.arm.arm
    return [title, row.rewards, row.share, *(str(figure or "-") for figure in row.figures)]
