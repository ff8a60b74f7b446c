"""Where a log's whole periods end. They count from its first time."""

import re
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeAlias

import numpy as np

from stoprule.cli.csv_logs.columns import key
from stoprule.cli.csv_logs.log_options import Options
from stoprule.cli.csv_logs.moments import Moments
from stoprule.cli.csv_logs.table import Table
from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.epochs import Periods
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import Design
from stoprule.policies.replay.findings import Ends

Kind: TypeAlias = Literal["users", "cohorts", "snapshots"]
"""What each time of a log holds."""
_HOUR, _DAY = 3_600, 86_400
_UNITS = {"hour": _HOUR, "day": _DAY, "week": 7 * _DAY}
_FINE = 0.01
"""Times that lie closer than this part of a period are instants, and the last period may lack as much of its end."""


def period_ends(
    table: Table, moments: Moments | None, design: Design, options: Options, kind: Kind
) -> tuple[Ends | None, tuple[str, ...]]:
    """The ends, if there is a period, and what they assume."""
    if not design.period or not moments:
        return None, ()
    period, (seconds, start) = design.period.total_seconds(), _seconds(table, moments, options)
    if len(seconds) == 1:
        raise InvalidArgumentError("--period", f"needs more times than {moments.names[0]}, whose length is unknown")
    gaps = np.diff(seconds)
    if gaps.min() >= _DAY - 2 * _HOUR and np.abs(gaps - _DAY * np.rint(gaps / _DAY)).max() <= 2 * _HOUR:
        seconds = _DAY * np.rint(seconds / _DAY)  # Daylight saving moves a midnight by an hour.
    step = float(np.diff(seconds).min())
    # Users' times that keep to no grid are instants, however few they are.
    gridded = kind != "users" or (step > _FINE * period and _is_whole(seconds / step).all())
    if gridded:
        _check_step(table, moments, design, seconds / step, step, kind)
    if kind == "snapshots":
        elapsed = "sincestart" in key(table.names["time"])
        covered = seconds + (moments.values[0] * _unit(table, moments, options) if elapsed else step)
        closed = np.where(_is_whole(covered / period), np.rint(covered / period), 0)
    else:
        covered = np.append(seconds[1:], seconds[-1] + (step if gridded else _FINE * period))
        closed = np.floor(covered / period + 1e-9)
    ends, before = {}, 0
    for rank in np.flatnonzero(closed > np.maximum.accumulate(np.append(0, closed[:-1]))).tolist():
        count = int(closed[rank])
        dates = [start + periods * design.period for periods in (before, count)] if start else []
        ends[rank], before = Periods(count - before, *dates), count
    return ends, _assumptions(moments, ends, timedelta(seconds=step) if gridded else None, kind)


def _assumptions(moments: Moments, ends: Ends, step: timedelta | None, kind: Kind) -> tuple[str, ...]:
    if not ends:
        return ()
    said = [f"The periods hold the rows from {moments.names[0]} to {moments.names[max(ends)]}, and all their traffic."]
    if step:
        said.append(f"Each time stands for {step}{', and a snapshot includes it' * (kind == 'snapshots')}.")
    if isinstance(first := moments.values[0], datetime) and not first.tzinfo:
        said.append("The times name no zone, and are taken as UTC.")
    return tuple(said)


def _check_step(table: Table, moments: Moments, design: Design, steps: Floats, step: float, kind: Kind) -> None:
    assert design.period is not None
    length, in_a_period = timedelta(seconds=step), design.period.total_seconds() / step
    if not _is_whole(np.array(in_a_period)) or in_a_period < 0.5:
        problem = f"the times are {length} apart, and such stretches do not make up a period of {design.period}"
        raise InvalidArgumentError("--period", problem)
    unbounded = not all(own.reward.is_bounded for own in (design, *design.guardrails.values()))
    if kind != "snapshots" and round(in_a_period) == 1 and unbounded:
        raise InvalidArgumentError("--period", "unbounded rewards need several times in each period, such as its days")
    if kind == "cohorts" and len(late := np.flatnonzero(np.abs(steps - np.arange(len(steps))) > 1e-6)):
        problem = f"a period has no gap, and this is more than {length} after {moments.names[late[0] - 1]}"
        row = int((moments.ranks == late[0]).argmax())
        raise table.error(row, f"{problem}; for a time with no traffic, give counts of 0", "time")


def _seconds(table: Table, moments: Moments, options: Options) -> tuple[Floats, datetime | None]:
    """From the first time to each, and the first's date if it has one."""
    if moments.unclear:
        problem = "the dates can be read in two ways; give their form, as in --time-format %d/%m/%Y"
        raise InvalidArgumentError("--period", problem)
    values, first = moments.values, moments.values[0]
    if isinstance(first, datetime):
        return np.array([(value - first).total_seconds() for value in values]), first.replace(
            tzinfo=first.tzinfo or UTC
        )
    unit = _unit(table, moments, options)
    start = datetime.fromtimestamp(first * unit, UTC) if _is_unix(first * unit) else None
    return np.array([(value - first) * unit for value in values], dtype=float), start


def _unit(table: Table, moments: Moments, options: Options) -> float:
    """The seconds in one of the numbers that the times are."""
    first = moments.values[0]
    if isinstance(first, datetime):
        raise InvalidArgumentError("--period", f"{table.names['time']!r} must hold numbers, and not dates")
    if options.time_unit:
        return options.time_unit.total_seconds()
    word = re.sub(r"[\W\d_]", "", moments.names[0]).casefold() or key(table.names["time"])
    for unit in (1, 1e-3, 1e-6, 1e-9):
        if _is_unix(first * unit):
            return unit
    if word in _UNITS and first < 10**5:
        return _UNITS[word]
    advice = "say how long one is, as in --time-unit 1d, or give the form of a date, as in --time-format %Y%m%d"
    raise InvalidArgumentError("--period", f"the times are numbers such as {moments.names[0]}; {advice}")


def _is_unix(seconds: float) -> bool:
    """From 2001 to 2033. Later ones could be 2026030209 and the like."""
    return 1e9 <= seconds < 2e9


def _is_whole(numbers: Floats) -> Bools:
    return np.asarray(np.abs(numbers - np.rint(numbers)) < 1e-6)
