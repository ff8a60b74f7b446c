"""The layouts with a row for each period and arm."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import narwhals as nw
import numpy as np

from stoprule.analysis.arms import WIDE_CONTROL, plain
from stoprule.analysis.calendars import Times
from stoprule.analysis.columns import SEGMENT, SPREADS, WIDE_SIDES, Layout, key, metric_side, says_cumulative
from stoprule.analysis.options import Options
from stoprule.analysis.reading.source import ROW, Columns
from stoprule.analysis.segments import code_of, commonest
from stoprule.analysis.table import TOTALS, Table
from stoprule.analysis.user_rows import OTHER_MODEL
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import RewardModel, Tails
from stoprule.policies.design.segments import segment_value
from stoprule.policies.design.sums import SLOPPY, mean_fits, squares_at_ends, squares_fit, squares_range, sum_fits
from stoprule.policies.replay.logs import BySegment, Cohort, by_segment, models_of

MOST_PULLS = 1e14
_SLACK = 1e-3
"""How far rounding may take a sum of squares past what is possible, as a part of it."""
_OF_ALL = TOTALS | {"all", "overall", "any", "(all)", "all users", "everyone"}
_NO_ATTRIBUTE = re.compile("event|goal|kpi|metric|measure|step|stage|action|export|run")
"""A column of such a name has a row for each thing that is counted, and the same users are in all of them."""
_FIGURE = re.compile(r"[-+$€£¥]?[\d\s.,%]+|\d{4}-\d.*|\d+[/.]\d+[/.]\d.*")


@dataclass(frozen=True)
class PeriodRows:
    cohorts: Sequence[Cohort]
    times: Times | None
    are_snapshots: bool
    """Whether they are running totals that cannot be taken apart."""
    attributes: Sequence[str]
    """The columns, such as a device, whose rows were added up."""
    design: Design
    """Those columns are its segments, unless the user has chosen some."""


@dataclass(frozen=True)
class _Sheet:
    """Such a log is short, so its rows are fetched."""

    table: Table
    columns: Columns

    def has(self, role: str) -> bool:
        return self.table.has(role)

    def numbers(self, role: str) -> Floats:
        return self.columns[self.table.column(role)].astype(float)

    def error(self, row: int, problem: str, role: str | None = None) -> InvalidArgumentError:
        return self.table.error(
            self.columns[ROW][row], problem, role, role and self.columns[self.table.column(role)][row]
        )

    def attributes(self) -> dict[str, str]:
        """The unused columns that may part the users of one time and arm: words, with no row for all of them."""
        names = self.table.names
        return {self.table.column(role): name for role, name in names.items() if role.startswith(SEGMENT)} | {
            column: name
            for column, name in self.table.unused.items()
            if not _NO_ATTRIBUTE.search(key(name))
            and all(
                isinstance(cell, str | bool) and plain(str(cell)) not in _OF_ALL and not _FIGURE.fullmatch(str(cell))
                for cell in set(self.columns[column].tolist())
            )
        }


def periods_of(table: Table, design: Design, arm: nw.Expr, options: Options) -> PeriodRows:
    further = {"arm": arm} | ({"segment": code_of(table, design)} if design.segments else {})
    sheet = _Sheet(table, table.source.fetch(table.wide.with_columns(**further).sort(ROW)))
    moments, firsts, ranks = np.unique(sheet.columns.get("time", 0 * sheet.columns[ROW]), True, True)
    grid, models = _Grid(sheet, design, ranks), models_of(design)
    tallies = {track: grid.tallies(model, track.metric) for track, model in models.items()}
    cumulative, rows = _is_cumulative(table, tallies[MAIN], design.reward, options.cumulative), grid.rows
    if cumulative:
        # An arm may have no row until its first pull.
        for period, place in np.argwhere((rows < 0) & np.logical_or.accumulate(rows >= 0))[:1]:
            raise sheet.error(rows[period].max(), f"this snapshot has no row for arm {design.arms[place]!r}")
    if options.closed_cohorts:
        if not cumulative:
            raise InvalidArgumentError("--closed-cohorts", "goes with --cumulative")
        for track, each in tallies.items():
            pairs = zip(pairwise(each), rows[1:], strict=True)
            each[1:] = [_added(sheet, places, before, after, models[track]) for (before, after), places in pairs]
    timed = table.has("time")
    cohorts = [
        Cohort(table.clock.name(time) if timed else None, tallies[MAIN][rank].count, _at(tallies, rank))
        for rank, time in enumerate(moments.tolist())
    ]
    if not cumulative and table.layout is not Layout.WIDE:
        design, codes = _segmented(sheet, design, grid.attributes)
        if codes is not None:
            cohorts = [
                replace(own, segments=sums) for own, sums in zip(cohorts, grid.by_segment(design, codes), strict=True)
            ]
    times = Times(moments, moments, sheet.columns[ROW][firsts]) if timed else None
    return PeriodRows(cohorts, times, cumulative and not options.closed_cohorts, grid.attributes, design)


def _segmented(sheet: _Sheet, design: Design, added_up: Sequence[str]) -> tuple[Design, Ints | None]:
    """The design with its segments, and each row's code."""
    if design.segments or not added_up:
        return design, sheet.columns["segment"].astype(np.int64) if design.segments else None
    cells = {name: sheet.columns[own].tolist() for own, name in sheet.attributes().items() if name in added_up}
    try:
        design = replace(design, segments={name: commonest(own) for name, own in cells.items()})
    except InvalidArgumentError:  # They are too many, and nobody has asked for them.
        return design, None
    texts = {name: list(map(segment_value, own)) for name, own in cells.items()}
    return design, design.segmentation.codes(texts, len(sheet.columns[ROW]))


def _at(tallies: dict[Track, list[Tally]], rank: int) -> dict[Track, Tally]:
    return {track: own[rank] for track, own in tallies.items()}


class _Grid:
    """The rows by time and arm. Several of one time and arm add up, if some attribute tells them apart."""

    def __init__(self, sheet: _Sheet, design: Design, ranks: Ints) -> None:
        self._sheet, self._design, self._ranks, self._arms = sheet, design, ranks, sheet.columns["arm"].astype(np.int64)
        self.rows = np.full((int(ranks.max()) + 1, len(design.arms)), -1)
        """A row of each time and arm, or -1."""
        self.attributes: list[str] = []
        attributes = {} if sheet.table.layout is Layout.WIDE else sheet.attributes()
        seen: dict[tuple[object, ...], int] = {}
        for row, place in enumerate(zip(ranks.tolist(), self._arms.tolist(), strict=True)):
            if (first := seen.setdefault((*place, *(sheet.columns[own][row] for own in attributes)), row)) != row:
                raise self._repeated(row, first, place[1])
            if (other := self.rows[place]) >= 0:
                differing = (
                    name for own, name in attributes.items() if sheet.columns[own][row] != sheet.columns[own][other]
                )
                self.attributes += [name for name in differing if name not in self.attributes]
            self.rows[place] = row

    def tallies(self, model: RewardModel, metric: str | None) -> list[Tally]:
        """Each time's tally of a further metric, or of the main reward."""
        sheet, size, ranks = self._sheet, len(self._design.arms), self._ranks
        is_wide = sheet.table.layout is Layout.WIDE
        values = _read(
            sheet, WIDE_SIDES[1] if is_wide else "" if metric is None else metric_side(metric), model, metric
        )
        count, mean, squares = values.T
        places, cells = ranks * size + self._arms, self.rows.size
        counts, means = np.bincount(places, count, cells), np.zeros(cells)
        means[places] = mean  # Measuring from one of the rows keeps a single row's mean exact.
        means += np.bincount(places, count * (mean - means[places]), cells) / np.maximum(counts, 1)
        spreads = np.bincount(places, squares + count * (mean - means[places]) ** 2, cells)
        grid = np.stack([counts, means, spreads], axis=1).reshape(-1, size, 3)
        if is_wide:
            control, beside = self._design.arms.index(WIDE_CONTROL), _read(sheet, WIDE_SIDES[0], model, metric)
            firsts = np.unique(ranks, return_index=True)[1]
            for row in np.flatnonzero(~np.isclose(beside, beside[firsts][ranks], equal_nan=True).all(axis=1))[:1]:
                raise self._repeated(row, firsts[ranks[row]], control)
            grid[:, control], self.rows[:, control] = beside[firsts], firsts
        return [Tally(period[:, 0].astype(np.int64), period[:, 1], period[:, 2]) for period in grid]

    def by_segment(self, design: Design, codes: Ints) -> list[BySegment]:
        rows = {}
        for track, model in models_of(design).items():
            count, mean, squares = _read(
                self._sheet, metric_side(track.metric) if track.metric else "", model, track.metric
            ).T
            none = np.zeros(len(count))
            rows[track] = Pairs(self._arms, count.astype(np.int64), mean, squares, mean, mean, none, none, none)
        return by_segment(design, self._ranks, self._arms, codes, rows[MAIN].count, rows)

    def _repeated(self, row: int, first: int, arm: int) -> InvalidArgumentError:
        sheet = self._sheet
        why = "for this time" if sheet.has("time") else "and no time column tells them apart (--column time=NAME)"
        where = sheet.table.source.where(int(sheet.columns[ROW][first]))
        return sheet.error(row, f"{where} also has arm {self._design.arms[arm]!r} {why}")


def _read(sheet: _Sheet, side: str, model: RewardModel, metric: str | None) -> Floats:
    """Each row's count, mean and centred sum of squares. The last is NaN if it is needed and unknown."""

    def refuse(rows: Bools, role: str, problem: str) -> None:
        if rows.any():
            raise sheet.error(int(rows.argmax()), problem, role + side)

    other = OTHER_MODEL if metric is None else "if such values are right, give its --metric another model"
    if model.clip:
        other = "sums cannot be clipped, so clip each user's value before adding them up"
    count = sheet.numbers("count" + side if metric is None else "count")  # The metrics share the main reward's.
    refuse(np.isnan(count), "count", "every row needs its count; give 0 if there was no traffic")
    refuse(~((count >= 0) & (count <= MOST_PULLS)), "count", f"a count must be from 0 to {MOST_PULLS:g}")
    level = "sum" if sheet.has("sum" + side) else "mean"
    given = sheet.numbers(level + side)
    refuse(np.isnan(given) & (count > 0), level, "a row with pulls needs it")
    refuse((np.abs(given) > 0) & (count == 0) & (level == "sum"), level, "the count is 0")
    mean = np.where(count > 0, given / np.maximum(count, 1) if level == "sum" else given, 0)
    problem = f"the mean must be from {model.low:g} to {model.high:g}; {other}"
    refuse(~mean_fits(model, count, mean, 0 if model.is_binary else SLOPPY * np.abs(mean)), level, problem)
    problem = f"binary rewards add up to a whole number; give their sum and no rounded rate, or {other}"
    refuse(~sum_fits(model, count * mean, 0.05), level, problem)
    mean = np.rint(count * mean) / np.maximum(count, 1) if model.is_binary else _inside(model, count, mean)

    spread = next((role for role in SPREADS if sheet.has(role + side)), None)
    squares = np.full(len(count), np.nan)
    if spread:
        given = sheet.numbers(spread + side)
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


def _added(sheet: _Sheet, rows: Ints, before: Tally, after: Tally, model: RewardModel) -> Tally:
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
        raise sheet.error(rows[impossible.argmax()], problem)
    return Tally(count, mean, _settled(model, count, mean, squares))
