"""The benchmark's plot."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.datasets import Cell
from benchmarks.running import Sample


def published_cells(path: Path, cells: Sequence[tuple[Cell, Sample]]) -> None:
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    figure.suptitle(f"Mean pulls by number of arms, at delta {cells[0][0].case.delta:g}")
    names = dict.fromkeys(cell.case.name for cell, _ in cells)
    for name, axes in zip(names, figure.subplots(2, 3, sharex=True, sharey=True).flat, strict=False):
        own = [(cell, sample) for cell, sample in cells if cell.case.name == name]
        arms = [len(cell.case.means) for cell, _ in own]
        axes.plot(arms, [cell.published for cell, _ in own], "s-", color="C1", ms=4, label="best published")
        axes.errorbar(arms, [s.mean for _, s in own], [s.error for _, s in own], fmt="o-", ms=4, label="auto")
        axes.plot(arms, [cell.case.bound() for cell, _ in own], "--", color="grey", label="information bound")
        axes.set(title=name, xscale="log", yscale="log")
        axes.set_xticks([10, 50, 200], ["10", "50", "200"])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    """The same figures give the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.hashsalt": "stoprule", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
