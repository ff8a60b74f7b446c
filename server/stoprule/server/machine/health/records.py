"""The warnings that are stored, because a list of experiments must show them without loading any policy's state."""

from msgspec import Struct

from stoprule.policies.core.warning_details import WarningDetail


class Warnings(Struct, omit_defaults=True):
    alarms: tuple[WarningDetail, ...] = ()
    """Those of the sample ratio, as of the latest fold."""
    findings: tuple[WarningDetail, ...] | None = None
    """What the policy and the folded epochs show. None if that has yet to be worked out."""
    announced: tuple[str, ...] = ()
    """The codes that have been announced."""
    of_holdouts: tuple[WarningDetail, ...] | None = None
    """What the holdouts show of the arm that is rolled out. None if that has yet to be worked out."""

    def note_alarms(self, alarms: tuple[WarningDetail, ...]) -> None:
        self.alarms = alarms

    def note_findings(self, findings: tuple[WarningDetail, ...]) -> None:
        self.findings = findings

    def note_holdouts(self, found: tuple[WarningDetail, ...]) -> None:
        self.of_holdouts = found

    def forget_holdouts(self) -> None:
        """Another rollout has begun, and its warnings are news even if the last one had them too."""
        codes = {warning.code for warning in self.of_holdouts or ()}
        self.announced, self.of_holdouts = tuple(code for code in self.announced if code not in codes), None

    def note_announced(self, code: str) -> None:
        self.announced += (code,)
