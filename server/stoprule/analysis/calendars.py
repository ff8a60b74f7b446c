"""When a log's average is read: at the ends of whole periods, which count from its first time."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Literal, TypeAlias

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from stoprule.analysis.columns import key
from stoprule.analysis.options import Options
from stoprule.analysis.reading.source import EPOCH
from stoprule.analysis.table import Table
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Periods
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import WEEK_BY_DEFAULT, Design
from stoprule.policies.replay.logs import Calendar
from stoprule.policies.wording.counting import duration

Kind: TypeAlias = Literal["users", "cohorts", "snapshots"]
"""What each time of a log holds."""
_HOUR, _DAY = 3_600, 86_400
_UNITS = {"hour": _HOUR, "day": _DAY, "week": 7 * _DAY}
_WEEK = timedelta(days=7)
_FINE = 0.01
"""Times that lie closer than this part of a period are instants, and the last period may lack as much of its end."""
NO_WHOLE_WEEK = WarningDetail(
    "no_whole_week",
    Severity.WARNING,
    "The log's dates make no whole week. An answer is about their average, and other days may differ.",
    "Export seven days in a row. If the times are not read as dates, give --time-unit or --time-format.",
)


@dataclass(frozen=True)
class Times:
    """The first and the last time in each of a log's cohorts, as its clock counts them, and a row of each."""

    firsts: NDArray[Any]
    lasts: NDArray[Any]
    rows: Ints


def periods_since(table: Table, first: float, options: Options) -> nw.Expr | None:
    """Each row's time as the periods since the `first`, if the log may be judged by periods."""
    with suppress(InvalidArgumentError):
        period = (options.period or _WEEK).total_seconds() / _tick(table, first, options)
        return None if options.steady else (nw.col("time") - first).cast(nw.Float64) / period
    return None


def calendar_of(
    table: Table, times: Times | None, design: Design, options: Options, kind: Kind
) -> tuple[Design, Calendar | None, tuple[str, ...]]:
    """The design with the period that it is judged by, its calendar, and what that assumes.

    With times and no period, it is whole weeks. If the times make none, the average is read at the log's end.
    """
    if not times or options.steady:
        return design, None, ()
    if design.period:
        if times.firsts[0] == times.lasts[-1]:
            only = table.clock.name(times.firsts[0].item())
            raise InvalidArgumentError("--period", f"needs more times than {only}, whose length is unknown")
        timeline = _Timeline(table, times, design.period, options, kind)
        timeline.check_steps(design)
        return design, Calendar(timeline.ends()), timeline.assumptions()
    try:
        replace(design, period=_WEEK)
    except InvalidArgumentError:  # No average can be kept of so many arms, or at so small a share.
        return design, None, ()
    weekly = replace(design, period=WEEK_BY_DEFAULT)
    try:
        timeline = _Timeline(table, times, _WEEK, options, kind)
    except InvalidArgumentError:  # The times have an order and no dates. A snapshot is an average as it is.
        return (design, None, ()) if kind == "snapshots" else (weekly, Calendar({}, lambda _: Periods(0)), ())
    ends = {}
    with suppress(InvalidArgumentError):
        timeline.check_steps(weekly)
        ends = timeline.ends(up_to_a_gap=True)
    return weekly, Calendar(ends, timeline.so_far), timeline.assumptions()


def dates_of(table: Table, times: Times, options: Options, kind: Kind) -> Periods:
    """From the log's first time to the end of its last, if those are dates."""
    try:
        return _Timeline(table, times, _WEEK, options, kind).so_far(-1)
    except InvalidArgumentError:
        return Periods(0)


class _Timeline:
    """A log's times as seconds from its first."""

    def __init__(self, table: Table, times: Times, period: timedelta, options: Options, kind: Kind) -> None:
        self._table, self._times, self._period, self._kind = table, times, period, kind
        first = times.firsts.min().item()
        tick = _tick(table, first, options)
        self._start = EPOCH + first * timedelta(microseconds=1) if table.clock.dated else None
        if not table.clock.dated and _is_unix(first * tick):
            self._start = EPOCH + timedelta(seconds=first * tick)
        seconds, lasts = ((own - first) * tick for own in (times.firsts, times.lasts))
        gaps = np.diff(np.unique(seconds)) if seconds.any() else np.array([_DAY])
        step, gridded = float(gaps.min()), bool((seconds == lasts).all())
        if gridded and step >= _DAY - 2 * _HOUR and np.abs(gaps - _DAY * np.rint(gaps / _DAY)).max() <= 2 * _HOUR:
            # Daylight saving moves a midnight by an hour.
            seconds = lasts = _DAY * np.rint(seconds / _DAY)
            step = _DAY * round(step / _DAY)
        if kind == "users":  # Users' times that keep to no grid are instants, however few they are.
            gridded = gridded and step > _FINE * period.total_seconds() and bool(_is_whole(seconds / step).all())
        self._seconds, self._step = seconds, step if gridded else 0
        self._until = np.maximum.accumulate(lasts) + self._step
        """Where each time ends."""
        if kind == "snapshots" and "sincestart" in key(table.names["time"]):
            if table.clock.dated:
                raise InvalidArgumentError("--period", f"{table.names['time']!r} must hold numbers, and not dates")
            self._until = seconds + first * tick

    def ends(self, *, up_to_a_gap: bool = False) -> dict[int, Periods]:
        """With `up_to_a_gap`, there are none if a day within them has no rows."""
        period, seconds, until = self._period.total_seconds(), self._seconds, self._until
        if self._kind == "snapshots":
            closed = np.where(_is_whole(until / period), np.rint(until / period), 0)
        else:
            closed = np.floor(np.append(seconds[1:], until[-1] + (0 if self._step else _FINE * period)) / period + 1e-9)
        ends, before = {}, 0
        for rank in np.flatnonzero(closed > np.maximum.accumulate(np.append(0, closed[:-1]))).tolist():
            count = int(closed[rank])
            start, end = (self._start and self._start + periods * self._period for periods in (before, count))
            ends[rank], before = Periods(count - before, start, end), count
        idle = (seconds[1:] - until[:-1])[: max(ends, default=0) + 1]
        return {} if up_to_a_gap and self._kind == "users" and (idle >= _DAY).any() else ends

    def so_far(self, rank: int) -> Periods:
        start = self._start
        return Periods(0, start, start and start + timedelta(seconds=float(self._until[rank])))

    def assumptions(self) -> tuple[str, ...]:
        clock, said = self._table.clock, ["The log holds all the traffic of the times that are judged."]
        if self._step:
            included = ", and a snapshot includes it" if self._kind == "snapshots" else ""
            said.append(f"Each time stands for {timedelta(seconds=self._step)}{included}.")
        if clock.dated and not clock.zoned:
            said.append("The times name no zone, and are taken as UTC.")
        return tuple(said)

    def check_steps(self, design: Design) -> None:
        """Refuse times that stand for stretches of which no period can be made."""
        if not self._step:
            return
        times, length, steps = self._times, timedelta(seconds=self._step), self._seconds / self._step
        in_a_period = self._period / length
        if not _is_whole(np.array(in_a_period)) or in_a_period < 0.5:
            problem = (
                f"the times are {duration(length)} apart, which does not divide a period of {duration(self._period)}"
            )
            raise InvalidArgumentError("--period", problem)
        unbounded = not all(own.reward.is_bounded for own in (design, *design.guardrails.values()))
        if self._kind != "snapshots" and round(in_a_period) == 1 and unbounded:
            problem = "unbounded rewards need several times in each period, such as its days"
            raise InvalidArgumentError("--period", problem)
        if self._kind == "cohorts" and len(late := np.flatnonzero(np.abs(steps - np.arange(len(steps))) > 1e-6)):
            before = self._table.clock.name(times.firsts[late[0] - 1].item())
            problem = f"a period has no gap, and this is more than {duration(length)} after {before}"
            raise self._table.error(times.rows[late[0]], f"{problem}; for a time with no traffic, give counts of 0")


def _tick(table: Table, first: float, options: Options) -> float:
    """The seconds in one of the numbers that the times are."""
    clock = table.clock
    if clock.unclear and clock.dated:
        problem = "the dates can be read in two ways; give their form, as in --time-format %d/%m/%Y"
        raise InvalidArgumentError("--period", problem)
    if clock.dated:
        return 1e-6
    if options.time_unit:
        return options.time_unit.total_seconds()
    for unit in (1, 1e-3, 1e-6, 1e-9):
        if _is_unix(first * unit):
            return unit
    if (word := clock.label.casefold() or key(table.names["time"])) in _UNITS and first < 10**5:
        return _UNITS[word]
    advice = "say how long one is, as in --time-unit 1d, or give the form of a date, as in --time-format %Y%m%d"
    raise InvalidArgumentError("--period", f"the times are numbers such as {clock.name(first)}; {advice}")


def _is_unix(seconds: float) -> bool:
    """From 2001 to 2033. Later ones could be 2026030209 and the like."""
    return 1e9 <= seconds < 2e9


def _is_whole(numbers: Floats) -> Bools:
    return np.asarray(np.abs(numbers - np.rint(numbers)) < 1e-6)
