"""What the machine needs from storage: one experiment's pulls, units and epochs.

Reads see earlier writes. A read of something that does not decode raises DataLossError.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from msgspec import Struct

from stoprule.policies.core.arrays import Bools, Ints
from stoprule.policies.core.epochs import Epoch, Plan
from stoprule.policies.core.readings import Outlook
from stoprule.policies.design.design import Design
from stoprule.policies.monitor import Monitor
from stoprule.server.machine.pull_records import PullRecords
from stoprule.wire.types.layer import Layer


class OpenEpoch(Struct, array_like=True):
    """An epoch that is planned and not yet folded."""

    number: int
    length: int
    drawn: int = 0
    pending: int = 0
    first_id: int = 0
    """0 for a cohort, whose sums were given."""
    last_id: int = 0
    whole: bool = True
    closes: int = 0
    """The periods that it closes, if it has no pulls and no summary that says so."""


class Held(NamedTuple):
    unit: str
    reward: float
    happened: int
    """In microseconds."""
    metric: str | None = None
    exposed: int = 0
    """1 if its caller knew that the unit had been enrolled."""


class Pulls(Protocol):
    """Every read gives a copy, with each pull once and in the order of issue."""

    def add(self, pulls: PullRecords) -> None:
        """Add pulls of one epoch and moment. Their ids count up from a multiple of BLOCK, above all earlier ones."""

    def find(self, ids: Ints) -> PullRecords:
        """Those of the pulls that exist."""

    def editing(self, ids: Ints) -> AbstractContextManager[PullRecords]:
        """As `find`, and what is changed in them is stored on the way out. What they were issued with must stay."""

    def starting_at(self, first_id: int, limit: int) -> PullRecords:
        """The first pulls with this id or a higher one."""

    def first_pending(self, from_id: int) -> PullRecords:
        """One pull, or none."""

    def of_epoch(self, epoch: OpenEpoch) -> PullRecords: ...


class Units(Protocol):
    def add(self, units: Sequence[str], ids: Sequence[int]) -> None: ...

    def ids(self, units: Sequence[str]) -> Ints:
        """The id of each unit's pull, or 0 if it is not enrolled."""

    def roots(self, units: Sequence[str]) -> list[str]:
        """The id that each unit goes by. That is its own, unless it is an alias."""

    def aliases(self, roots: Sequence[str]) -> list[str]:
        """The other ids that go by these, in no order."""

    def move_roots(self, moves: Mapping[str, str]) -> None:
        """Have each key, with all its aliases, go by its value: a root that stays one, or one of those aliases."""

    def overrides(self) -> dict[str, str]: ...

    def set_overrides(self, arms: Mapping[str, str]) -> None: ...

    def hold(self, rewards: Sequence[Held], now: int) -> None:
        """Keep rewards that came before their units' exposures."""

    def take_held(self, units: Sequence[str]) -> list[Held]:
        """Remove these units' held rewards, and give them in the order of arrival."""

    def drop_held(self, before: int) -> None:
        """Forget rewards that arrived this long ago. If they are very many, some are left for the next call."""


class Epochs(Protocol):
    def add(self, number: int, plan: Plan) -> None:
        """It takes the place of an epoch that was abandoned under the same number."""

    def plan(self, number: int) -> Plan:
        """The plan of an epoch that is not yet folded."""

    def save_cohort(self, number: int, epoch: Epoch) -> None:
        """Keep the sums of an epoch that waits its turn to be folded."""

    def save_folded(self, number: int, epoch: Epoch, outlook: Outlook, now: int) -> None: ...

    def summary(self, number: int) -> Epoch:
        """The sums of a cohort or of a folded epoch, without tapes."""

    def learned(self, design: Design) -> Monitor:
        """A new monitor of the design that is in force, in the state that was last saved."""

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

    def hold_range(self, layer: Layer, now: int) -> None:
        """Take the range back after it was free. If another experiment overlaps it, raises FailedPreconditionError."""

    def enrolled_elsewhere(self, layer: Layer, ids: Sequence[str], *, aliased: bool) -> Bools:
        """Whether each id is a unit of another of the layer's experiments. Unless `aliased`, all are in this range."""

    def prune(self) -> None:
        """Have the pulls and units removed, now or later. The epochs stay."""

    def trim(self, epochs: int) -> None:
        """The pulls of this many epochs are needed only to keep units on their arms. They may go, now or later."""
