"""The table of arms in `stoprule show`."""

from stoprule.cli.output.printer import Printer
from stoprule.views import arms
from stoprule.wire.types.status import Status


def show_arms(status: Status, out: Printer, *, everything: bool) -> None:
    rows = arms.rows(status, arms.in_order(status)[: None if everything else arms.MOST_ROWS])
    headers = ["Arm", "Rewards", "Share", *(column.units.title for column in arms.columns(status))]
    out.table(headers, map(_cells, rows), numbers=[1, 2])
    if hidden := len(status.arms) - len(rows):
        out.line(f"{arms.RANKING} {hidden:,} more arms are not shown. --all shows them.", "dim")
    if any(row.arm.mean for row in rows):
        out.line(arms.interval_note(status), "dim")


def _cells(row: arms.Row) -> list[str]:
    title = f"{row.arm.arm} ({', '.join(row.roles)})" if row.roles else row.arm.arm
    return [title, row.rewards, row.share, *(str(figure or "-") for figure in row.figures)]
