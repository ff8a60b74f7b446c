"""What a stopping rule says when it fires."""

from dataclasses import dataclass
from enum import IntEnum

from stoprule.policies.core.claims import Claim


class Side(IntEnum):
    """What the rejection of a null shows of an arm."""

    ABOVE = 0
    """It is above the bar."""
    BELOW = 1
    """It is below the bar plus the tolerance."""
    BEATEN = 2
    """It does not beat the answer by the tolerance."""


@dataclass(frozen=True)
class Rejection:
    """A test whose statistic has reached its threshold."""

    statistic: float
    threshold: float
    side: Side = Side.ABOVE
    arm: int = 0
    question: int = 0
    """Its place in `Design.questions`."""
    null: str = ""
    """A stored verdict may have the null's words in place of the last three fields."""


@dataclass(frozen=True)
class Verdict:
    arm: int | None
    """The position of the certified arm, or None for the answer "none"."""
    evidence: tuple[Rejection, ...]
    claim: Claim = Claim()  # noqa: RUF009
    """It has a reason if the rewards show that the answer would mislead."""
    faded: bool = False
    """Whether a test behind it has since lost all that it won."""
    unlisted: tuple[Rejection, ...] = ()
    """The further tests behind it, where there are too many for a certificate."""
