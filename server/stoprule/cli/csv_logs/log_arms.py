"""The arms of a log, matched to those of the flags."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stoprule.cli.csv_logs.columns import Layout
from stoprule.cli.csv_logs.log_options import Options
from stoprule.cli.csv_logs.numbers import without_point_zero
from stoprule.cli.csv_logs.table import TOTALS, Table
from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.design.design import MAX_NAME, Design
from stoprule.policies.design.goals import Goal

WIDE_CONTROL = "control"
"""The name of the arm that the wide layout has beside each variant."""


def design_of(table: Table, options: Options) -> tuple[Design, Ints]:
    """The design, and each row's arm in it."""
    column = table.require("arm")
    arms = tuple(options.weights or _arms_in(table))
    places = {}
    for name in dict.fromkeys(column):
        if (place := _place(name, arms)) is None:
            raise table.error(column.index(name), f"--weights has only {_listed(arms)}", "arm")
        places[name] = place
    goal = _matched(options.goal, arms, "--control")
    metrics = {
        name: replace(own, guardrail=own.guardrail and _matched(own.guardrail, arms, "--metric"))
        for name, own in options.metrics.items()
    }
    if table.layout is Layout.WIDE and WIDE_CONTROL not in arms:
        raise InvalidArgumentError("--weights", f"needs a weight for {WIDE_CONTROL!r}")
    design = Design(
        arms=arms,
        goal=goal,
        reward=options.reward,
        delta=options.delta,
        policy="fixed",
        weights=options.weights,
        missing=options.missing,
        period=options.period,
        metrics=metrics,
        guardrail=options.guardrail and _matched(options.guardrail, arms, "--control"),
        on_mismatch=options.on_mismatch,
    )
    return design, np.array([places[name] for name in column])


def _matched(goal: Goal, arms: Sequence[str], flag: str) -> Goal:
    """The goal, with its control as the arms spell it."""
    if goal.control is None:
        return goal
    if (control := _place(goal.control, arms)) is None:
        raise InvalidArgumentError(flag, f"{goal.control!r} is not one of the arms {_listed(arms)}")
    return replace(goal, control=arms[control])


def _arms_in(table: Table) -> list[str]:
    """With no list to check them against, a misspelt name or a row of totals would pass for an arm."""
    column, wide = table.cells["arm"], table.layout is Layout.WIDE
    spellings: dict[str, str] = {}
    rows: Counter[str] = Counter()
    for name, times in Counter(column).most_common():
        rows[spellings.setdefault(plain(name), name)] += times
    for name, times in rows.items():
        try:
            check_text("arm", name, longest=MAX_NAME)
        except InvalidArgumentError as error:
            raise table.error(column.index(name), f"an arm's name {error.problem}", "arm") from None
        if wide and plain(name) == WIDE_CONTROL:
            raise table.error(column.index(name), "that is the name of the arm beside each variant", "arm")
        if plain(name) in TOTALS or 10 * times < max(rows.values()):
            problem = "that seems to be no arm of an even split; mend the row, or list the arms in --weights"
            raise table.error(column.index(name), problem, "arm")
    return sorted([*rows, *[WIDE_CONTROL] * wide])


def _place(name: str, arms: Sequence[str]) -> int | None:
    if name in arms:
        return arms.index(name)
    alike = [place for place, arm in enumerate(arms) if plain(arm) == plain(name)]
    return alike[0] if len(alike) == 1 else None


def plain(name: str) -> str:
    """A name without what differs between its spellings."""
    return without_point_zero(" ".join(unicodedata.normalize("NFKC", name).casefold().split()))


def _listed(arms: Sequence[str]) -> str:
    return ", ".join(map(repr, arms[:10])) + ", ..." * (len(arms) > 10)
