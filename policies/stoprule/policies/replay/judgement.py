"""A log is judged whole: an answer must stand at its end, whatever the evidence said on the way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from stoprule.policies.certificate import Grounds
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.claims import Claim, Reason
from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.core.tracks import MAIN
from stoprule.policies.core.verdicts import Announced, Verdict
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import Design, OnMismatch
from stoprule.policies.design.rewards import Tails
from stoprule.policies.design.truth import names_wrongly
from stoprule.policies.replay.findings import Stop
from stoprule.policies.replay.logs import Cohort
from stoprule.policies.wording.claims import names, no_claim

_ALIKE = 200
"""Fewer equal rewards than this are never tested anyway."""


@dataclass
class Judgement:
    """What is noted as a log is read, and the last word on it."""

    design: Design
    warnings: list[WarningDetail] = field(default_factory=list)
    split_changed: bool = False
    _reached: dict[frozenset[str], Stop] = field(default_factory=dict)
    """When each answer first stood, by the arms that it names."""

    def note(self, verdict: Verdict | None, stop: Stop) -> None:
        if verdict:
            self._reached.setdefault(frozenset(self.design.arms[arm] for arm in verdict.arms), stop)

    def leave_out(self, rows: str, since: str | None, *, split_changed: bool) -> None:
        """Say why the log is used only up to a time."""
        self.split_changed |= split_changed
        if split_changed:
            message = f"The split changes over time, so the {rows} from {since} on are not used."
            remedy = "Analyze each stretch with its own weights."
            self.warnings.append(WarningDetail("split_changed", Severity.CRITICAL, message, remedy))
        else:
            message = f"The {rows} from {since} on make no whole period, and are not used."
            self.warnings.append(WarningDetail("partial_period", Severity.INFO, message, "Export whole periods."))

    def conclude(
        self, result: Result, means: Floats, whole: Cohort, mismatch: Sequence[WarningDetail]
    ) -> tuple[Result, Stop | None]:
        """From the result and the means of the part that was used: the last word, and when it was first reached."""
        design, answered = self.design, result.outcome is not Outcome.INCONCLUSIVE
        constant, faded = list(_constant_arms(design, whole)), self._faded(result, means)
        # With a period, the claim is about the average, which may well differ from an earlier one.
        if faded and not (answered and design.period):
            result = _withheld(design, result, Reason.FADED)
        elif answered and (mismatch or self.split_changed) and design.on_mismatch != OnMismatch.WARN:
            result = _withheld(design, result, Reason.MISMATCH)
        elif not answered and self.split_changed:
            result = _withheld(design, result, Reason.SPLIT_CHANGED)
        elif not answered and constant:
            result = _withheld(design, result, Reason.CONSTANT_ARM)
        stop = self._reached.get(frozenset(result.arms)) if result.complete else None
        return annotated(result, warnings=[*mismatch, *self.warnings, *faded, *constant]), stop

    def _faded(self, result: Result, means: Floats) -> list[WarningDetail]:
        """The first answer that was reached, and that the log's end no longer bears out."""
        design = self.design
        for answer, stop in self._reached.items():
            # The main reward's means say nothing against a guardrail's part in an answer.
            belied = (not design.guardrails or answer != set(result.arms)) and self._is_belied(answer, means)
            if belied or not result.complete:
                name = names(sorted(answer), "and") if answer else '"none"'
                when = f"at {stop.time}" if stop.time else f"after {stop.pulls:,} pulls"
                message = f"The evidence for {name} was enough {when}, and has faded by the log's end."
                advice = "Run it for longer." if design.period else "Give times, and no --steady, for the average."
                return [WarningDetail("evidence_faded", Severity.CRITICAL, message, f"The effect may vary. {advice}")]
        return []

    def _is_belied(self, answer: frozenset[str], means: Floats) -> bool:
        design = self.design
        if design.wants_several:
            return names_wrongly(design.questions[0].design, {MAIN: means}, answer, complete=not design.guardrails)
        return design.is_wrong(means, min(answer, default=None))


def concluded(grounds: Grounds, verdict: Verdict | None, findings: Iterable[Verdict], reason: Reason) -> Result:
    """Nothing is announced on the way through a log. With no whole answer, it names the `findings` at its end."""
    if verdict:
        return grounds.certify(verdict)
    found = tuple(Announced(finding, 0, grounds.pulls) for finding in islice(findings, grounds.design.count))
    return replace(grounds, announced=found).abandon(reason)


def annotated(result: Result, *, assumptions: Iterable[str] = (), warnings: Sequence[WarningDetail] = ()) -> Result:
    old = result.certificate
    certificate = replace(
        old,
        assumptions=(*old.assumptions, *assumptions),
        warnings=(*old.warnings, *(warning.text for warning in warnings)),
        warning_details=(*old.warning_details, *warnings),
    )
    return replace(result, certificate=certificate)


def lacks_variance(design: Design, cohort: Cohort) -> bool:
    """Of a metric that takes part in the decision."""
    tallies = (cohort.tallies.get(track) for track, _ in design.questions)
    return any(tally and np.isnan(tally.squares).any() for tally in tallies)


def missing_variance(message: str) -> WarningDetail:
    return WarningDetail("missing_variance", Severity.WARNING, message, "Export the variance of every row.")


def _withheld(design: Design, result: Result, reason: Reason) -> Result:
    parts = Claim(reason=reason)
    certificate = replace(
        result.certificate,
        claim=no_claim(design, parts, result.pulls),
        claim_parts=parts,
        evidence=(),
        announcements=(),
    )
    return Result(Outcome.INCONCLUSIVE, None, result.pulls, certificate)


def _constant_arms(design: Design, whole: Cohort) -> Iterator[WarningDetail]:
    for track, own in dict(design.questions).items():
        if track.segment:
            continue
        totals, what = whole.of(track), "rewards" if track.metric is None else f"values of {quoted(track.metric)}"
        flat = (totals.squares <= 1e-12 * totals.count * totals.mean**2) & (totals.count >= _ALIKE)
        if own.reward.tails is Tails.UNKNOWN and flat.any():
            arm = int(flat.argmax())
            yield WarningDetail(
                "constant_arm",
                Severity.WARNING,
                f"All {totals.count[arm]:,} {what} in {quoted(design.arms[arm])} are {totals.mean[arm]:g}, and"
                " `Continuous` learns an arm's variance only from rewards that vary.",
                "Check the export. If it is right, use `Bounded`, as in --reward bounded:LOW:HIGH.",
            )
