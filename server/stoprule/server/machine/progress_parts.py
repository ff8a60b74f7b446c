"""The records within an experiment's progress. To add a field, put it last and give it a default."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct

from stoprule.policies.core.epochs import Epoch
from stoprule.policies.monitoring.maturity import BANDS

_MARKS, _MARKS_APART = 4, 86_400 * 10**9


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
    """The periods that it closes. Such an epoch has no pulls."""


class Filling(Struct, array_like=True):
    """An open epoch that pulls still join."""

    number: int
    closes: int | None = None
    """When it ends even if it is not full."""
    stragglers: tuple[int, int] | None = None
    """If it only takes exposures of a period that has ended: that period's number, and their version."""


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


class Steering(Struct, omit_defaults=True):
    """What the user has changed since creation. The settings themselves never change."""

    weights: dict[str, float] | None = None
    floors: dict[str, float] | None = None
    caps: dict[str, float] | None = None
    retired: list[int] = []
    paused: bool = False
    hold_expiry: bool = False
    withdrawn: list[int] = []
    """Those of the retired arms that their units leave at once."""
    added: list[str] = []
    traffic: float | None = None
    widest_traffic: float = 0
    """The most that it was before any update."""
    narrowed: int = 0
    """When the traffic was last lowered."""
    overridden: int = 0
    """How many units are. Their ids are in the ledger, and in nothing that a reader is sent."""
    overrides_set: int = 0
    """Rises whenever they change."""

    def set_hold(self, hold: bool) -> None:
        self.hold_expiry = hold

    def set_traffic(self, before: float, traffic: float, now: int) -> None:
        self.traffic, self.widest_traffic = traffic, max(self.widest_traffic, before)
        self.narrowed = now if traffic < before else self.narrowed

    def note_overrides(self, count: int) -> None:
        self.overridden = count
        self.overrides_set += 1

    def withdraw(self, arm: int) -> None:
        self.withdrawn = [*self.withdrawn, arm]

    def add_arm(self, arm: str) -> None:
        self.added = [*self.added, arm]


class Unmeasured(Struct, array_like=True):
    """With no window: a folded epoch that waits for values of metrics that decide nothing."""

    epoch: OpenEpoch
    lacking: int
    pulls: int
    """Those that had been issued when it folded."""


class Rollout(Struct):
    arm: int
    holdout: float
    started: int
    last_id: int
    """The pulls up to this one came before it, and are abandoned."""
    first_version: int
    """So are the weights that were leased before these."""
    observations: dict[str, int]
    """Those of each further metric that came before it."""


class Pace(Struct, array_like=True):
    """How fast pulls have come of late."""

    first: int
    latest: int
    marks: list[tuple[int, int]]
    """A few moments, up to a day apart, each with the pulls issued by then."""

    def mark(self, now: int, pulls: int) -> None:
        self.latest, (marked, _) = max(now, self.latest), self.marks[-1]
        if now == marked:
            self.marks[-1] = now, pulls
        elif now - marked >= min((now - self.first) // _MARKS, _MARKS_APART):
            self.marks = [*self.marks[1 - _MARKS :], (now, pulls)]


class Early(Struct, array_like=True):
    """By arm: the main rewards that have come for pulls whose epochs are open, each less the baseline."""

    pulls: list[int]
    sums: list[float]
    squares: list[float]
    folded: list[int]
    """The pulls that have left these sums."""
    events: list[list[int]]
    """The changes in the rewards of both, by band of age."""
    suspicion: list[float]
    """The wealth of the bet that the arm is broken."""
    bets: int = 0

    @classmethod
    def start(cls, arms: int) -> Self:
        zeros = [0] * arms
        return cls([*zeros], [*zeros], [*zeros], [*zeros], [[0] * BANDS for _ in zeros], [*zeros])

    def count_events(self, events: Iterable[tuple[int, int, float, float]]) -> None:
        """Each is an arm, a band of age, and a pull's reward before and after."""
        for arm, band, old, new in events:
            self.events[arm][band] += new != old
            self.sums[arm] += new - old
            self.squares[arm] += new * new - old * old

    def note_suspicion(self, wealths: list[float], events: int) -> None:
        self.suspicion, self.bets = wealths, self.bets + events

    def fold(self, epoch: Epoch, baseline: float, *, others: bool) -> None:
        """Take out the pulls of the oldest open epoch. With no `others` open, rounding must leave nothing behind."""
        tally, pulls = epoch.tally, epoch.tally.count + epoch.missing
        excess = tally.mean - baseline
        self.folded = (self.folded + pulls).tolist()
        self.pulls = (others * (self.pulls - pulls)).tolist()
        self.sums = (others * (self.sums - tally.count * excess)).tolist()
        self.squares = (others * (self.squares - tally.squares - tally.count * excess**2)).tolist()
