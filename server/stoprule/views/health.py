"""What became of an experiment's pulls, and whether its data can be trusted."""

from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.wire.types.status import Status


def counts(status: Status) -> dict[str, int]:
    faults = {"refused": status.refused, "clipped": status.clipped, "in another arm": status.arm_conflicts}
    faults |= {"under two ids": status.alias_conflicts, "with no exposure": status.unexposed}
    return {
        "pulls": status.pulls,
        "rewards": status.observations,
        "pending": status.pending,
        "expired": status.expired,
        "released": status.released,
        "late": status.late,
        "duplicate": status.duplicates,
    } | {name: count for name, count in faults.items() if count}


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
