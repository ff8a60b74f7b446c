"""The sums that a warehouse reports for a cohort."""

from typing import NamedTuple


class Sums(NamedTuple):
    """One arm's rewards in a cohort. `count` includes the units that earned nothing."""

    count: int  # type: ignore[assignment]  # It hides tuple.count, which nobody needs here.
    sum: float
    sum_of_squares: float | None = None
    """Binary rewards need none."""
