"""How an experiment ended, and the certificate that backs it."""

from dataclasses import dataclass
from enum import StrEnum

from stoprule.policies.core.claims import Claim
from stoprule.policies.core.faults import Fault
from stoprule.policies.core.warning_details import WarningDetail


class Outcome(StrEnum):
    ARM = "arm"
    """An arm is certified, or several are."""
    NONE = "none"
    """It is certified that no arm qualifies."""
    INCONCLUSIVE = "inconclusive"
    """The experiment had to end before anything was certified."""
    CANCELLED = "cancelled"


class Guarantee(StrEnum):
    EXACT = "exact"
    """The error rate is at most delta at every sample size."""
    ASYMPTOTIC = "asymptotic"
    """The error rate is at most delta as far as a normal approximation holds."""


@dataclass(frozen=True)
class Evidence:
    """One test. It rejected `null` if `statistic` reached `threshold`."""

    null: str
    statistic: float
    threshold: float


@dataclass(frozen=True)
class ArmCount:
    """The rewards of one arm that a result rests on."""

    arm: str
    count: int
    mean: float | None


@dataclass(frozen=True)
class CertifiedArm:
    """An arm that was certified while the experiment went on. It is never withdrawn."""

    arm: str
    claim: str
    claim_parts: Claim
    evidence: tuple[Evidence, ...]
    epochs: int
    """How many had folded."""
    pulls: int
    """How many had been issued."""
    faults: tuple[Fault, ...] = ()
    """Those that were known then, and could not reverse it."""


@dataclass(frozen=True)
class Certificate:
    """What is claimed and on which grounds. The claim is wrong with probability at most `delta`."""

    claim: str
    delta: float
    guarantee: Guarantee
    evidence: tuple[Evidence, ...]
    counts: tuple[ArmCount, ...]
    assumptions: tuple[str, ...]
    policy: str
    policy_version: int
    warnings: tuple[str, ...] = ()
    """Checks of the data that failed. They put the assumptions in doubt."""
    warning_details: tuple[WarningDetail, ...] = ()
    """The same warnings, each with its code, severity and remedy."""
    claim_parts: Claim | None = None
    """What `claim` says, for programs. A stored certificate may have only the words."""
    faults: tuple[Fault, ...] = ()
    """The known faults in the data. An answer stands with any of them mended, unless `on_mismatch` is "warn"."""
    was_withheld: bool = False
    """Whether faults withheld an answer at some time, so that the experiment went on."""
    announcements: tuple[CertifiedArm, ...] = ()
    """In the order that they were made. The one `delta` covers them and the rest of the claim together."""


@dataclass(frozen=True)
class Result:
    """The end of an experiment. It never changes."""

    outcome: Outcome
    arm: str | None
    """The certified arm, when the outcome is "arm". Of several, it is the best by estimate."""
    pulls: int
    """The pulls issued up to the result, including those still pending then."""
    certificate: Certificate
    arms: tuple[str, ...] = ()
    """The certified arms, with `arm` first. One that was announced is here however the experiment ended."""

    def __post_init__(self) -> None:
        if self.arm is not None and not self.arms:  # A stored result may have only `arm`.
            object.__setattr__(self, "arms", (self.arm,))

    @property
    def complete(self) -> bool:
        """Whether it answers the whole question. If not, arms that it does not name may qualify too."""
        parts = self.certificate.claim_parts
        return self.outcome in (Outcome.ARM, Outcome.NONE) and not (parts and parts.reason)
