"""The layout with a row for each user, or for each of a user's events."""

import numpy as np

from stoprule.cli.csv_logs.log_options import Options
from stoprule.cli.csv_logs.moments import moments
from stoprule.cli.csv_logs.numbers import numbers
from stoprule.cli.csv_logs.table import Table
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.replay.findings import Pulls

OTHER_MODEL = "if such rewards are right, give another --reward"


def pulls_of(table: Table, arms: Ints, mark: str, options: Options) -> Pulls:
    """One pull for each unit, at the time of its first row."""
    rewards, rows = numbers(table, "reward", mark), np.arange(len(arms))
    if np.isnan(rewards).any() and options.missing is None:
        advice = "say what no reward means, with --missing NUMBER or --missing discard"
        raise table.error(int(np.isnan(rewards).argmax()), advice, "reward")
    if not isinstance(options.missing, str | None):
        rewards[np.isnan(rewards)] = options.missing
    ranks, times = moments(table, options.time_format) if "time" in table.cells else (rows * options.in_order, ())
    if "unit" in table.cells:
        rows, rewards = _by_unit(table, arms, rewards, ranks, options)
    rows, rewards = rows[~np.isnan(rewards)], rewards[~np.isnan(rewards)]
    if not len(rows):
        raise table.error(0, "no row from here on has a reward")
    if refused := [value for value in np.unique(rewards).tolist() if not options.reward.admits(value)]:
        first = int(np.isin(rewards, refused).argmax())
        try:
            options.reward.check(float(rewards[first]))
        except InvalidArgumentError as error:
            whose = "the sum of this unit's rewards" if options.combine == "sum" else repr(table.names["reward"])
            raise table.error(rows[first], f"{whose} {error.problem}; {OTHER_MODEL}") from None
    return Pulls(arms[rows], rewards, ranks[rows] if times or options.in_order else None, times)


def _by_unit(table: Table, arms: Ints, rewards: Floats, ranks: Ints, options: Options) -> tuple[Ints, Floats]:
    """Each unit's earliest row, and its reward."""
    numbering: dict[str, int] = {}
    units = np.array([numbering.setdefault(unit, len(numbering)) for unit in table.require("unit")])
    order = np.lexsort((ranks, units))
    starts = np.flatnonzero(np.diff(units[order], prepend=-1))
    earliest = order[starts]
    first = earliest[units]  # For each row, that of its unit.

    def refuse(rows: Ints, problem: str) -> None:
        if len(rows):
            raise table.error(rows[0], f"that unit is also on line {table.lines[first[rows[0]]]}, {problem}", "unit")

    refuse(np.flatnonzero(arms != arms[first]), "in another arm; a unit must keep its arm")
    if options.combine is None:
        refuse(np.flatnonzero(first != np.arange(len(first))), "and counts once; give --combine first, sum or max")
    if options.combine == "sum":
        known = np.logical_or.reduceat(~np.isnan(rewards[order]), starts)
        return earliest, np.where(known, np.add.reduceat(np.nan_to_num(rewards[order]), starts), np.nan)
    if options.combine == "max":
        return earliest, np.fmax.reduceat(rewards[order], starts)
    # Taking the upper of two such rows would let a sort by outcome choose the reward.
    differs = ~np.isclose(rewards, rewards[first], rtol=0, atol=0, equal_nan=True)
    refuse(np.flatnonzero((ranks == ranks[first]) & differs), "with another reward, and no time says which came first")
    return earliest, rewards[earliest]
