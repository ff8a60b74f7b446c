"""When the checks run, and which of their warnings a status, a certificate and an announcement get."""

from dataclasses import dataclass

from stoprule.policies.certificate import EVIDENCE_FADED
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.events import Warned
from stoprule.server.machine.health.delays import DELAYS, Moment
from stoprule.server.machine.health.faults import FAULTS
from stoprule.server.machine.health.findings import FINDINGS, of_monitor
from stoprule.server.machine.health.holdouts import HOLDOUTS
from stoprule.server.machine.health.interruptions import INTERRUPTIONS
from stoprule.wire.types.replies import Wait


@dataclass(frozen=True)
class Health:
    context: Context
    evidence: Evidence

    def examine(self, *, folded: bool = False) -> None:
        """Run the checks that need the policy's state, and store what they find."""
        progress, evidence = self.context.progress, self.evidence
        if folded:
            progress.warnings.note_alarms(evidence.learner.alarms())
        progress.warnings.note_findings((*FINDINGS.run(evidence, progress.steering), *of_monitor(evidence.monitor)))
        if progress.steering.rollout:
            self._examine_holdouts()

    def withholds_answer(self) -> bool:
        return FAULTS.withhold(self.context.identity, self.context.progress)

    def for_status(self, now: int, wait: Wait | None) -> tuple[WarningDetail, ...]:
        """After the result: the certificate's warnings, and any about the figures that have been measured since."""
        context = self.context
        if not context.result:
            return (*self._standing(), *INTERRUPTIONS.run(context, now), *DELAYS.run(context, Moment(now, wait)))
        certified = context.result.certificate.warning_details
        since = () if context.is_closed else FAULTS.run(context.identity, context.progress)
        news = (found for found in since if all(found.code != known.code for known in certified))
        return (*self._of_holdouts(), *certified, *news)

    def for_certificate(self, *, faded: bool) -> tuple[WarningDetail, ...]:
        lasting = tuple(warning for warning in self._standing() if warning.code not in FINDINGS.passing)
        return (*lasting, EVIDENCE_FADED) if faded else lasting

    def announce(self) -> None:
        """Tell of each code once in an experiment's life, the first time that it is critical or urgent."""
        context, stored = self.context, self.context.progress.warnings
        result = context.result
        for warning in (*result.certificate.warning_details, *self._of_holdouts()) if result else self._standing():
            serious = warning.severity is Severity.CRITICAL or warning.code in FINDINGS.urgent
            if serious and warning.code not in stored.announced:
                stored.note_announced(warning.code)
                context.announce(Warned(context.identity.name, warning))

    def _examine_holdouts(self) -> None:
        """Harm that was once proved stays proved, though a later look may show less."""
        stored = self.context.progress.warnings
        stored.note_holdouts(tuple(HOLDOUTS.run(self.context, self.evidence)) or stored.of_holdouts or ())

    def _of_holdouts(self) -> tuple[WarningDetail, ...]:
        progress = self.context.progress
        if progress.steering.rollout and progress.warnings.of_holdouts is None:
            self._examine_holdouts()
        return progress.warnings.of_holdouts or ()

    def _standing(self) -> list[WarningDetail]:
        progress = self.context.progress
        if progress.warnings.findings is None:
            self.examine()
        return [*FAULTS.run(self.context.identity, progress), *(progress.warnings.findings or ())]
