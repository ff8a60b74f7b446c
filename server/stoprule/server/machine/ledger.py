"""What the machine needs from storage: one experiment's pulls, units and epochs.

Reads see earlier writes. A read of something that does not decode raises DataLossError.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch, Plan
from stoprule.policies.core.readings import Outlook
from stoprule.policies.monitoring.monitor import Monitor
from stoprule.server.machine.progress import OpenEpoch

Held = tuple[str, float, int]
"""A unit, its reward, and when that happened in microseconds."""


class PullState(IntEnum):
    PENDING = 0
    REPORTED = 1
    EXPIRED = 2
    RELEASED = 3


class PullRow(NamedTuple):
    id: int
    number: int
    """Its place in the order of issue, from 1."""
    epoch: int
    arm: int
    issued: int
    state: int
    reward: float | None
    """While it is pending: its events so far, combined. If it has expired or been released: a late reward."""
    shown: int
    """Under local assignment: when its unit was served, by the caller's clock. Otherwise, or if not told, 0."""


class Pulls(Protocol):
    def add(self, first_id: int, first_number: int, epoch: int, arms: Sequence[int], now: int) -> None:
        """Add pending pulls with consecutive ids, which are above all earlier ones."""

    def set_shown(self, ids: Sequence[int], shown: Sequence[int]) -> None: ...

    def change(self, changes: Mapping[int, tuple[int, float | None]]) -> None:
        """Give each pull a new state and reward."""

    def find(self, ids: Sequence[int]) -> dict[int, PullRow]:
        """Those of the pulls that exist."""

    def starting_at(self, first_id: int, limit: int) -> list[PullRow]:
        """The first pulls with this id or a higher one, in the order of issue."""

    def first_pending(self, from_id: int) -> PullRow | None: ...

    def outcomes(self, epoch: OpenEpoch) -> tuple[Ints, Ints, Floats]:
        """The arm, state and reward (NaN for none) of each of the epoch's pulls, in the order of issue."""


class Units(Protocol):
    def add(self, pull_ids: Mapping[str, int]) -> None: ...

    def pulls(self, units: Sequence[str]) -> dict[str, PullRow]:
        """The pull of each of these units that is enrolled."""

    def hold(self, rewards: Sequence[Held], now: int) -> None:
        """Keep rewards that came before their units' exposures."""

    def take_held(self, units: Sequence[str]) -> list[Held]:
        """Remove these units' held rewards, and give them in the order of arrival."""

    def drop_held(self, before: int) -> None:
        """Forget rewards that arrived this long ago. If they are very many, some are left for the next call."""


class Epochs(Protocol):
    def add(self, number: int, plan: Plan) -> None: ...

    def plan(self, number: int) -> Plan:
        """The plan of an epoch that is not yet folded."""

    def save_cohort(self, number: int, epoch: Epoch) -> None:
        """Keep the sums of an epoch that waits its turn to be folded."""

    def save_folded(self, number: int, epoch: Epoch, outlook: Outlook, now: int) -> None: ...

    def summary(self, number: int) -> Epoch:
        """The sums of a cohort or of a folded epoch, without tapes."""

    def learned(self) -> Monitor:
        """A new monitor, in the state that was last saved."""

    def save_learned(self, monitor: Monitor) -> None: ...

    def add_version(self, version: int, plan: Plan) -> None: ...

    def version(self, version: int) -> Plan | None:
        """The weights that were leased under this number."""

    def add_cohort(self, cohort: str, digest: bytes) -> None: ...

    def cohort(self, cohort: str) -> bytes | None:
        """The digest of what was reported under this name."""

    def has_cohorts(self) -> bool: ...


class Ledger(Protocol):
    @property
    def pulls(self) -> Pulls: ...

    @property
    def units(self) -> Units: ...

    @property
    def epochs(self) -> Epochs: ...

    def prune(self) -> None:
        """Have the pulls and units removed, now or later. The epochs stay."""
