"""What is stored of the periods and of the minimum duration, and its transitions."""

from enum import StrEnum

from msgspec import Struct, field

from stoprule.policies.core.epochs import Periods
from stoprule.server.machine.epochs.hours import Hours
from stoprule.server.machine.identity import DAY, NEVER, Timetable

RAMP = 3
"""The periods start again when a day's traffic, or the least share of the cohorts, has grown by this factor."""
FEWEST_IN_A_SURGE = 100
"""Fewer pulls in a day may be chance."""


class Flaw(StrEnum):
    """Why a period does not count."""

    PAUSE = "pause"
    GAP = "gap"
    UNFINISHED = "unfinished"
    """A cohort was sent before its stretch had ended."""
    STRAY = "stray"
    """A cohort was dated before the period, or in the future."""
    SILENCE = "silence"
    """The traffic stopped for too long, with no pause."""


class CohortTimes(Struct, omit_defaults=True):
    """The dated cohorts so far."""

    latest: int
    """When the latest began."""
    sent: int
    """When that one was sent."""
    length: int = 0
    """The least time from one to the next, or 0 until a second time has come."""
    at_latest: int = 1
    at_previous: int = 1
    """How many cohorts began at the latest time and at the one before, such as one for each region."""
    hours: list[int] = []
    """The hours of the running week in which one began."""
    usual_gap: list[int] = []
    """The hours that the week before lacked."""
    least_share: float = 1
    """The least that an arm has had since the periods last started."""

    def note(self, time: int, length: int, now: int) -> None:
        if time > self.latest:
            self.latest, self.sent, self.at_latest, self.at_previous = time, now, 1, self.at_latest
        elif time == self.latest:
            self.at_latest += 1
        self.length = length

    def note_hour(self, hour: int) -> None:
        self.hours = sorted({*self.hours, hour})

    def note_share(self, share: float, *, afresh: bool) -> None:
        self.least_share = share if afresh else min(share, self.least_share)

    def begin_week(self, usual_gap: list[int]) -> None:
        self.hours, self.usual_gap = [], usual_gap


class Volume(Struct, array_like=True):
    """The pulls by the day. Days are counted from the start of the periods."""

    day: int = 0
    today: int = 0
    earlier: int = 0
    busiest: int = 0
    """The most that an earlier day had. No restart lowers it, so a peak that comes every week is a surge only once."""

    def add(self, pulls: int, day: int) -> None:
        if day > self.day:
            self.earlier, self.busiest = self.earlier + self.today, max(self.busiest, self.today)
            self.day, self.today = day, 0
        self.today += pulls

    @property
    def surges(self) -> bool:
        """Whether this day would outweigh all before it, as when the launch comes days after a first trial."""
        usual = max(RAMP * self.busiest, self.earlier, FEWEST_IN_A_SURGE)
        return bool(self.day and self.earlier and self.today > usual)

    def restart(self) -> None:
        self.day = 0


class Calendar(Struct, omit_defaults=True):
    """Where the periods stand. They are numbered from 0, and from 0 again after a restart."""

    start: int
    ended: int = 0
    """The periods whose closings are queued or folded."""
    closed: int = 0
    """Those whose closings are folded, since the latest restart that has folded."""
    skipped: int = 0
    """How many of those do not count."""
    pulls: int = 0
    """The pulls that came before the running period."""
    volume: Volume = field(default_factory=Volume)
    version: int = 1
    """The leased weights that the running period began with."""
    paused: int | None = None
    """When the first pause began."""
    left_out: int = 0
    """The exposures that came after their period had stopped waiting."""
    cohorts: int | None = None
    """How many have come, if the periods are made of cohorts. Their times then end a period, and not the clock."""
    cohorts_a_period: int = 0
    """0 until the second has come, and under the default period."""
    earlier: list[int] = []
    """The starts from before the restarts that have yet to fold."""
    restarts: int = 0
    idle: int = 0
    """How long the running period has been paused, up to `idle_since`."""
    idle_since: int | None = None
    flaw: Flaw | None = None
    """That of the running period."""
    last_flaw: Flaw | None = None
    """That of the period before."""
    reads_until: int = 0
    """The average so far is read after each epoch that folds by this time."""
    reading: bool = False
    """Whether the latest epoch to fold was read."""
    last_read: bool = False
    """Whether the reading at the end of the pulls has been queued."""
    hours: Hours = field(default_factory=Hours)

    @property
    def folding_start(self) -> int:
        """That of the periods which the next epoch to fold belongs to."""
        return self.earlier[0] if self.earlier else self.start

    @property
    def counted(self) -> int:
        """The periods since `start` whose closings are folded."""
        return 0 if self.earlier else self.closed

    def end_of(self, periods: int, timetable: Timetable) -> int:
        return self.start + periods * timetable.period

    def end_periods(self, count: int, pulls: int, version: int) -> None:
        self.ended, self.pulls, self.version = self.ended + count, pulls, version
        self.last_flaw, self.flaw, self.idle = self.flaw, None, 0

    def restart(self, start: int, pulls: int, version: int, *, cohorts: bool) -> None:
        self.earlier, self.restarts = [*self.earlier, self.start], self.restarts + 1
        self.start, self.ended, self.pulls, self.version = start - start % 1_000, 0, pulls, version
        self.flaw, self.last_flaw, self.idle, self.idle_since = None, None, 0, self.idle_since and self.start
        self.cohorts, self.paused = 0 if cohorts else None, self.idle_since
        self.volume.restart()
        self.hours = Hours()

    def count_pulls(self, pulls: int, time: int) -> bool:
        """Whether they are part of a surge."""
        self.volume.add(pulls, (time - self.start) // DAY)
        return self.volume.surges

    def note_folded(self, closes: Periods | None, *, restarts: bool) -> None:
        if restarts:
            self.closed, self.skipped, self.earlier = 0, 0, self.earlier[1:]
        elif closes:
            self.closed, self.skipped = self.closed + closes.count, self.skipped + closes.skipped
        self.reading = bool(closes and not closes.count)

    def periods_needed(self, timetable: Timetable) -> int:
        """How many from `start` on must close for the minimum duration. One that does not count is no part of it."""
        return -(-timetable.stretch // timetable.period) + (0 if self.earlier else self.skipped)

    def note_pause(self, now: int) -> None:
        self.paused, self.idle_since = now if self.paused is None else self.paused, self.idle_since or now

    def count_idle(self, until: int, longest: int, *, resumed: bool = False) -> None:
        """Add a pause up to this time to the running period, which may be paused for so long in all."""
        if self.idle_since is not None:
            self.idle += max(0, until - self.idle_since)
            self.idle_since = None if resumed else max(until, self.idle_since)
        if self.idle > longest:
            self.spoil(Flaw.PAUSE)

    def spoil(self, flaw: Flaw) -> None:
        self.flaw = self.flaw or flaw

    def note_last_read(self) -> None:
        self.last_read = True

    def count_left_out(self, exposures: int) -> None:
        self.left_out += exposures

    def set_cohorts_a_period(self, count: int) -> None:
        self.cohorts_a_period = count

    def count_cohort(self) -> bool:
        """Whether it is the last of a period that the user set."""
        self.cohorts = (self.cohorts or 0) + 1
        return self.cohorts == (self.ended + 1) * self.cohorts_a_period


class Stretch(Struct, omit_defaults=True):
    """The minimum duration, from the first pull, for an answer that does not wait for the end of a period."""

    end: int
    epochs: int | None = None
    """Once it has ended: how many epochs hold its pulls."""
    cut_short: bool = False
    """The pulls ended before it did."""
    by_cohorts: bool = False
    """Whether the cohorts' dates end it, and not the clock."""

    def close(self, epochs: int, *, cut_short: bool) -> None:
        self.epochs, self.cut_short = epochs, cut_short


class Dates(Struct, array_like=True):
    """Those of the traffic that the evidence rests on."""

    first: int = NEVER
    last: int = 0

    def cover(self, first: int, last: int) -> None:
        self.first, self.last = min(self.first, first), max(self.last, last)


class CohortParts(Struct, omit_defaults=True):
    """The cohorts of single segments that share the latest time."""

    time: int
    before: list[int]
    """The codes of those of the time before."""
    codes: list[int] = []
    attributes: list[str] = []
    """Those that any such cohort has named."""
    is_complete: bool = False
    closes: bool = False
    """Whether a period has closed with them."""

    def add(self, code: int, attributes: list[str]) -> None:
        self.codes, self.attributes = sorted({*self.codes, code}), sorted({*self.attributes, *attributes})

    def complete(self, *, closes: bool) -> None:
        self.is_complete, self.closes = True, closes


class Clock(Struct, omit_defaults=True):
    calendar: Calendar | None = None
    stretch: Stretch | None = None
    due: int | None = None
    """When the experiment next has something to do without being called."""
    cohorts: CohortTimes | None = None
    dates: Dates | None = None
    """None if the experiment's steady claims name no dates."""
    parts: CohortParts | None = None

    def name_dates(self) -> None:
        self.dates = Dates()

    def start(self, timetable: Timetable, first: int, *, paused: bool, cohorts: bool) -> None:
        """The first pull is about to be added, and was served at this time. With `cohorts` their dates keep time."""
        start = first - first % 1_000  # A date holds microseconds.
        if timetable.period:
            since, reads = (
                start if paused and not cohorts else None,
                not cohorts and timetable.stretch < timetable.reads,
            )
            self.calendar = Calendar(start, paused=since, idle_since=since, cohorts=0 if cohorts else None)
            self.calendar.reads_until = start + timetable.reads if reads else 0
        if timetable.stretch and (timetable.reads or not timetable.period):
            self.stretch = Stretch(first + timetable.stretch, by_cohorts=cohorts)

    def begin_parts(self, time: int) -> CohortParts:
        last = self.parts
        self.parts = CohortParts(time, last.codes, attributes=last.attributes) if last else CohortParts(time, [])
        return self.parts

    def begin_cohorts(self, time: int, now: int) -> CohortTimes:
        self.cohorts = CohortTimes(time, now)
        return self.cohorts

    @property
    def awaits_periods(self) -> bool:
        """Whether an answer can stand only at the end of a period, so that waiting with no pulls cannot bring it."""
        return self.calendar is not None and not self.calendar.reading

    def may_answer(self, timetable: Timetable, folded: int, now: int) -> bool:
        """Whether the minimum duration, if there is one, is behind the folded epochs."""
        if self.calendar and self.awaits_periods:
            return (self.calendar.closed - self.calendar.skipped) * timetable.period >= timetable.stretch
        if self.stretch:
            return self.stretch.epochs is not None and folded >= self.stretch.epochs
        return now >= timetable.earliest_answer

    def set_due(self, due: int | None) -> None:
        self.due = due
