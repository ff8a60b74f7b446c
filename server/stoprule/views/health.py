"""What became of an experiment's pulls, and whether its data can be trusted."""

from stoprule.wire.types.status import Status


def counts(status: Status) -> dict[str, int]:
    faults = {"refused": status.refused, "clipped": status.clipped, "in another arm": status.arm_conflicts}
    faults["under two ids"] = status.alias_conflicts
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
