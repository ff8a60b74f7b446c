"""What a stopping rule says when it fires."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from stoprule.policies.core.claims import Claim
from stoprule.policies.core.faults import Fault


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
    """A stored verdict may have the null's words in place of the three fields before."""
    rival: int | None = None
    """The arm that held this one off. If it is absent, that is the verdict's arm."""
    excess: float | None = None
    """For an arm that was announced: by how much the estimates then broke the null."""


@dataclass(frozen=True)
class Verdict:
    arm: int | None
    """The position of a certified arm, or None for the answer "none"."""
    evidence: tuple[Rejection, ...]
    claim: Claim = Claim()  # noqa: RUF009
    """It has a reason if the rewards show that the answer would mislead."""
    faded: bool = False
    """Whether a test behind it has since lost all that it won."""
    unlisted: tuple[Rejection, ...] = ()
    """The further tests behind it, where there are too many for a certificate."""
    others: tuple[int, ...] = ()
    """The further arms of an answer of several. `evidence` need not have the tests of those that were announced."""

    @classmethod
    def naming(cls, arms: Sequence[int], evidence: Iterable[Rejection], claim: Claim | None = None) -> Self:
        return cls(arms[0] if arms else None, tuple(evidence), claim or Claim(), others=tuple(arms[1:]))

    @property
    def arms(self) -> tuple[int, ...]:
        return () if self.arm is None else (self.arm, *self.others)


@dataclass(frozen=True)
class Announced:
    """An arm that was certified while the experiment went on. It is stored."""

    verdict: Verdict
    epochs: int
    """How many had folded."""
    pulls: int
    """How many had been issued."""
    faults: tuple[Fault, ...] = ()
    """Those that were known then, and could not reverse it."""

    @property
    def arm(self) -> int:
        return self.verdict.arms[0]
