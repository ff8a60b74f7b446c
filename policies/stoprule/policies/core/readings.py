"""What a policy tells of its evidence, for people to watch. The stored ones keep their fields' names for good."""

from dataclasses import dataclass
from enum import StrEnum

from stoprule.policies.core.arrays import Floats, Ints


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

    def short_of_an_answer(self) -> "Outlook":
        """For tests that have passed, while the answer waits for the end of a period or for fresh evidence."""
        arm, none = (
            None if towards is None else min(towards, 0.99) for towards in (self.towards_arm, self.towards_none)
        )
        return Outlook(arm, none, self.pulls)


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

    Only intervals need it, so an estimator keeps it for the evidence, and a simulation does without.
    """

    slope: Floats
    bend: Floats
    reach: Floats


@dataclass(frozen=True)
class CovariateUse:
    """What the covariate has done for one metric."""

    variance_removed: float
    """The part of the rewards' variance since its first use. One that tells nothing may leave it a little below 0."""
    rewards: int
    """Those that it has adjusted."""
    uneven: tuple[str, ...]
    """The arms that fail the balance test. If there are any, the covariate is no longer used."""
