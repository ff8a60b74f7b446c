"""The layouts with a row for each period and arm."""

from itertools import pairwise

import numpy as np

from stoprule.cli.csv_logs.columns import SPREADS, WIDE_SIDES, Layout, metric_side, says_cumulative
from stoprule.cli.csv_logs.log_arms import WIDE_CONTROL
from stoprule.cli.csv_logs.log_options import Options
from stoprule.cli.csv_logs.moments import Moments
from stoprule.cli.csv_logs.numbers import numbers
from stoprule.cli.csv_logs.table import Table
from stoprule.cli.csv_logs.user_rows import OTHER_MODEL
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import RewardModel, Tails
from stoprule.policies.design.sums import SLOPPY, mean_fits, squares_at_ends, squares_fit, squares_range, sum_fits
from stoprule.policies.replay.findings import Cohort

MOST_PULLS = 1e14
_SLACK = 1e-3
"""How far rounding may take a sum of squares past what is possible, as a part of it."""


def cohorts_of(
    table: Table, design: Design, arms: Ints, moments: Moments | None, mark: str, options: Options
) -> tuple[list[Cohort], bool]:
    """The cohorts in order, and whether they are snapshots that cannot be taken apart."""
    rows, tallies = _tallies(table, design, arms, moments, mark, None)
    further = {name: _tallies(table, design, arms, moments, mark, name)[1] for name in design.metrics}
    cumulative = _is_cumulative(table, tallies, design.reward, options.cumulative)
    if cumulative:
        # An arm may have no row until its first pull.
        for period, arm in np.argwhere((rows < 0) & np.logical_or.accumulate(rows >= 0))[:1]:
            raise table.error(rows[period].max(), f"this snapshot has no row for arm {design.arms[arm]!r}")
    if options.closed_cohorts:
        if not cumulative:
            raise InvalidArgumentError("--closed-cohorts", "goes with --cumulative")
        for each, model in [
            (tallies, design.reward),
            *((further[name], own.reward) for name, own in design.metrics.items()),
        ]:
            pairs = zip(pairwise(each), rows[1:], strict=True)
            each[1:] = [_added(table, places, before, after, model) for (before, after), places in pairs]
    cohorts = [
        Cohort(moments.names[rank] if moments else None, tally, {name: own[rank] for name, own in further.items()})
        for rank, tally in enumerate(tallies)
    ]
    return cohorts, cumulative and not options.closed_cohorts


def _tallies(
    table: Table, design: Design, arms: Ints, moments: Moments | None, mark: str, metric: str | None
) -> tuple[Ints, list[Tally]]:
    """The row of each time and arm, or -1, and each time's tally of a further metric or of the main reward."""
    ranks, shape = moments.ranks if moments else 0 * arms, (len(moments.names) if moments else 1, len(design.arms))
    rows, grid = np.full(shape, -1), np.zeros((*shape, 3))
    sides = {"" if metric is None else metric_side(metric): arms}
    if table.layout is Layout.WIDE:
        sides = dict(zip(WIDE_SIDES, (0 * arms + design.arms.index(WIDE_CONTROL), arms), strict=True))
    for side, pulled in sides.items():
        values = _read(table, side, mark, design.reward if metric is None else design.metrics[metric].reward, metric)
        for row, place in enumerate(zip(ranks.tolist(), pulled.tolist(), strict=True)):
            if rows[place] < 0:
                rows[place], grid[place] = row, values[row]
            elif side != WIDE_SIDES[0] or not np.allclose(grid[place], values[row], equal_nan=True):
                why = "for this time" if moments else "and no time column tells them apart (--column time=NAME)"
                raise table.error(row, f"line {table.lines[rows[place]]} also has arm {design.arms[place[1]]!r} {why}")
    return rows, [Tally(period[:, 0].astype(np.int64), period[:, 1], period[:, 2]) for period in grid]


def _read(table: Table, side: str, mark: str, model: RewardModel, metric: str | None) -> Floats:
    """Each row's count, mean and centred sum of squares. The last is NaN if it is needed and unknown."""

    def refuse(rows: Bools, role: str, problem: str) -> None:
        if rows.any():
            raise table.error(int(rows.argmax()), problem, role + side)

    other = OTHER_MODEL if metric is None else "if such values are right, give its --metric another model"
    if model.clip:
        other = "sums cannot be clipped, so clip each user's value before adding them up"
    count = numbers(table, "count" + side * (metric is None), mark)  # The metrics share the main reward's.
    refuse(np.isnan(count), "count", "every row needs its count; give 0 if there was no traffic")
    refuse(~((count >= 0) & (count <= MOST_PULLS)), "count", f"a count must be from 0 to {MOST_PULLS:g}")
    level = "sum" if "sum" + side in table.cells else "mean"
    given = numbers(table, level + side, mark)
    refuse(np.isnan(given) & (count > 0), level, "a row with pulls needs it")
    refuse((np.abs(given) > 0) & (count == 0) & (level == "sum"), level, "the count is 0")
    mean = np.where(count > 0, given / np.maximum(count, 1) if level == "sum" else given, 0)
    problem = f"the mean must be from {model.low:g} to {model.high:g}; {other}"
    refuse(~mean_fits(model, count, mean, 0 if model.is_binary else SLOPPY * np.abs(mean)), level, problem)
    problem = f"binary rewards add up to a whole number; give their sum and no rounded rate, or {other}"
    refuse(~sum_fits(model, count * mean, 0.05), level, problem)
    mean = np.rint(count * mean) / np.maximum(count, 1) if model.is_binary else _inside(model, count, mean)

    spread = next((role for role in SPREADS if role + side in table.cells), None)
    squares = np.full(len(count), np.nan)
    if spread:
        given = numbers(table, spread + side, mark)
        refuse(given < 0, spread, "it cannot be negative")
        if spread == "squares":
            squares, rounding = given - count * mean**2, SLOPPY * given
        else:
            squares, rounding = given ** (2 if spread == "deviation" else 1) * np.maximum(count - 1, 0), 0 * given
        known, (narrowest, _) = ~np.isnan(squares), squares_range(model, count, mean)
        # The spread of a single reward, or of binary ones, is not used. It only has to be plausible.
        above = squares_at_ends(model, count, mean) * (_SLACK + (count == 1)) if model.is_bounded else np.inf
        below = np.minimum(narrowest, 0.1 * narrowest + 1)
        unfit = known & ~squares_fit(model, count, mean, squares, below=below + rounding, above=above + rounding)
        refuse(unfit & (squares < 0), spread, "a sum of squares is at least the sum squared over the count")
        refuse(unfit & (squares > narrowest), spread, f"it is too large for the range; {other}")
        refuse(unfit, spread, f"it is too small for 0 and 1; {other}")
    elif not model.implies_spread and metric is not None:
        raise InvalidArgumentError("--metric", f"{metric!r} needs a column {metric}_squares, or its _variance or _sd")
    elif not model.implies_spread:
        raise InvalidArgumentError(
            "--column", "these rewards need a column of squares, variance or deviation; name one"
        )
    return np.stack([count, mean, _settled(model, count, mean, squares)], axis=1)


def _inside(model: RewardModel, count: Floats | Ints, mean: Floats) -> Floats:
    """The means, without the rounding errors that took them out of the range."""
    return np.where(count > 0, np.clip(mean, model.low, model.high), 0)


def _settled(model: RewardModel, count: Floats | Ints, mean: Floats, squares: Floats) -> Floats:
    """The sums of squares without rounding errors, filled in where the model implies them or has no use for them."""
    unused = model.is_binary or model.tails is Tails.SUB_GAUSSIAN
    squares = np.where(count > 1, np.nan_to_num(squares) if unused else squares, 0)
    return np.clip(squares, *squares_range(model, count, mean))


def _is_cumulative(table: Table, tallies: list[Tally], model: RewardModel, declared: bool | None) -> bool:
    """Running totals that pass for cohorts count each user many times, so figures that may be either are refused."""
    if declared is not None or table.layout is Layout.WIDE:
        return declared is not False
    count = np.array([tally.count for tally in tallies])
    growth, gain = np.diff(count, axis=0), np.diff(np.rint(count * [tally.mean for tally in tallies]), axis=0)
    rising = (growth > 0) | ((growth == 0) & ((gain >= 0) | (not model.is_binary)))
    if any(map(says_cumulative, table.names.values())) or (rising.size and rising.mean() >= 0.75):
        problem = "these may be running totals or each period's own figures; give --cumulative or --no-cumulative"
        raise table.whole_error(problem)
    return False


def _added(table: Table, rows: Ints, before: Tally, after: Tally, model: RewardModel) -> Tally:
    """What was added between two snapshots."""
    count, shift = after.count - before.count, after.mean - before.mean
    gap = shift * after.count / np.maximum(count, 1)
    mean = np.where(count > 0, before.mean + gap, 0)
    squares = after.squares - before.squares - before.count * shift * gap
    impossible = (count < 0) | ((count == 0) & ~np.isclose(after.mean, before.mean))
    impossible |= ~mean_fits(model, count, mean, SLOPPY * (model.high - model.low))
    mean = _inside(model, count, mean)
    if not model.implies_spread:
        slack = _SLACK * after.squares
        above = slack + squares_at_ends(model, count, mean) * (count == 1) if model.is_bounded else np.inf
        impossible |= ~np.isnan(squares) & ~squares_fit(model, count, mean, squares, below=slack, above=above)
    if impossible.any():
        problem = "new users alone cannot lead here from the snapshot before, so the cohorts are not closed"
        raise table.error(rows[impossible.argmax()], problem)
    return Tally(count, mean, _settled(model, count, mean, squares))
