"""What is stored of the epochs that are open and of the evidence's standing, and its transitions."""

from msgspec import Struct

from stoprule.policies.core.readings import Outlook
from stoprule.server.machine.identity import NEVER
from stoprule.server.machine.ledger import OpenEpoch
from stoprule.server.machine.pull_records import Counts


class Filling(Struct, array_like=True):
    """An open epoch that pulls still join."""

    number: int
    closes: int | None = None
    """When it ends even if it is not full."""
    stragglers: tuple[int, int] | None = None
    """If it only takes exposures of a period that has ended: that period's number, and their version."""


class Unmeasured(Struct, array_like=True):
    """With no window: a folded epoch that waits for values of metrics that decide nothing."""

    epoch: OpenEpoch
    lacking: int
    pulls: int
    """Those that had been issued when it folded."""


class EpochQueue(Struct, omit_defaults=True):
    """The open epochs have consecutive numbers from `folded`, and every filling epoch is open and has room."""

    folded: int = 0
    open: list[OpenEpoch] = []
    filling: dict[int, Filling] = {}
    """By the version of the weights. Those for stragglers have keys below 0."""
    unmeasured: list[Unmeasured] = []
    recorded: int | None = None
    """How many epochs the result rests on, if more may have folded since."""

    @property
    def opened(self) -> int:
        return self.folded + len(self.open)

    @property
    def in_evidence(self) -> int:
        return self.folded if self.recorded is None else self.recorded

    @property
    def drawn(self) -> int:
        return sum(epoch.drawn for epoch in self.open)

    @property
    def can_fold(self) -> bool:
        if not self.open or self.open[0].pending:
            return False
        return all(filling.number != self.folded for filling in self.filling.values())

    @property
    def awaited(self) -> dict[tuple[int, int], int]:
        """The keys of the epochs that wait for stragglers, by period and version."""
        return {filling.stragglers: key for key, filling in self.filling.items() if filling.stragglers}

    def filled_by(self, key: int) -> OpenEpoch:
        return self.open[self.filling[key].number - self.folded]

    def add(self, length: int, *, cohort: bool = False) -> OpenEpoch:
        """Queue an epoch behind all others: they fold in this order. A cohort's is full from the start."""
        self.open.append(OpenEpoch(self.opened, length, drawn=length if cohort else 0))
        return self.open[-1]

    def start_filling(self, version: int, epoch: OpenEpoch, closes: int | None = None) -> None:
        self.filling[version] = Filling(epoch.number, closes)

    def await_stragglers(self, epoch: OpenEpoch, period: int, version: int, until: int) -> None:
        self.filling[-1 - epoch.number] = Filling(epoch.number, until, (period, version))

    def fill(self, key: int, ids: range) -> OpenEpoch:
        """Add pending pulls to a filling epoch, which has room for them."""
        epoch = self.filled_by(key)
        epoch.first_id, epoch.last_id = epoch.first_id or ids[0], ids[-1]
        epoch.pending += len(ids)
        epoch.drawn += len(ids)
        if epoch.drawn == epoch.length:
            del self.filling[key]
        return epoch

    def settle(self, by_epoch: Counts) -> None:
        if self.open:  # The result has dropped them otherwise.
            for number, count in by_epoch:
                self.open[number - self.folded].pending -= count

    def stop_filling(self, *, whole: bool) -> None:
        """Let no more pulls join the open epochs. They are not whole if their rewards may have prompted this."""
        for version in [version for version, filling in self.filling.items() if not filling.stragglers]:
            self.open[self.filling.pop(version).number - self.folded].whole = whole

    def close_by(self, time: int) -> None:
        """Have the filling epochs that have no end yet end then."""
        for filling in self.filling.values():
            filling.closes = filling.closes or time

    def close_lapsed(self, now: int, *, held: bool) -> None:
        """Stop filling the epochs whose time has run out. While expiry is held, periods go on waiting."""
        for key in [key for key, filling in self.filling.items() if (filling.closes or NEVER) <= now]:
            if not (held and self.filling[key].stragglers):
                del self.filling[key]

    def fold_oldest(self, *, lacking: int, pulls: int) -> None:
        """If it lacks values of metrics that decide nothing, it waits for them among the unmeasured."""
        oldest = self.open.pop(0)
        self.folded += 1
        if lacking:
            self.unmeasured.append(Unmeasured(oldest, lacking, pulls))

    def count_awaited_values(self, by_epoch: Counts) -> None:
        waiting = {entry.epoch.number: entry for entry in self.unmeasured}
        for number, count in by_epoch:
            if number in waiting:
                waiting[number].lacking -= count

    def stop_awaiting_values(self) -> OpenEpoch:
        return self.unmeasured.pop(0).epoch

    def end_evidence(self) -> None:
        """Epochs that fold from now on are no part of the result."""
        self.recorded = self.in_evidence

    def abandon(self) -> None:
        self.open.clear()
        self.filling.clear()


class Standing(Struct, omit_defaults=True):
    """What the policy said last. Most calls need no more of it, so they do not load its state."""

    leader: int = 0
    """The arm with the best mean in the folded epochs."""
    answered: bool = False
    """The stopping rule has fired. The result may wait for the minimum duration."""
    blocked: bool = False
    """The policy has nothing left to plan."""
    outlook: Outlook = Outlook()
    saves: int = 0
    """Rises whenever the policy's state is stored."""
    weekly: bool = False
    """The experiment is on people, and has whole weeks by default."""
    has_findings: bool = False
    """Arms have passed, and have yet to be put up for announcement."""
    certified: list[int] = []
    """The arms that were announced, in that order."""

    def settle_on_weeks(self) -> None:
        self.weekly = True

    def note_verdict(self, outlook: Outlook, *, answered: bool) -> None:
        self.outlook, self.answered = outlook, answered

    def note_findings(self, *, found: bool) -> None:
        self.has_findings = found

    def note_certified(self, arm: int) -> None:
        self.certified = [*self.certified, arm]

    def note_plan(self, *, found: bool) -> None:
        self.blocked = not found

    def note_saved(self, leader: int | None) -> None:
        self.saves += 1
        self.leader = self.leader if leader is None else leader
