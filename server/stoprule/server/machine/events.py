"""What happened in a transaction. Logs, metrics and watchers hear of it once it is durable."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from stoprule.policies.core.results import CertifiedArm, Result
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.wire.types.history import Action, Values
from stoprule.wire.types.replies import Fate


@dataclass(frozen=True)
class Created:
    name: str


@dataclass(slots=True)
class Issued:
    pulls: int


@dataclass(slots=True)
class Reported:
    fates: Mapping[Fate, int]


@dataclass(frozen=True)
class Expired:
    pulls: int


@dataclass(frozen=True)
class Changed:
    """An entry for the history. The runtime adds the time and the actor, and stores it in the same commit."""

    name: str
    action: Action
    before: Values
    after: Values
    by_caller: bool


@dataclass(frozen=True)
class Warned:
    """A critical warning, or a failed guardrail, with this code has appeared for the first time."""

    name: str
    warning: WarningDetail


@dataclass(frozen=True)
class Certified:
    """One of several arms is announced."""

    name: str
    arm: CertifiedArm


@dataclass(frozen=True)
class Finished:
    name: str
    result: Result


@dataclass(frozen=True)
class Deleted:
    name: str


Event: TypeAlias = Created | Issued | Reported | Expired | Changed | Warned | Certified | Finished | Deleted


def summed(events: Iterable[Event]) -> list[Event]:
    """With one event for all the pulls and one for all the rewards, as a busy transaction has hundreds of each."""
    pulls, fates, others = 0, dict[Fate, int](), list[Event]()
    for event in events:
        if isinstance(event, Issued):
            pulls += event.pulls
        elif isinstance(event, Reported):
            for fate, count in event.fates.items():
                fates[fate] = fates.get(fate, 0) + count
        else:
            others.append(event)
    return [*([Issued(pulls)] if pulls else []), *([Reported(fates)] if fates else []), *others]
