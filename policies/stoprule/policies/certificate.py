"""Making a result and its certificate."""

from dataclasses import dataclass, replace

from stoprule.policies.core.claims import Claim, Reason
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.results import ArmCount, Certificate, Evidence, Guarantee, Outcome, Result
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Policy
from stoprule.policies.wording import claims
from stoprule.policies.wording.assumptions import clipping, ratios
from stoprule.policies.wording.counting import counting

EVIDENCE_FADED = WarningDetail(
    "evidence_faded",
    Severity.CRITICAL,
    "The evidence for this answer faded during the minimum duration. The effect may have worn off.",
    "Test it again with a `period` before you act on it.",
)


@dataclass(frozen=True)
class Grounds:
    """What a certificate says whatever the outcome is."""

    design: Design
    totals: Tally
    pulls: int
    guarantee: Guarantee
    assumptions: tuple[str, ...]
    policy: str
    policy_version: int

    @classmethod
    def of(cls, policy: Policy, totals: Tally, pulls: int) -> "Grounds":
        one_split = bool(policy.design.period) and policy.traits.ratios_need_one_split
        assumptions = (*policy.assumptions(), *clipping(policy.design), *ratios(policy.design, one_split=one_split))
        return cls(policy.design, totals, pulls, policy.guarantee, assumptions, policy.name, policy.version)

    def certify(self, verdict: Verdict) -> Result:
        """The result when the stopping rule has fired, unless the rewards refute its premise."""
        design, arm = self.design, verdict.arm
        if verdict.claim.reason:
            return self.abandon(Reason(verdict.claim.reason), verdict.claim.subject)
        evidence = tuple(
            Evidence(test.null or claims.null(design, test, arm), test.statistic, test.threshold)
            for test in verdict.evidence
        )
        words = claims.claim(design, arm, verdict.claim)
        if verdict.claim.counting:
            words = f"{words} {counting(verdict.claim.counting)}"
        certificate = replace(self._certificate(words, verdict.claim), evidence=evidence)
        if arm is None:
            return Result(Outcome.NONE, None, self.pulls, certificate)
        return Result(Outcome.ARM, design.arms[arm], self.pulls, certificate)

    def abandon(self, reason: Reason, subject: str | None = None) -> Result:
        """The result when the experiment ends with no answer. `subject` is as in `Claim`."""
        parts = Claim(reason=reason.value, subject=subject)
        outcome = Outcome.CANCELLED if reason is Reason.CANCELLED else Outcome.INCONCLUSIVE
        return Result(
            outcome, None, self.pulls, self._certificate(claims.no_claim(self.design, parts, self.pulls), parts)
        )

    def _certificate(self, claim: str, parts: Claim) -> Certificate:
        return Certificate(
            claim=claim,
            delta=self.design.delta,
            guarantee=self.guarantee,
            evidence=(),
            counts=arm_counts(self.design, self.totals),
            assumptions=self.assumptions,
            policy=self.policy,
            policy_version=self.policy_version,
            claim_parts=parts,
        )


def arm_counts(design: Design, totals: Tally) -> tuple[ArmCount, ...]:
    counts = zip(design.named_arms, totals.count.tolist(), totals.mean.tolist(), strict=False)
    return tuple(ArmCount(arm, count, mean if count else None) for arm, count, mean in counts)
