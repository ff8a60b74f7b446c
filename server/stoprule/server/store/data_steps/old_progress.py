"""Regrouping the progress of formats 1 and 2, which was one flat record, into the records of the machine's parts.

A field that had its default was left out, and stays out. The records within the old one keep their shapes.
"""

from typing import Any

import msgspec

_KEPT = {
    "pulls": "pending pending_by_arm last_id last_issued oldest_id oldest_number oldest_issued small_ids pruned",
    "units": "aliases alias_conflicts arm_conflicts refused_exposures",
    "rewards": "observations metric_observations expired expired_by_hand released late duplicates missed refused"
    " clipped unexposed early",
    "epochs": "folded open filling unmeasured recorded",
    "standing": "leader answered blocked outlook",
    "clock": "calendar stretch due",
    "steering": "measuring rollout",
    "warnings": "findings announced",
}
"""For each new record, the old fields that keep their names in it."""


def regrouped(stored: bytes) -> bytes:
    return msgspec.msgpack.encode(regroup(msgspec.msgpack.decode(stored)))


def regroup(old: dict[str, Any]) -> dict[str, Any]:
    new: dict[str, Any] = {
        record: {name: old[name] for name in names.split() if name in old} for record, names in _KEPT.items()
    }
    new["pulls"]["issued"] = old.get("pulls", 0)
    new["activity"] = [old.get("last_activity") or old.get("last_issued", 0), old.get("pace")]
    new["leases"] = [old.get("version", 0), old.get("version_room", 0)]
    new["standing"]["saves"] = old.get("lessons", 0)
    new["steering"] |= old.get("steering", {})
    new["warnings"]["alarms"] = [_alarm(text) for text in old.get("alarms", ())]
    if counted := {kind: count for kind, count in _faults(old).items() if count}:
        new["faults"] = {"only_counted": counted}
    return new


def _faults(old: dict[str, Any]) -> dict[str, int]:
    """A user who was shown two arms spoils up to two pulls."""
    crossed = 2 * (old.get("alias_conflicts", 0) + old.get("arm_conflicts", 0))
    return {"late": old.get("missed", 0), "refused": old.get("refused", 0), "crossed": crossed}


def _alarm(text: str) -> dict[str, str]:
    """It was kept as a text, whose last sentence was the remedy."""
    message, _, remedy = text.rpartition(". ")
    return {"code": "sample_ratio_mismatch", "severity": "critical", "message": f"{message}.", "remedy": remedy}
