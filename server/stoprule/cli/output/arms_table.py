"""The table of arms in `stoprule show`."""

import math

from stoprule.cli.output.printer import Printer
from stoprule.wire.types.status import ArmStatus, Estimate, Status

MOST_ROWS = 20


def show_arms(status: Status, out: Printer, *, everything: bool) -> None:
    goal, rates = status.settings.goal, status.settings.reward.is_binary
    relative = goal.control is not None and goal.relative
    headers = ["Arm", "Rewards", "Share", "Mean (interval)"]
    if goal.control is not None:
        headers.append("Lift, in points" if rates and not relative else "Lift (interval)")
    arms = _ranked(status)[: None if everything else MOST_ROWS]
    rows = [
        [
            _title(status, arm),
            f"{arm.count:,}",
            f"{arm.share:.1%}",
            _estimate(arm.mean, 100 if rates else 1, "%" * rates),
            _estimate(arm.lift, 100 if rates or relative else 1, "%" * relative, sign="+"),
        ][: len(headers)]
        for arm in arms
    ]
    out.table(headers, rows, numbers=[1, 2])
    if hidden := len(status.arms) - len(arms):
        out.line(f"{hidden:,} more arms, which look no better, are not shown. --all shows them.", "dim")
    if any(arm.mean for arm in arms):
        delta = status.settings.delta
        out.line(f"Each end of an interval is wrong with probability at most {delta:g}, whenever you look.", "dim")


def _ranked(status: Status) -> list[ArmStatus]:
    """The certified arm and the control, and then the best first."""
    sign = -status.settings.goal.sign
    return sorted(
        status.arms, key=lambda arm: (not _roles(status, arm), sign * arm.mean.value if arm.mean else math.inf)
    )


def _roles(status: Status, arm: ArmStatus) -> list[str]:
    holders = {
        "certified": status.result and status.result.arm,
        "control": getattr(status.settings.goal, "control", None),
    }
    return [role for role, holder in holders.items() if holder == arm.arm]


def _title(status: Status, arm: ArmStatus) -> str:
    notes = _roles(status, arm) + ["retired"] * arm.retired
    return f"{arm.arm} ({', '.join(notes)})" if notes else arm.arm


def _estimate(estimate: Estimate | None, scale: int, unit: str, sign: str = "") -> str:
    """With as many digits as the interval's width deserves."""
    if estimate is None:
        return "-"
    form = ".6g"
    if estimate.low is not None and estimate.high is not None:
        width = scale * (estimate.high - estimate.low)
        if 1e-9 < width < 1e12:
            form = f",.{max(0, 1 - math.floor(math.log10(width)))}f"
    value, low, high = (
        "?" if part is None else f"{scale * part:{sign}{form}}"
        for part in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value}{unit} ({low} to {high})"
