"""An experiment's history: who changed what, and when."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, TypeAlias

SERVER = "stoprule"
"""The actor of what no caller asked for, such as a result. No token may have this name."""
Values: TypeAlias = Mapping[str, Any]
"""By name. Each is what JSON can hold."""


class Action(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    PAUSED = "paused"
    RESUMED = "resumed"
    ARM_RETIRED = "arm_retired"
    ARM_ADDED = "arm_added"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    ROLLED_OUT = "rolled_out"
    STOPPED_MEASURING = "stopped_measuring"
    PRUNED = "pruned"
    UPGRADED = "upgraded"
    """From a release that kept no history, so what changed before this is not known."""


@dataclass(frozen=True)
class Change:
    """One entry of a history. `before` and `after` have the values that changed, and never a unit's id."""

    time: datetime
    actor: str
    """The name of the caller's token, "stoprule" for the server itself, or "" if there was no name."""
    action: Action
    before: Values
    after: Values
