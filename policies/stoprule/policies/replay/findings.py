"""What a log holds, and what is found in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Periods, Tally
from stoprule.policies.core.results import Result
from stoprule.policies.core.tracks import Track
from stoprule.policies.core.warning_details import WarningDetail


@dataclass(frozen=True)
class Calendar:
    """When the average of a log is read. It knows a time by its rank."""

    ends: Mapping[int, Periods]
    """The times with which whole periods end, each with the periods that it closes."""
    so_far: Callable[[int], Periods] | None = None
    """If the log may be read without a whole period: the dates from its start to the end of a time."""

    def reads(self, usable: int) -> dict[int, Periods]:
        """Those within the first `usable` times."""
        whole = {rank: periods for rank, periods in self.ends.items() if rank < usable}
        return whole if whole or not (self.so_far and usable) else {usable - 1: self.so_far(usable - 1)}


@dataclass(frozen=True)
class Pulls:
    """One entry for each pull, in any order."""

    arms: Ints
    rewards: Floats
    moments: Ints | None = None
    """The rank of each pull's time of assignment, if that is known. Pulls may share one."""
    times: tuple[str, ...] = ()
    """The name of each rank. It is empty if the ranks are only the places of rows."""
    metrics: Mapping[str, Floats] = field(default_factory=dict)
    """The values of further metrics. One that is left out is NaN."""
    covariates: Floats | None = None
    """One that is absent is NaN."""


@dataclass(frozen=True)
class Cohort:
    """The rewards of one time, or of all times up to it. An unknown sum of squares is NaN."""

    time: str | None
    tally: Tally
    metrics: Mapping[str, Tally] = field(default_factory=dict)

    def of(self, track: Track) -> Tally:
        return self.tally if track.metric is None else self.metrics[track.metric]

    def __add__(self, later: Self) -> "Cohort":
        metrics = {name: tally + later.metrics[name] for name, tally in self.metrics.items()}
        return Cohort(later.time, self.tally + later.tally, metrics)


@dataclass(frozen=True)
class Stop:
    """When an answer was first reached."""

    pulls: int
    time: str | None


@dataclass(frozen=True)
class Finding:
    result: Result
    rule: str
    """How the log was judged, in words."""
    stop: Stop | None
    """None without an answer, or without an order of assignment."""
    whole: Cohort
    """All of the log."""
    missing_variances: int = 0
    """The times at which some arm's variance is needed and unknown."""
    variance_removed: float | None = None
    """The part of the main reward's variance, if a covariate was used."""

    @property
    def warnings(self) -> tuple[WarningDetail, ...]:
        return self.result.certificate.warning_details
