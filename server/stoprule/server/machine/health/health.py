"""When the checks run, and which of their warnings a status, a certificate and an announcement get."""

from dataclasses import dataclass, replace

from stoprule.policies.certificate import EVIDENCE_FADED
from stoprule.policies.checks.withholding import doubts
from stoprule.policies.core.faults import Fault, Kind
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.segments.warnings import HARMED
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.events import Warned
from stoprule.server.machine.health.delays import DELAYS, Moment
from stoprule.server.machine.health.faults import FAULTS
from stoprule.server.machine.health.findings import FINDINGS, of_monitor
from stoprule.server.machine.health.holdouts import HOLDOUTS
from stoprule.server.machine.health.interruptions import INTERRUPTIONS
from stoprule.server.machine.health.known_faults import known_faults
from stoprule.server.machine.health.records import Withheld
from stoprule.server.machine.health.stopped import unheard_warnings
from stoprule.wire.types.replies import Wait

_REVIEWED = ("late_rewards", "refused_rewards", "arm_conflicts", "covariate_imbalance")
"""The critical warnings whose faults are weighed against the answer."""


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

    @property
    def has_mismatch(self) -> bool:
        """Whether the sample-ratio alarm rules out any answer. More pulls cannot help, as its size is unknown."""
        return bool(self.context.progress.warnings.alarms) and self.context.settings.heeds_faults

    def stays_withheld(self) -> bool:
        """Whether the answer is withheld, and nothing has come since that could change that."""
        progress = self.context.progress
        return bool((withheld := progress.faults.withheld) and withheld.folded == progress.epochs.folded)

    def review(self, verdict: Verdict, now: int) -> tuple[Fault, ...]:
        """The known faults. If they could reverse the verdict, it is withheld from now on."""
        context, progress, monitor = self.context, self.context.progress, self.evidence.monitor
        faults, earlier = known_faults(context, monitor, verdict, now), progress.faults.withheld
        statistic = sum(test.statistic for test in verdict.evidence)
        # Within a period the tests stand still while the means move on, so the two would not be of the same pulls.
        if earlier and progress.clock.calendar and earlier.statistic == statistic and earlier.kinds != (Kind.SILENT,):
            kinds, arms = earlier.kinds, earlier.arms
        else:
            kinds, arms = doubts(monitor, verdict, faults if context.settings.heeds_faults else ())
        progress.faults.withhold(Withheld(kinds, arms, progress.epochs.folded, statistic) if kinds else None)
        return faults

    def for_status(self, now: int, wait: Wait | None) -> tuple[WarningDetail, ...]:
        """After the result: the certificate's warnings, and any about the figures that have been measured since."""
        context = self.context
        if not context.result:
            return (*self._standing(), *INTERRUPTIONS.run(context, now), *DELAYS.run(context, Moment(now, wait)))
        certified = context.result.certificate.warning_details
        since = [] if context.is_closed else FAULTS.run(context.identity, context.progress)
        since += [found for found in context.progress.warnings.findings or () if found.code == HARMED]
        news = (found for found in since if all(found.code != known.code for known in certified))
        return (*self._of_holdouts(), *certified, *news)

    def for_certificate(self, faults: tuple[Fault, ...], *, faded: bool, stands: bool) -> tuple[WarningDetail, ...]:
        """Beside an answer that `stands` in spite of the known faults, those are no longer critical."""
        lasting = tuple(
            replace(warning, severity=Severity.WARNING) if stands and warning.code in _REVIEWED else warning
            for warning in self._standing()
            if warning.code not in FINDINGS.passing
        )
        if faults and (verdict := self.evidence.policy.verdict()):
            lasting += tuple(unheard_warnings(self.context, verdict, faults))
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
