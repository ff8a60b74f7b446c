"""What is found in a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.readings import Standing
from stoprule.policies.core.results import Result
from stoprule.policies.core.tracks import Track
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.monitor import Measurement
from stoprule.policies.replay.logs import Cohort


@dataclass(frozen=True)
class Stop:
    """When an answer was first reached."""

    pulls: int
    time: str | None


@dataclass(frozen=True)
class Measures:
    """The arms on one track, as far as the log was judged."""

    totals: Tally
    means: Floats
    lifts: Floats | None
    """Like the means, they have the rows low, estimate and high."""
    standings: Sequence[Standing] | None = None
    variance_removed: float | None = None
    expected_lifts: Mapping[str, float | None] = field(default_factory=dict)
    """Those of the certified arms."""


@dataclass(frozen=True)
class Finding:
    result: Result
    rule: str
    """How the log was judged, in words."""
    stop: Stop | None
    """None without an answer, or without an order of assignment."""
    whole: Cohort
    """All of the log."""
    main: Measures
    further: Mapping[Track, Measures]
    """Of each further metric, and of a guardrail on the main reward."""
    missing_variances: int = 0
    """The times at which some arm's variance is needed and unknown."""
    monitor: Measurement | None = None
    """None for snapshots, which are not folded."""

    @property
    def warnings(self) -> tuple[WarningDetail, ...]:
        return self.result.certificate.warning_details
