"""Making a result and its certificate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stoprule.policies.betting.decision import MOST_LISTED
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.claims import Claim, Reason
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.results import ArmCount, Certificate, CertifiedArm, Evidence, Guarantee, Outcome, Result
from stoprule.policies.core.verdicts import Announced, Verdict
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Policy
from stoprule.policies.wording import claims
from stoprule.policies.wording.assumptions import clipping, ratios
from stoprule.policies.wording.counting import counting
from stoprule.policies.wording.several import Named, several

EVIDENCE_FADED = WarningDetail(
    "evidence_faded",
    Severity.CRITICAL,
    "The evidence for this answer faded during the minimum duration. The effect may have worn off.",
    "Test it again with a `period` before you act on it.",
)
_NO_ARM_IS_SERVED = (
    Reason.CANCELLED,
    Reason.MISMATCH,
    Reason.LATER_FAULTS,
    Reason.NEGATIVE_MEAN,
    Reason.NEGATIVE_GUARDRAIL,
)
"""After these endings the announced arms are still listed, but none becomes `Result.arm`, which traffic would get."""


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
    announced: tuple[Announced, ...] = ()
    scores: Floats | None = None
    """Several arms are given in falling order of these. By default they are the means of `totals`."""

    @classmethod
    def of(cls, policy: Policy, totals: Tally, pulls: int, scores: Floats | None = None) -> "Grounds":
        one_split = bool(policy.design.period) and policy.traits.ratios_need_one_split
        assumptions = (*policy.assumptions(), *clipping(policy.design), *ratios(policy.design, one_split=one_split))
        source = policy.name, policy.version
        return cls(policy.design, totals, pulls, policy.guarantee, assumptions, *source, policy.announced, scores)

    def certify(self, verdict: Verdict) -> Result:
        """The result when the stopping rule has fired, unless the rewards refute its premise."""
        design, earlier = self.design, {each.arm for each in self.announced}
        if verdict.claim.reason:
            return self.abandon(Reason(verdict.claim.reason), verdict.claim.subject)
        named = self._named()
        if further := [arm for arm in verdict.arms if arm not in earlier]:
            named.append(Named(further, verdict.claim))
        if len(verdict.arms) < min(design.count, design.candidates.sum()):
            named.append(Named((), verdict.claim))
        words = several(design, named) if verdict.arms else claims.claim(design, (), verdict.claim)
        own = replace(verdict, evidence=tuple(test for test in verdict.evidence if test.arm not in earlier))
        certificate = self._certificate(_with_counting(words, verdict.claim), verdict.claim, _evidence(design, own))
        arms = self._best_first(verdict.arms)
        return Result(Outcome.ARM if arms else Outcome.NONE, arms[0] if arms else None, self.pulls, certificate, arms)

    def abandon(self, reason: Reason, subject: str | None = None) -> Result:
        """The result when the experiment ends with no whole answer. `subject` is as in `Claim`."""
        design, arms = self.design, self._best_first([each.arm for each in self.announced])
        others = [design.arms[arm] for arm in np.flatnonzero(design.candidates).tolist()] if arms else []
        parts = Claim(reason=reason.value, subject=subject, undecided=tuple(arm for arm in others if arm not in arms))
        words = claims.no_claim(design, parts, self.pulls, after_some=bool(arms))
        if arms:
            words = f"{_with_counting(several(design, self._named()), self.announced[-1].verdict.claim)} {words}"
        certificate = self._certificate(words, parts)
        if arms and reason not in _NO_ARM_IS_SERVED:
            return Result(Outcome.ARM, arms[0], self.pulls, certificate, arms)
        outcome = Outcome.CANCELLED if reason is Reason.CANCELLED else Outcome.INCONCLUSIVE
        return Result(outcome, None, self.pulls, certificate, arms)

    def _named(self) -> list[Named]:
        return [Named([each.arm], each.verdict.claim) for each in self.announced]

    def _best_first(self, arms: Sequence[int]) -> tuple[str, ...]:
        scores = self.design.goal.sign * self.totals.mean if self.scores is None else self.scores
        return tuple(self.design.arms[arm] for arm in sorted(arms, key=lambda arm: -scores[arm]))

    def _certificate(self, claim: str, parts: Claim, evidence: tuple[Evidence, ...] = ()) -> Certificate:
        announcements = tuple(announcement(self.design, each) for each in self.announced)
        return Certificate(
            claim=claim,
            delta=self.design.delta,
            guarantee=self.guarantee,
            evidence=(*(test for each in announcements[:MOST_LISTED] for test in each.evidence), *evidence),
            counts=arm_counts(self.design, self.totals),
            assumptions=self.assumptions,
            policy=self.policy,
            policy_version=self.policy_version,
            claim_parts=parts,
            announcements=announcements,
        )


def announcement(design: Design, announced: Announced) -> CertifiedArm:
    verdict = announced.verdict
    return CertifiedArm(
        arm=design.arms[announced.arm],
        claim=_with_counting(claims.claim(design, verdict.arms, verdict.claim), verdict.claim),
        claim_parts=verdict.claim,
        evidence=_evidence(design, verdict),
        epochs=announced.epochs,
        pulls=announced.pulls,
        faults=announced.faults,
    )


def _with_counting(words: str, parts: Claim) -> str:
    return f"{words} {counting(parts.counting)}" if parts.counting else words


def _evidence(design: Design, verdict: Verdict) -> tuple[Evidence, ...]:
    return tuple(
        Evidence(test.null or claims.null(design, test, verdict.arm), test.statistic, test.threshold)
        for test in verdict.evidence
    )


def arm_counts(design: Design, totals: Tally) -> tuple[ArmCount, ...]:
    counts = zip(design.named_arms, totals.count.tolist(), totals.mean.tolist(), strict=False)
    return tuple(ArmCount(arm, count, mean if count else None) for arm, count, mean in counts)
