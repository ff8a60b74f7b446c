"""What a log holds, and what is found in it."""

from dataclasses import dataclass

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.results import Result


@dataclass(frozen=True)
class Pulls:
    """One entry for each pull, in any order."""

    arms: Ints
    rewards: Floats
    moments: Ints | None = None
    """The rank of each pull's time of assignment, if that is known. Pulls may share one."""
    times: tuple[str, ...] = ()
    """The name of each rank. It is empty if the ranks are only the places of rows."""


@dataclass(frozen=True)
class Period:
    """The rewards of one period, or of all periods up to it. An unknown sum of squares is NaN."""

    time: str | None
    tally: Tally


@dataclass(frozen=True)
class Stop:
    """When the answer was certified."""

    pulls: int
    time: str | None


@dataclass(frozen=True)
class Finding:
    result: Result
    rule: str
    """How the log was judged, in words."""
    stop: Stop | None
    """None without an answer, or without an order of assignment."""
    totals: Tally
    """Of the whole log."""
    warnings: tuple[str, ...]
    missing_variances: int = 0
    """The periods in which some arm's variance is needed and unknown."""
