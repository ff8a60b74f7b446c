"""From a count, a sum and a sum of squares to a centred tally, refusing numbers that no rewards could have."""

from typing import NamedTuple

from stoprule.policies.core.errors import InvalidArgumentError, check_integer, check_number
from stoprule.policies.design.rewards import RewardModel

MOST_UNITS = 10**12
_SLOPPY, _PRECISE = 1e-6, 1e-15
"""Relative rounding: what is forgiven in a warehouse's sums, and what is lost even in the best."""


def centred(model: RewardModel, count: int, total: float, squares: float | None, *, field: str) -> tuple[float, float]:
    """The mean, and the sum of squared distances from it."""
    check_integer(f"{field}.count", count, at_least=0, at_most=MOST_UNITS)
    check_number(f"{field}.sum", total)
    if model.is_binary:
        if total != int(total) or not 0 <= total <= count:
            raise InvalidArgumentError(f"{field}.sum", f"{count:,} rewards of 0 or 1 cannot add up to {total:g}")
        squares = total if squares is None else squares
    field_of_squares = f"{field}.sum_of_squares"
    if squares is None:
        raise InvalidArgumentError(field_of_squares, "is required unless rewards are binary")
    check_number(field_of_squares, squares, at_least=0)
    low, high = model.low, model.high
    mean = min(max(total / max(count, 1), low), high) if count else 0.0
    if abs(mean * count - total) > _SLOPPY * abs(total):
        raise InvalidArgumentError(f"{field}.sum", f"{count:,} such rewards cannot add up to {total:g}")
    spread, widest = squares - count * mean**2, count * (high - mean) * (mean - low) if count > 1 else 0.0
    narrowest = widest if model.is_binary else 0.0
    if not narrowest - _SLOPPY * squares <= spread <= widest + _SLOPPY * squares:
        raise InvalidArgumentError(
            field_of_squares, f"cannot be {squares:g} for {count:,} such rewards that add up to {total:g}"
        )
    # Far from zero, subtracting loses the spread. Too much of it is safe, and too little is not.
    return mean, min(max(spread, narrowest) + _PRECISE * squares, widest)


class Sums(NamedTuple):
    """One arm's rewards in a cohort. `count` includes the units that earned nothing."""

    count: int  # type: ignore[assignment]  # It hides tuple.count, which nobody needs here.
    sum: float
    sum_of_squares: float | None = None
    """Binary rewards need none."""
