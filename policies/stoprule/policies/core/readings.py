"""What a policy tells of its evidence, for people to watch. The stored ones keep their fields' names for good."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.warning_details import WarningDetail


@dataclass(frozen=True)
class Outlook:
    """How near an answer is. It is stored."""

    towards_arm: float | None = None
    """The log-wealth over its threshold, for the test that a certified arm waits on. The answer comes at 1."""
    towards_none: float | None = None
    pulls: float | None = None
    """Roughly how many more pulls must be folded, if the arms are as they look."""

    @property
    def progress(self) -> float | None:
        return None if self.towards_arm is None else min(1, max(0, self.towards_arm, self.towards_none or 0))


NO_ARM = -1


@dataclass(frozen=True)
class Prospects:
    """Equally likely ways in which an experiment may end."""

    pulls: Floats
    """How many more must be folded. Infinite where no end is in sight."""
    answers: Ints
    """The place of the certified arm, or NO_ARM."""


class Standing(StrEnum):
    """An arm's test against a bar: the goal's, or a guardrail's."""

    OPEN = "open"
    PASSED = "passed"
    FAILED = "failed"
    """It is certified not to clear the bar by more than the tolerance."""


@dataclass(frozen=True)
class Curves:
    """How each wealth would move with its null, by kind of test, arm and stake. It is stored.

    Only intervals need it, so a monitor keeps it for the policy, and a simulation does without.
    """

    slope: Floats
    bend: Floats
    reach: Floats


@dataclass(frozen=True)
class Intervals:
    """What the evidence knows of each arm, beyond its totals. More is better here, also with `minimize`."""

    variance: Floats
    """Infinite while it is unknown."""
    edge: Floats | None = None
    """The means, up to a level that they share. Drift does not move them."""
    short: Floats | None = None
    """How far an arm may be short of the bar, in the rewards' units. It is negative once the arm has passed."""
    beyond: Floats | None = None
    """How far an arm may be beyond the bar plus the tolerance."""


@dataclass(frozen=True)
class CovariateUse:
    """What the covariate has done for one metric."""

    variance_removed: float
    """The part of the rewards' variance since its first use. One that tells nothing may leave it a little below 0."""
    rewards: int
    """Those that it has adjusted."""
    uneven: tuple[str, ...]
    """The arms that fail the balance test. If there are any, the covariate is no longer used."""


class Alarm(Protocol):
    """A check that the arms' counts fit the shares that they were drawn with. It is stored, and once on it stays on."""

    def fold(self, shares: Floats, count: Ints) -> None: ...

    def warnings(self, arms: tuple[str, ...]) -> tuple[WarningDetail, ...]:
        """What it has found, in plain words."""
