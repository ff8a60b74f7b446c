"""What became of an experiment's pulls, and whether its data can be trusted."""

from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.wire.types.scores import Scored
from stoprule.wire.types.status import Status


def counts(status: Status) -> dict[str, int]:
    faults = {"refused": status.refused, "clipped": status.clipped, "in another arm": status.arm_conflicts}
    faults |= {"under two ids": status.alias_conflicts, "with no exposure": status.unexposed}
    waiting = {"pending": status.pending}
    if status.result and not status.measuring:
        resolved = status.observations + status.expired + status.released
        waiting = {"unresolved": status.pulls - resolved} if status.pulls > resolved else {}
    return {
        "pulls": status.pulls,
        "with a reward": status.observations,
        _silence(status): status.expired,
        **waiting,
        "released": status.released,
        "late": status.late,
        "duplicate": status.duplicates,
    } | {name: count for name, count in faults.items() if count}


def _silence(status: Status) -> str:
    """Where no reward stands for a number, a pull that gets none is no fault."""
    settings = status.settings
    if isinstance(settings.missing, str | None):
        return "expired"
    is_conversion = settings.reward.is_binary and not settings.missing and not settings.goal.minimize
    return "did not convert" if is_conversion else f"counted as {settings.missing:g}"


def find(status: Scored, code: str) -> WarningDetail | None:
    return next((warning for warning in status.warning_details if warning.code == code), None)


def is_in_doubt(status: Scored) -> bool:
    """Whether the data may have biased the tests."""
    return bool(find(status, "sample_ratio_mismatch") or find(status, "answer_withheld"))


def blocking_pull(status: Status) -> int | None:
    """The id of the pull that later ones wait for. The warning's message starts with it."""
    if stuck := find(status, "stuck_pull"):
        return int(stuck.message.split()[1])
    return status.wait.blocking_pull_id if status.wait else None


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
