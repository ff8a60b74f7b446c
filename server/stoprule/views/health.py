"""What became of an experiment's pulls, and whether its data can be trusted."""

from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.wire.types.scores import Scored
from stoprule.wire.types.scores import is_in_doubt as is_in_doubt
from stoprule.wire.types.status import Status


def counts(status: Status) -> dict[str, int]:
    """The pulls, then the parts that they add up from, and then any rewards and users that went astray."""
    resolved = status.observations + status.expired + status.released
    rest = "unresolved" if status.result and not status.measuring else "with no reward yet"
    parts = {
        "with a reward": status.observations,
        _silence(status): status.expired,
        rest: max(0, status.pulls - resolved),
    }
    rare = {"released": status.released, "late rewards": status.late, "duplicate rewards": status.duplicates}
    rare |= {"refused rewards": status.refused, "clipped rewards": status.clipped, "with no exposure": status.unexposed}
    rare |= {"in another arm": status.arm_conflicts, "under two ids": status.alias_conflicts}
    return {"pulls": status.pulls} | parts | {what: count for what, count in rare.items() if count}


def _silence(status: Status) -> str:
    """Where no reward stands for a number, a pull that gets none is no fault."""
    settings = status.settings
    if isinstance(settings.missing, str | None):
        return "expired"
    is_conversion = settings.reward.is_binary and not settings.missing and not settings.goal.minimize
    return "did not convert" if is_conversion else f"counted as {settings.missing:g}"


def find(status: Scored, code: str) -> WarningDetail | None:
    return next((warning for warning in status.warning_details if warning.code == code), None)


def name(warning: WarningDetail) -> str:
    return warning.code.replace("_", " ")


def sample_ratio(status: Status) -> str:
    return "MISMATCH" if status.sample_ratio_alarm else "no mismatch found"


def warnings(status: Status) -> list[WarningDetail]:
    """The gravest first."""
    ranks = {Severity.CRITICAL: 0, Severity.WARNING: 1}
    return sorted(status.warning_details, key=lambda warning: ranks.get(warning.severity, 2))


def label(severity: Severity) -> str:
    return {Severity.CRITICAL: "Critical", Severity.INFO: "Note"}.get(severity, "Warning")


def sentence(warning: WarningDetail) -> str:
    return f"{label(warning.severity)}: {warning.text}"
