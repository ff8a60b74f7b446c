"""What is stored of enrolment, and its transitions."""

from msgspec import Struct

from stoprule.server.machine.identity import BLOCK, DAY, Identity
from stoprule.server.machine.pull_records import Counts

SERVER_DRAWN = 0
"""The version of an epoch whose arms the server draws. Leased weights are numbered from 1."""
MOST_ALIASES = 100
"""A unit with more is probably many people."""
_MARKS = 4


class PullCounts(Struct, omit_defaults=True):
    """`pending` is the sum of `pending_by_arm`, which holds no zero. Ids only rise."""

    issued: int = 0
    pending: int = 0
    pending_by_arm: dict[int, int] = {}
    last_id: int = 0
    last_issued: int = 0
    oldest_id: int = 0
    """No pull before this one is pending."""
    oldest_number: int = 1
    oldest_issued: int | None = None
    """With a window: no pending pull was issued before this."""
    small_ids: bool = False
    """Its ids are paced by its identity. Those of an experiment that format 1 began are too high for that."""
    pruned: bool = False
    """The pulls have been removed from the ledger."""
    trimmed: bool = False
    """Those of folded epochs may have been, while it went on measuring."""

    def issue(self, identity: Identity, by_arm: Counts, count: int, now: int) -> range:
        """Add pending pulls, and give their ids."""
        self.small_ids = self.small_ids or not self.last_id
        paced = identity.paced_id(now) if self.small_ids else self.last_id + now - self.last_issued
        first = (max(paced, self.last_id + 1) + BLOCK - 1) // BLOCK * BLOCK
        if not self.pending:
            self.oldest_id, self.oldest_number, self.oldest_issued = first, self.issued + 1, now
        self.last_id, self.last_issued = first + count - 1, now
        self.issued += count
        self.pending += count
        for arm, added in by_arm:
            self.pending_by_arm[arm] = self.pending_by_arm.get(arm, 0) + added
        return range(first, first + count)

    def add_cohort(self, units: int) -> None:
        """Its units come with their rewards, so none is ever pending."""
        self.issued += units

    def settle(self, by_arm: Counts) -> None:
        for arm, count in by_arm:
            self.pending -= count
            if left := self.pending_by_arm.pop(arm) - count:
                self.pending_by_arm[arm] = left

    def note_oldest(self, pull_id: int, number: int) -> None:
        """No pull before this one is pending, so the backlog counts from it."""
        self.oldest_id, self.oldest_number = pull_id, number

    def note_swept(self, pull_id: int, issued: int | None) -> None:
        """Expiry has dealt with every pull before this id. No later one was issued before `issued`."""
        self.oldest_id, self.oldest_issued = pull_id, issued

    def abandon(self) -> None:
        self.pending, self.pending_by_arm, self.oldest_id = 0, {}, self.last_id + 1

    def prune(self) -> None:
        self.pruned = True

    def trim(self) -> None:
        self.trimmed = True


class Pace(Struct, array_like=True):
    """How fast pulls have come of late."""

    first: int
    latest: int
    marks: list[tuple[int, int]]
    """A few moments, up to a day apart, each with the pulls issued by then."""


class Activity(Struct, array_like=True):
    latest: int = 0
    """When the latest pull was issued or the latest reward counted."""
    pace: Pace | None = None

    def note_reward(self, now: int) -> None:
        self.latest = max(now, self.latest)

    def note_pulls(self, now: int, issued: int) -> None:
        pace = self.pace = self.pace or Pace(now, now, [(now, issued)])
        self.latest, pace.latest, (marked, _) = max(now, self.latest), max(now, pace.latest), pace.marks[-1]
        if now == marked:
            pace.marks[-1] = now, issued
        elif now - marked >= min((now - pace.first) // _MARKS, DAY):
            pace.marks = [*pace.marks[1 - _MARKS :], (now, issued)]


class UnitCounts(Struct, omit_defaults=True):
    aliases: int = 0
    alias_conflicts: int = 0
    arm_conflicts: int = 0
    """The exposures that showed an enrolled unit another arm."""
    refused_exposures: int = 0
    crowded: bool = False
    """Whether some unit has had more than MOST_ALIASES."""
    exposed_outside_layer: bool = False

    def note_crowd(self, aliases: int) -> None:
        self.crowded = self.crowded or aliases > MOST_ALIASES

    def note_outsider(self) -> None:
        self.exposed_outside_layer = True

    def count_aliases(self, *, joined: int = 0, conflicts: int) -> None:
        self.aliases += joined
        self.alias_conflicts += conflicts

    def count_exposures(self, *, conflicts: int, refused: int) -> None:
        self.arm_conflicts += conflicts
        self.refused_exposures += refused


class LeasedWeights(Struct, array_like=True):
    version: int = SERVER_DRAWN
    """The latest weights that were leased."""
    room: int = 0
    """How many more units may enrol before new weights are planned."""

    def renew(self, room: int, *, changed: bool = False) -> None:
        self.room = room
        self.version += changed

    def use(self, units: int) -> None:
        self.room -= units
