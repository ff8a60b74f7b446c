"""Known faults in the data, as a certificate lists them."""

from dataclasses import dataclass
from enum import StrEnum

from stoprule.policies.core.tracks import Segment


class Kind(StrEnum):
    LATE = "late"
    """Rewards that say they happened within their windows, and came after their pulls had expired."""
    REFUSED = "refused"
    """Rewards that were refused for their value or their time."""
    DROPPED = "dropped"
    """A pull's later rewards, where only the first counts and nobody chose that."""
    REPEATED = "repeated"
    """Rewards that a sum which nobody chose has counted, and that may have been sent twice."""
    CLIPPED = "clipped"
    """What a sum which nobody chose has lost at the end of a range that was not meant to clip."""
    CROSSED = "crossed"
    """Pulls whose users were shown two arms."""
    COVARIATE = "covariate"
    """The covariate differs between the arms, and the evidence rests on it."""
    SILENT = "silent"
    """Nearly all the pulls came before a metric's first value, so its evidence rests on `missing` alone."""
    UNREPORTED = "unreported"
    """The pulls that came before a metric's first value have far fewer values than the later ones."""
    STOPPED = "stopped"
    """A long run of pulls had no event, in all the arms or in one, as when reports stop."""
    UNHEARD = "unheard"
    """One arm has no events while the others do. Its reports may be missing, or it may truly have none."""
    FADED = "faded"
    """The evidence has faded during the minimum duration."""


@dataclass(frozen=True)
class Fault:
    """The faults of one kind in one arm's folded pulls, scaled up for the pulls that are too young to show theirs."""

    kind: str
    metric: str | None = None
    """None is the main reward."""
    arm: str | None = None
    """None if it is not known. They then count against whichever arm and metric they would harm most."""
    change: float = 0.0
    """What mending them would add to the sum of the arm's rewards."""
    variance: float = 0.0
    """That of the change."""
    unknown: float = 0.0
    """The number of further ones, whose change is not known."""
    segment: Segment | None = None
    """If given, these are the faults within a segment that has a guardrail, and they bear only on its tests."""
