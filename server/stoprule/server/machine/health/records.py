"""What is stored of the warnings and of the faults in the data, and its transitions."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from stoprule.policies.core.tracks import Track
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.design.weeks import MOST_ARMS
from stoprule.wire.types.settings import Settings

_MOST_GROUPS = 16
"""The open epochs' faults are kept in about this many groups, since every call writes them."""
_SPAN_GROWTH = 1.25
"""With steady means thousands of arms may be announced, so each span is this many times longer than the one before."""


class Amount(IntEnum):
    """What the number that goes with a fault is."""

    CHANGE = 0
    """What mending it would add to its pull's reward."""
    REWARD = 1
    """The reward of a pull that was left out."""
    UNKNOWN = 2


class Cell(NamedTuple):
    kind: str
    metric: str
    """The main reward has the empty name."""
    arm: int
    amount: int
    band: int
    """Of the time from the pull's expiry until the fault showed. Each is twice as long as the one before."""
    until: int = 0
    """The first end of a span, restart, or edge of the periods that count, to come after its pulls. Or else 0."""
    segment: int | None = None
    """A fault counts for all the pulls, and again at the place of each guarded segment that its pull is in."""


class FaultSums(Struct, array_like=True):
    """Each fault has the weight of its pull."""

    weight: float = 0.0
    total: float = 0.0
    squared: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The sums of the squared weight, times the fault's number to the powers 0, 1 and 2."""
    delay: int = 0
    """The longest that one took to show after its pull's expiry."""
    newest: int = 0
    """The latest epoch that has one."""

    def plus(self, other: "FaultSums") -> "FaultSums":
        (a, b, c), (d, e, f) = self.squared, other.squared
        latest = max(self.delay, other.delay), max(self.newest, other.newest)
        return FaultSums(self.weight + other.weight, self.total + other.total, (a + d, b + e, c + f), *latest)

    def about(self, centre: float) -> tuple[float, float]:
        """The weighted sum of the numbers' distances from the centre, and its variance."""
        plain, linear, square = self.squared
        return self.total - centre * self.weight, max(0.0, square - 2 * centre * linear + centre**2 * plain)


class Withheld(Struct, array_like=True):
    """Why the answer that the evidence points to is not given."""

    kinds: tuple[str, ...]
    arms: tuple[int, ...]
    """Those whose tests are in doubt."""
    folded: int
    statistic: float
    """The sum of its tests' statistics, which shows whether they have moved since."""


class FirstValue(Struct, array_like=True):
    """The numbers of epochs that had folded and opened when a metric's first value came."""

    folded: int
    opened: int


class Faults(Struct, omit_defaults=True):
    groups: dict[int, dict[Cell, FaultSums]] = {}
    """By the first epoch of a run of them. A group counts as soon as that is folded."""
    since: int = 0
    """The epoch with which the periods last started again."""
    spans: dict[int, int] = {}
    """The epochs that announced arms rest on, as the start of each span by its end."""
    only_counted: dict[str, int] = {}
    """By kind, those of which an earlier format kept only the number."""
    first_values: dict[str, FirstValue] = {}
    """By metric, for those that count a number in place of a missing value. The main reward has the empty name."""
    first_in_segments: dict[str, dict[int, FirstValue]] = {}
    """The same, and then by the place of a guarded segment."""
    untimed: bool = False
    """Whether a reward has come with no event time."""
    withheld: Withheld | None = None
    was_withheld: bool = False
    closed: int = 0
    """The epoch that closed the latest period."""
    skipped: dict[int, int] = {}
    """The epochs of the periods that do not count, as the start of each run by its end."""
    blanks: dict[tuple[str, int], dict[int, int]] = {}
    """By metric, guarded place or -1, and arm: the latest folded epoch with a report of the value `missing`."""
    unheard: dict[tuple[str, int], int] = {}
    """By the same keys: the latest folded epoch in which some arm had pulls, and no report of any value."""

    def add(
        self, faults: Iterable[tuple[Cell, FaultSums]], *, folded: int, unfolded: int, closings: Sequence[int]
    ) -> None:
        """`closings` are the open epochs that end or restart a period. No group reaches across one."""
        for first, group in list(self.groups.items()):
            # One fault of an open epoch would draw all the settled ones with it, perhaps into the next period.
            if 0 < first < folded and all(sums.newest < folded for sums in group.values()):
                for cell, sums in self.groups.pop(first).items():
                    self._put(self.groups.setdefault(0, {}), cell, sums)
        stride = 1 << (unfolded // _MOST_GROUPS).bit_length()
        for cell, sums in faults:
            edges = (edge for edge in (self.closed, self.since, *closings) if edge <= sums.newest)
            first = 0 if sums.newest < folded else max(sums.newest - sums.newest % stride, *edges, 0)
            group = self.groups.setdefault(first, {})
            self._put(group, cell, sums)

    def note_restart(self, epoch: int) -> None:
        self.since = epoch
        self._sort_again()

    def note_closing(self, epoch: int, *, skipped: bool) -> None:
        if skipped:
            start = max(self.closed, self.since)
            self.skipped[epoch] = self.skipped.pop(start, start)
        self.closed = epoch
        self._sort_again()

    def is_skipped(self, epoch: int) -> bool:
        return any(start <= epoch < end for end, start in self.skipped.items())

    def watched(self, settings: Settings) -> dict[tuple[str, int], Track]:
        """By their keys in `blanks`: the tracks of the metrics in `first_values`, whose reports may yet stop."""
        tracks = {(name, -1): Track(name or None) for name in sorted(self.first_values)}
        for track in settings.guardrails:
            if track.segment and (name := track.metric or "") in self.first_values:
                tracks[name, settings.segmentation.places[track.segment]] = track
        return tracks if len(settings.arms) <= MOST_ARMS else {}

    def note_blanks(self, key: tuple[str, int], arms: Iterable[int], epoch: int) -> None:
        self.blanks.setdefault(key, {}).update(dict.fromkeys(arms, epoch))

    def note_unheard(self, key: tuple[str, int], epoch: int) -> None:
        self.unheard[key] = epoch

    def note_announcement(self, folded: int, *, steady: bool) -> None:
        if not steady or folded > _SPAN_GROWTH * max(self.spans, default=0):
            self.spans[folded] = self.since
            self._sort_again()

    def span_of(self, announced: int, folded: int) -> range:
        """The epochs behind an arm that was announced after so many, and with steady means perhaps a few more."""
        end = min((end for end in self.spans if end >= announced), default=folded)
        return range(self.spans.get(end, self.since), end)

    def before(self, folded: int) -> dict[Cell, FaultSums]:
        """Those of the folded epochs."""
        cells: dict[Cell, FaultSums] = {}
        for group in (group for first, group in self.groups.items() if first < folded):
            for cell, sums in group.items():
                cells[cell] = cells[cell].plus(sums) if cell in cells else sums
        return cells

    def has(self, kind: str) -> bool:
        return kind in self.only_counted or any(cell.kind == kind for own in self.groups.values() for cell in own)

    def note_first_value(self, metric: str | None, *, folded: int, opened: int) -> None:
        self.first_values[metric or ""] = FirstValue(folded, opened)

    def note_first_in_segments(self, metric: str | None, places: Iterable[int], first: FirstValue) -> None:
        self.first_in_segments.setdefault(metric or "", {}).update(dict.fromkeys(places, first))

    def silent_places(self, settings: Settings, metric: str | None) -> set[int]:
        """Those of the guarded segments that have never had a value of the metric, and count a number in its place."""
        if metric not in settings.guarded_places or isinstance(settings.rules[metric].missing, str | None):
            return set()
        return settings.guarded_places[metric] - self.first_in_segments.get(metric or "", {}).keys()

    def note_untimed(self) -> None:
        self.untimed = True

    def withhold(self, why: Withheld | None) -> None:
        self.withheld, self.was_withheld = why, self.was_withheld or why is not None

    def _sort_again(self) -> None:
        for group in self.groups.values():
            cells = list(group.items())
            group.clear()
            for cell, sums in cells:
                self._put(group, cell, sums)

    def _put(self, group: dict[Cell, FaultSums], cell: Cell, sums: FaultSums) -> None:
        ends = self.since, self.closed, *self.spans, *self.spans.values(), *self.skipped, *self.skipped.values()
        cell = cell._replace(until=min((end for end in ends if end > sums.newest), default=0))
        group[cell] = group[cell].plus(sums) if cell in group else sums


class Warnings(Struct, omit_defaults=True):
    """A list of experiments must show them without loading any policy's state."""

    alarms: tuple[WarningDetail, ...] = ()
    """Those of the sample ratio, as of the latest fold."""
    findings: tuple[WarningDetail, ...] | None = None
    """What the policy and the folded epochs show. None if that has yet to be worked out."""
    announced: tuple[str, ...] = ()
    """The codes that have been announced."""
    of_holdouts: tuple[WarningDetail, ...] | None = None
    """What the holdouts show of the arm that is rolled out. None if that has yet to be worked out."""

    def note_alarms(self, alarms: tuple[WarningDetail, ...]) -> None:
        self.alarms = alarms

    def note_findings(self, findings: tuple[WarningDetail, ...]) -> None:
        self.findings = findings

    def note_holdouts(self, found: tuple[WarningDetail, ...]) -> None:
        self.of_holdouts = found

    def forget_holdouts(self) -> None:
        """Another rollout has begun, and its warnings are news even if the last one had them too."""
        codes = {warning.code for warning in self.of_holdouts or ()}
        self.announced, self.of_holdouts = tuple(code for code in self.announced if code not in codes), None

    def note_announced(self, code: str) -> None:
        self.announced += (code,)
