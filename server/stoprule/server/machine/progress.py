"""An experiment's stored progress, and its transitions. Other modules read its fields, and change none.

A transition that touches only the counters or one part is a method in `counters` or `progress_parts`.

A pull is issued into a filling epoch, and is pending until it is settled: reported, expired or released. An epoch is
opened, fills, stops filling, and is folded once none of its pulls is pending and all earlier epochs are folded.

Between calls, these hold:

- The open epochs have consecutive numbers from `folded`, and every filling epoch is open and has room.
- `pending` is the sum of `pending_by_arm`, which holds no zero. Until the result it is also the open epochs' sum.
- No pull before `oldest_id` is pending, and ids only rise.
- After the result, no epoch is open and nothing is due, unless the experiment is still measuring.

To add a field, put it last and give it a default: old data then still opens.
"""

from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct, field, structs

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.readings import Outlook
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.server.machine.counters import Counters
from stoprule.server.machine.identity import BLOCK, NEVER, Identity
from stoprule.server.machine.progress_parts import (
    Calendar,
    Early,
    Filling,
    OpenEpoch,
    Pace,
    Rollout,
    Steering,
    Stretch,
    Unmeasured,
)

SERVER_DRAWN = 0
"""The version of an epoch whose arms the server draws. Leased weights are numbered from 1."""


class Progress(Counters, Struct, omit_defaults=True):
    """The small part that changes with nearly every call."""

    pulls: int = 0
    pending: int = 0
    pending_by_arm: dict[int, int] = {}
    last_id: int = 0
    last_issued: int = 0
    oldest_id: int = 0
    """No pull before this one is pending."""
    oldest_number: int = 1
    oldest_issued: int | None = None
    """With a window: no pending pull was issued before this."""
    folded: int = 0
    open: list[OpenEpoch] = []
    filling: dict[int, Filling] = {}
    """By the version of the weights. Those for stragglers have keys below 0."""
    version: int = SERVER_DRAWN
    """The latest weights that were leased."""
    version_room: int = 0
    """How many more units may enrol before new weights are planned."""
    leader: int = 0
    """The arm with the best mean in the folded epochs."""
    answered: bool = False
    """The stopping rule has fired. The result may wait for the minimum duration."""
    blocked: bool = False
    """The policy has nothing left to plan."""
    outlook: Outlook = Outlook()
    alarms: tuple[str, ...] = ()
    """The checks of the data that have failed."""
    due: int | None = None
    """When the experiment next has something to do without being called."""
    steering: Steering = field(default_factory=Steering)
    pruned: bool = False
    """Its pulls have been removed."""
    findings: tuple[WarningDetail, ...] | None = None
    """The warnings that need the policy's state, as of the latest fold. The first release stored none."""
    announced: tuple[str, ...] = ()
    """The codes of the critical warnings that have been announced."""
    calendar: Calendar | None = None
    stretch: Stretch | None = None
    small_ids: bool = False
    """Its ids are paced by its identity. Those of an experiment that format 1 began are too high for that."""
    lessons: int = 0
    """Rises whenever what has been learned is stored."""
    unmeasured: list[Unmeasured] = []
    measuring: bool = False
    """It has its result, and pulls are still issued and folded."""
    recorded: int | None = None
    """How many epochs the result rests on, if more may have folded since."""
    rollout: Rollout | None = None
    pace: Pace | None = None
    last_activity: int = 0
    """When the latest pull was issued or the latest reward counted."""
    early: Early | None = None

    @property
    def evidence_epochs(self) -> int:
        return self.folded if self.recorded is None else self.recorded

    def epoch(self, number: int) -> OpenEpoch:
        return self.open[number - self.folded]

    @property
    def can_fold(self) -> bool:
        if not self.open or self.open[0].pending:
            return False
        return all(filling.number != self.folded for filling in self.filling.values())

    # Epochs

    def note_plan(self, *, found: bool) -> None:
        self.blocked = not found

    def open_epoch(self, length: int) -> OpenEpoch:
        """Queue an epoch behind all others: they fold in this order."""
        self.open.append(OpenEpoch(self.folded + len(self.open), length))
        return self.open[-1]

    def start_filling(self, version: int, epoch: OpenEpoch, closes: int | None = None) -> None:
        self.filling[version] = Filling(epoch.number, closes)

    def fill_with_cohort(self, epoch: OpenEpoch, now: int) -> None:
        """Its units come with their rewards, so none is ever pending."""
        epoch.drawn = epoch.length
        self.pulls += epoch.length
        self.observations += epoch.length
        self._keep_pace(now)

    def stop_filling(self, *, whole: bool) -> None:
        """Let no more pulls join the open epochs. They are not whole if their rewards may have prompted this."""
        for version in [version for version, filling in self.filling.items() if not filling.stragglers]:
            self.epoch(self.filling.pop(version).number).whole = whole

    def close_lapsed(self, now: int, *, held: bool) -> None:
        """Stop filling the epochs whose time has run out. While expiry is held, periods go on waiting."""
        for version in [version for version, epoch in self.filling.items() if (epoch.closes or NEVER) <= now]:
            if not (held and self.filling[version].stragglers):
                del self.filling[version]

    def fold_oldest(self, outlook: Outlook, *, answered: bool) -> None:
        if self.calendar:
            self.calendar.closed += self.open[0].closes
        del self.open[0]
        self.folded += 1
        self.outlook, self.answered = outlook, answered

    def await_values(self, epoch: OpenEpoch, lacking: int) -> None:
        self.unmeasured.append(Unmeasured(epoch, lacking, self.pulls))

    def count_awaited_values(self, epochs: Ints) -> None:
        waiting = {entry.epoch.number: entry for entry in self.unmeasured}
        for number, count in _counts(epochs):
            if number in waiting:
                waiting[number].lacking -= count

    def stop_awaiting_values(self) -> OpenEpoch:
        return self.unmeasured.pop(0).epoch

    def note_lesson(self) -> None:
        self.lessons += 1

    def note_standing(self, leader: int, alarms: tuple[str, ...]) -> None:
        self.leader, self.alarms = leader, alarms

    def note_findings(self, findings: Iterable[WarningDetail]) -> None:
        self.findings = tuple(findings)

    def note_announced(self, code: str) -> None:
        self.announced += (code,)

    # Pulls

    def issue(self, identity: Identity, version: int, arms: Ints, now: int) -> range:
        """Add a pull of each arm to the version's filling epoch, which has room for them, and give their ids."""
        epoch, count = self.epoch(self.filling[version].number), len(arms)
        self.small_ids = self.small_ids or not self.last_id
        paced = identity.paced_id(now) if self.small_ids else self.last_id + now - self.last_issued
        first = (max(paced, self.last_id + 1) + BLOCK - 1) // BLOCK * BLOCK
        if not self.pending:
            self.oldest_id, self.oldest_number, self.oldest_issued = first, self.pulls + 1, now
        self.last_issued = now
        self.last_id = epoch.last_id = first + count - 1
        epoch.first_id = epoch.first_id or first
        self.pulls += count
        self.pending += count
        self._keep_pace(now)
        for arm, added in _counts(arms):
            self.pending_by_arm[arm] = self.pending_by_arm.get(arm, 0) + added
        epoch.pending += count
        epoch.drawn += count
        if epoch.drawn == epoch.length:
            del self.filling[version]
        return range(first, first + count)

    def _keep_pace(self, now: int) -> None:
        self.pace = self.pace or Pace(now, now, [(now, self.pulls)])
        self.pace.mark(now, self.pulls)
        self.note_activity(now)

    def note_activity(self, now: int) -> None:
        self.last_activity = max(now, self.last_activity)

    def settle(self, arms: Ints, epochs: Ints) -> None:
        """Count pulls, given by their arms and their epochs, as no longer pending."""
        self.pending -= len(arms)
        for arm, count in _counts(arms):
            if left := self.pending_by_arm.pop(arm) - count:
                self.pending_by_arm[arm] = left
        if self.open:  # The result has dropped them otherwise.
            for number, count in _counts(epochs):
                self.epoch(number).pending -= count

    def note_oldest(self, pull_id: int, number: int) -> None:
        """No pull before this one is pending, so the backlog counts from it."""
        self.oldest_id, self.oldest_number = pull_id, number

    def note_swept(self, pull_id: int, issued: int | None) -> None:
        """Expiry has dealt with every pull before this id. No later one was issued before `issued`."""
        self.oldest_id, self.oldest_issued = pull_id, issued

    def count_early_pulls(self, places: int, arms: Ints, sign: int = 1) -> None:
        """The sign is negative for pulls that were released."""
        self.early = self.early or Early.start(places)
        for arm, count in _counts(arms):
            self.early.pulls[arm] += sign * count

    # Leases

    def renew_lease(self, room: int) -> None:
        self.version_room = room

    def use_lease(self, units: int) -> None:
        self.version_room -= units

    def start_version(self, others_close: int) -> None:
        """New weights are leased. The older versions' epochs end when their leases do."""
        self.version += 1
        for filling in self.filling.values():
            filling.closes = filling.closes or others_close

    # Periods, and the minimum duration

    def start_calendar(self, start: int, *, cohorts: bool) -> None:
        paused = start if self.steering.paused else None
        self.calendar = Calendar(start, paused=paused, cohorts=0 if cohorts else None)

    def await_stragglers(self, epoch: OpenEpoch, period: int, version: int, until: int) -> None:
        self.filling[-1 - epoch.number] = Filling(epoch.number, until, (period, version))

    @property
    def awaited(self) -> dict[tuple[int, int], int]:
        """The keys of the epochs that wait for stragglers, by period and version."""
        return {filling.stragglers: key for key, filling in self.filling.items() if filling.stragglers}

    def close_with(self, epoch: OpenEpoch, periods: int) -> None:
        epoch.closes = periods
        if calendar := self.calendar:
            calendar.ended, calendar.pulls, calendar.version = calendar.ended + periods, self.pulls, self.version

    def start_stretch(self, end: int) -> None:
        self.stretch = Stretch(end)

    def end_stretch(self, *, cut_short: bool) -> None:
        self.stop_filling(whole=not cut_short)
        if self.stretch:
            self.stretch.epochs, self.stretch.cut_short = self.folded + len(self.open), cut_short

    # Steering

    def set_shares(self, changes: Mapping[str, Mapping[str, float] | None]) -> None:
        """Replace any of the weights, floors and caps."""
        self.steering = structs.replace(self.steering, **changes)

    def set_paused(self, paused: bool, now: int) -> None:
        self.steering.paused = paused
        if paused and self.calendar and self.calendar.paused is None:
            self.calendar.paused = now

    def retire(self, arm: int) -> None:
        self.steering.retired = [*self.steering.retired, arm]
        self.replan()

    def note_verdict(self, *, answered: bool) -> None:
        self.answered = answered

    def replan(self) -> None:
        """Make the next pull, or the next lease, follow a new plan."""
        self.stop_filling(whole=False)
        self.version_room = 0

    # The clock, and the end

    def set_due(self, due: int | None) -> None:
        self.due = due

    def keep_measuring(self) -> None:
        """The result has come, and the open epochs go on."""
        self.measuring, self.recorded = True, self.folded
        self.replan()

    def close(self) -> None:
        """Abandon the open epochs, and open no more."""
        self.open.clear()
        self.filling.clear()
        self.measuring, self.due, self.early = False, None, None

    def roll_out(self, arm: int, holdout: float, now: int) -> None:
        self.close()
        self.rollout = Rollout(arm, holdout, now, self.last_id, self.version + 1, dict(self.metric_observations))
        self.measuring, self.recorded = holdout > 0, self.evidence_epochs
        self.pending, self.pending_by_arm, self.oldest_id = 0, {}, self.last_id + 1
        self.calendar = self.stretch = None
        self.blocked = self.steering.paused = False
        self.version_room = 0

    def prune(self) -> None:
        self.pruned = True


def _counts(values: Ints) -> Iterable[tuple[int, int]]:
    """Each value, and how often it comes. Most calls are about one pull, for which NumPy is slow."""
    if len(values) <= 1:
        return [(value, 1) for value in values.tolist()]
    counts = np.bincount(values - (least := values.min()))
    return zip((counts.nonzero()[0] + least).tolist(), counts[counts > 0].tolist(), strict=True)
