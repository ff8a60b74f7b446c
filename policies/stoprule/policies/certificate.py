"""Making a result and its certificate."""

from collections.abc import Iterator
from dataclasses import replace

from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.names import as_typed
from stoprule.policies.core.results import ArmCount, Certificate, Evidence, Outcome, Result
from stoprule.policies.design.design import Design, OnMismatch
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.policy import Policy, Verdict

# The reasons to end with no answer. A record is verified against these words, so they never change.
CANCELLED = "the experiment was cancelled"
DEADLINE_PASSED = "the deadline passed"
RETIRED_IN_THE_WAY = "only retired arms stand in the way of an answer"
MISMATCHED = "the arms' counts do not fit their weights (a sample-ratio mismatch), so the evidence may be biased"

FADED = "The evidence for this answer faded during the minimum duration. The effect may have worn off."


def budget_spent(pulls: int) -> str:
    return f"the budget of {pulls:,} pulls ran out"


def answer_withdrawn(arm: str) -> str:
    return f"the evidence points to {arm!r}, which was retired at once and so cannot be the answer"


def certify(policy: Policy, verdict: Verdict, totals: Tally, pulls: int, *, mismatch: bool = False) -> Result:
    """The result when the stopping rule has fired on the rewards in `totals`, unless they refute its premise.

    `mismatch` says that the policy's sample-ratio alarm is on.
    """
    if mismatch and heeds_mismatch(policy.design, policy.version):
        return abandon(policy, Outcome.INCONCLUSIVE, MISMATCHED, totals, pulls)
    if reason := verdict.refutation or refutation(policy.design, verdict, totals):
        return abandon(policy, Outcome.INCONCLUSIVE, reason, totals, pulls)
    certificate = _certificate(policy, policy.claim(verdict.arm), verdict.evidence, totals)
    if verdict.arm is None:
        return Result(Outcome.NONE, None, pulls, certificate)
    return Result(Outcome.ARM, policy.design.arms[verdict.arm], pulls, certificate)


def heeds_mismatch(design: Design, version: int) -> bool:
    """Whether a sample-ratio alarm withholds the answer. Version 1 of each policy only warns."""
    return design.on_mismatch == OnMismatch.INCONCLUSIVE if design.on_mismatch else version > 1


def refutation(design: Design, verdict: Verdict, totals: Tally) -> str | None:
    """Why the verdict would mislead, if the rewards show that it would."""
    base = verdict.arm if design.control is None else design.control
    if design.goal.relative and base is not None and totals.mean[base] < 0:
        return f"a relative goal needs positive means, and that of {design.arms[base]!r} is negative"
    return None


def abandon(policy: Policy, outcome: Outcome, reason: str, totals: Tally, pulls: int) -> Result:
    """The result when the experiment ends before the stopping rule fires."""
    return Result(outcome, None, pulls, _certificate(policy, f"Nothing is certified: {reason}.", (), totals))


def clipping(design: Design) -> tuple[str, ...]:
    """The assumptions that go with `Bounded(..., clip=True)`."""
    tested = _tested(design)
    terms = {term for model in tested.values() for term in model.terms}
    tested.update((name, own.reward) for name, own in design.metrics.items() if name in terms)
    models = {"rewards" if name is None else f"values of {name!r}": model for name, model in tested.items()}
    return tuple(
        f"The claim is about clipped {what}: one outside {model.low:g} to {model.high:g} counts as the nearest end."
        for what, model in models.items()
        if model.clip
    )


def ratios(design: Design) -> Iterator[str]:
    """The assumptions that go with a `Ratio`."""
    for name, model in _tested(design).items():
        if model.terms:
            above, below = model.terms
            what = "An arm's mean" if name is None else f"On {name!r}, an arm's mean"
            yield (
                f"{what} is its mean of {above!r} over its mean of {below!r}, which is positive."
                + " If both that ratio and its denominator drift, the split stays the same." * bool(design.period)
            )
            for term in (term for term in model.terms if term in design.metrics):
                if not isinstance(missing := design.missing_of(term), str | None):
                    yield f"A pull with no value of {term!r} in its window has the value {missing:g}."


def _tested(design: Design) -> dict[str | None, RewardModel]:
    return {None: design.reward} | {name: own.reward for name, own in design.guardrails.items()}


def arm_counts(design: Design, totals: Tally) -> tuple[ArmCount, ...]:
    counts = zip(design.named_arms, totals.count.tolist(), totals.mean.tolist(), strict=False)
    return tuple(ArmCount(arm, count, mean if count else None) for arm, count, mean in counts)


def with_typed_names(certificate: Certificate) -> Certificate:
    """Policies write names with Python's escapes. Version 1's certificates keep those, since it is frozen."""
    return replace(
        certificate,
        claim=as_typed(certificate.claim),
        evidence=tuple(replace(test, null=as_typed(test.null)) for test in certificate.evidence),
        assumptions=tuple(map(as_typed, certificate.assumptions)),
    )


def _certificate(policy: Policy, claim: str, evidence: tuple[Evidence, ...], totals: Tally) -> Certificate:
    design = policy.design
    certificate = Certificate(
        claim=claim,
        delta=design.delta,
        guarantee=policy.guarantee,
        evidence=evidence,
        counts=arm_counts(design, totals),
        assumptions=(*policy.assumptions(), *clipping(design), *ratios(design)),
        policy=policy.name,
        policy_version=policy.version,
    )
    return certificate if policy.version == 1 else with_typed_names(certificate)
