"""Announcing arms one by one. None is ever withdrawn, so one is announced only where a whole answer could be given."""

from dataclasses import dataclass, replace

from stoprule.policies.certificate import announcement
from stoprule.policies.checks.withholding import doubts, is_undone, with_excesses
from stoprule.policies.core.faults import Fault
from stoprule.policies.core.verdicts import Announced, Verdict
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.events import Certified
from stoprule.server.machine.health.health import Health
from stoprule.server.machine.health.known_faults import faults_within, known_faults
from stoprule.server.machine.identity import moment_of


@dataclass(frozen=True)
class Announcer:
    context: Context
    evidence: Evidence
    health: Health

    def announce(self, now: int, *, ending: bool = False) -> None:
        """An arm that known faults could reverse waits for a later fold. With `ending`, no pull is to come."""
        context, progress, standing = self.context, self.context.progress, self.context.progress.standing
        if not progress.clock.may_answer(context.timetable, progress.epochs.folded, now):
            return
        standing.note_findings(found=False)
        if self.health.has_mismatch:
            return
        policy, before = self.evidence.policy, len(standing.certified)
        known: tuple[Fault, ...] | None = None
        for finding in policy.findings(ending=ending):
            known = known_faults(context, self.evidence.monitor, finding, now) if known is None else known
            faults = self._bearing_on(finding, known)
            if finding.arm not in progress.steering.withdrawn and self._stands(finding, faults):
                verdict = with_excesses(self.evidence.monitor, self.as_served(finding))
                announced = Announced(verdict, progress.epochs.folded, progress.pulls.issued, faults)
                policy.announce(announced)
                standing.note_certified(announced.arm)
                context.announce(Certified(context.identity.name, announcement(policy.design, announced)))
        if len(standing.certified) > before:
            standing.note_verdict(standing.outlook, answered=policy.verdict() is not None)
            progress.faults.note_announcement(progress.epochs.folded, steady=not progress.clock.calendar)
            self.evidence.save()

    def undone(self) -> tuple[str, tuple[Fault, ...]] | None:
        """The first announced arm that has been undone by faults which showed later, and those faults."""
        context, monitor, known = self.context, self.evidence.monitor, dict[range, tuple[Fault, ...]]()
        for each in monitor.policy.announced if context.settings.heeds_faults else ():
            span = context.progress.faults.span_of(each.epochs, context.progress.epochs.folded)
            if span not in known:
                known[span] = tuple(faults_within(context, monitor, span, context.progress.activity.latest))
            if is_undone(monitor, each.verdict, faults := self._bearing_on(each.verdict, known[span])):
                return context.settings.arms[each.arm], faults
        return None

    def as_served(self, verdict: Verdict) -> Verdict:
        """Its claim gains what the policy could not know: which rewards count, and the dates of steady traffic."""
        settings, progress, claim = self.context.settings, self.context.progress, verdict.claim
        if self.evidence.policy.traits.names_counting:
            claim = replace(claim, counting=settings.counting(untimed=progress.faults.untimed))
        if not settings.period and (dates := progress.clock.dates) and not claim.reason:
            claim = replace(claim, steady=True, start_time=moment_of(dates.first), end_time=moment_of(dates.last))
        return replace(verdict, claim=claim)

    def _stands(self, verdict: Verdict, faults: tuple[Fault, ...]) -> bool:
        return not (self.context.settings.heeds_faults and doubts(self.evidence.monitor, verdict, faults).kinds)

    def _bearing_on(self, finding: Verdict, faults: tuple[Fault, ...]) -> tuple[Fault, ...]:
        settings = self.context.settings
        legs = {settings.arms[leg] for leg in (finding.arm, settings.shared_control) if leg is not None}
        return tuple(fault for fault in faults if fault.arm is None or fault.arm in legs)
