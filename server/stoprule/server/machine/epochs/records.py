"""What is stored of the epochs that are open, of the evidence's standing and of the calendar, and its transitions."""

from msgspec import Struct

from stoprule.policies.core.readings import Outlook
from stoprule.server.machine.identity import NEVER, Timetable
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

    def add(self, length: int, *, cohort: bool = False, closes: int = 0) -> OpenEpoch:
        """Queue an epoch behind all others: they fold in this order. A cohort's is full from the start."""
        self.open.append(OpenEpoch(self.opened, length, drawn=length if cohort else 0, closes=closes))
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

    def note_verdict(self, outlook: Outlook, *, answered: bool) -> None:
        self.outlook, self.answered = outlook, answered

    def note_plan(self, *, found: bool) -> None:
        self.blocked = not found

    def note_saved(self, leader: int | None) -> None:
        self.saves += 1
        self.leader = self.leader if leader is None else leader


class Calendar(Struct, omit_defaults=True):
    """Where the periods stand. They are numbered from 0."""

    start: int
    ended: int = 0
    """The periods whose closings are queued or folded."""
    closed: int = 0
    """Those whose closings are folded."""
    pulls: int = 0
    """The pulls that came before the running period."""
    version: int = 1
    """The leased weights that the running period began with."""
    paused: int | None = None
    """When the first pause began."""
    left_out: int = 0
    """The exposures that came after their period had stopped waiting."""
    cohorts: int | None = None
    """How many have come, if the periods are made of cohorts. Their times then end a period, and not the clock."""
    cohorts_a_period: int = 0
    """0 until the second has come."""

    def end_of(self, periods: int, timetable: Timetable) -> int:
        return self.start + periods * timetable.period

    def end_periods(self, count: int, pulls: int, version: int) -> None:
        self.ended, self.pulls, self.version = self.ended + count, pulls, version

    def close_periods(self, count: int) -> None:
        self.closed += count

    def note_pause(self, now: int) -> None:
        self.paused = now if self.paused is None else self.paused

    def count_left_out(self, exposures: int) -> None:
        self.left_out += exposures

    def set_cohorts_a_period(self, count: int) -> None:
        self.cohorts_a_period = count

    def count_cohort(self) -> bool:
        """Whether it is the last of its period."""
        self.cohorts = (self.cohorts or 0) + 1
        return self.cohorts == (self.ended + 1) * self.cohorts_a_period


class Stretch(Struct, omit_defaults=True):
    """The minimum duration, from the first pull, where there is no period."""

    end: int
    epochs: int | None = None
    """Once it has ended: how many epochs hold its pulls."""
    cut_short: bool = False
    """The pulls ended before it did."""

    def close(self, epochs: int, *, cut_short: bool) -> None:
        self.epochs, self.cut_short = epochs, cut_short


class Clock(Struct, omit_defaults=True):
    calendar: Calendar | None = None
    stretch: Stretch | None = None
    due: int | None = None
    """When the experiment next has something to do without being called."""

    def start(self, timetable: Timetable, first: int, *, paused: bool, cohorts: bool = False) -> None:
        """The first pull is about to be added, and was served at this time."""
        if timetable.period:
            start = first - first % 1_000  # A date holds microseconds.
            self.calendar = Calendar(start, paused=start if paused else None, cohorts=0 if cohorts else None)
        elif timetable.stretch:
            self.stretch = Stretch(first + timetable.stretch)

    def may_answer(self, timetable: Timetable, folded: int, now: int) -> bool:
        """Whether the minimum duration, if there is one, is behind the folded epochs."""
        if self.calendar:
            return self.calendar.closed * timetable.period >= timetable.stretch
        if self.stretch:
            return self.stretch.epochs is not None and folded >= self.stretch.epochs
        return now >= timetable.earliest_answer

    def set_due(self, due: int | None) -> None:
        self.due = due
