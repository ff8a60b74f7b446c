"""What a reward that does not count, or may count twice, would change in its pull. The changes are kept as sums."""

import math
import struct
import zlib
from dataclasses import dataclass

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.errors import LARGEST
from stoprule.policies.core.faults import Kind
from stoprule.policies.design.metrics import Combine, MetricRules
from stoprule.server.machine.context import Context
from stoprule.server.machine.health.records import Amount, FirstValue
from stoprule.server.machine.pull_records import PullRecords, PullState

_PRINT_BITS, _PRINTS = 17, 3
"""A pull remembers a fingerprint of this many bits for each of its latest rewards. They fill one float exactly."""
_SAME_MOMENT = 60 * 10**9
"""Event times that are closer may be those of one event, as an SDK stamps each send with the present time."""


@dataclass(frozen=True)
class FaultyRewards:
    """Of the main reward, or of one further `metric`."""

    context: Context
    metric: str | None
    now: int

    @property
    def rules(self) -> MetricRules:
        return self.context.settings.rules[self.metric]

    @property
    def matter(self) -> bool:
        return not self.context.result and self.metric in self.context.settings.deciding

    def note_uncounted(self, kind: Kind, pulls: PullRecords, rewards: Floats) -> None:
        """Each reward is for the pull at the same place, which goes without it."""
        if not len(pulls) or not self.matter:
            return
        rules, has = self.rules, self._values(pulls)
        absent, known = np.isnan(has), np.abs(rewards) <= LARGEST
        rewards = np.where(known, rewards, 0)
        if rules.reward.is_binary:
            rewards = rewards.clip(0, 1)
        # A pull that counts as the worst value, or still waits, leaves the claim true whatever its reward was.
        counts = ~absent | (not rules.counts_worst)
        if rules.combine == Combine.FIRST and rules.is_chosen:
            counts &= absent
        self._note(kind, Amount.UNKNOWN, pulls, rewards, counts & ~known)
        if isinstance(rules.missing, str | None):
            self._note(kind, Amount.REWARD, pulls, self._clipped(rewards), counts & known & absent)
            counts &= ~absent
            before = has
        else:
            before = np.where(absent, rules.missing, has)
        changes = self._clipped(np.where(absent, rewards, self._joined(has, rewards))) - self._clipped(before)
        self._note(kind, Amount.CHANGE, pulls, changes, counts & known & (changes != 0))

    def note_summed(self, pulls: PullRecords, places: Ints, rewards: Floats, happened: Ints) -> None:
        """These rewards are about to be added to their pulls, in this order. A default sum may repeat or clip some."""
        rules, low, high = self.rules, self.rules.reward.low, self.rules.reward.high
        if not self.matter or rules.combine != Combine.SUM or rules.is_chosen:
            return
        before = _sums_before(self._values(pulls), places, rewards)
        after = np.nan_to_num(before) + rewards
        gained = after.clip(low, high) - np.nan_to_num(before.clip(low, high))
        if not rules.clips:
            outside = np.nan_to_num(before - before.clip(low, high))
            lost = after - after.clip(low, high) - outside
            self._note(Kind.CLIPPED, Amount.CHANGE, pulls.take(places), lost, lost != 0)
        repeated = _repeats(pulls[self.context.identity.prints_column], places, rewards, happened)
        self._note(Kind.REPEATED, Amount.CHANGE, pulls.take(places), -gained, repeated & (gained != 0))

    def note_first_value(self) -> None:
        """If the metric was not reported until now, the pulls so far count as `missing` whatever they did."""
        if self.matter and not isinstance(self.rules.missing, str | None):
            epochs = self.context.progress.epochs
            self.context.progress.faults.note_first_value(self.metric, folded=epochs.folded, opened=epochs.opened)

    def note_first_in_segments(self, pulls: PullRecords) -> None:
        """The same for each guarded segment, as one platform may never report what the others do."""
        settings, progress = self.context.settings, self.context.progress
        if (silent := progress.faults.silent_places(settings, self.metric)) and self.matter:
            heard = settings.segmentation.places_of(pulls["segments"][~np.isnan(self._values(pulls))])
            first = FirstValue(progress.epochs.folded, progress.epochs.opened)
            progress.faults.note_first_in_segments(self.metric, silent & heard, first)

    def _values(self, pulls: PullRecords) -> Floats:
        """What each pull counts with so far, or NaN. An expired one may hold a late main reward."""
        values = pulls[self.context.identity.columns[self.metric]]
        return np.where((pulls["state"] == PullState.EXPIRED) & (self.metric is None), np.nan, values)

    def _joined(self, has: Floats, rewards: Floats) -> Floats:
        """Where nobody said how rewards combine, they may add up. Under `discard` they measure, and replace."""
        rules = self.rules
        if rules.combine == Combine.MAX or rules.reward.is_binary:
            return np.asarray(np.maximum(has, rewards))
        return rewards if rules.combine == Combine.FIRST and rules.missing == "discard" else has + rewards

    def _clipped(self, values: Floats) -> Floats:
        reward = self.rules.reward
        return values.clip(reward.low, reward.high) if self.rules.clips else values

    def _note(self, kind: Kind, amount: Amount, pulls: PullRecords, values: Floats, chosen: Bools) -> None:
        if chosen.any():
            self.context.note_faults(kind, self.metric, amount, pulls.compress(chosen), values[chosen], self.now)


def _sums_before(sums: Floats, places: Ints, rewards: Floats) -> Floats:
    """What each reward's pull had when it came, or NaN."""
    running, before = sums.tolist(), []
    for place, reward in zip(places.tolist(), rewards.tolist(), strict=True):
        before.append(had := running[place])
        running[place] = reward if math.isnan(had) else had + reward
    return np.array(before, dtype=float)


def _repeats(prints: Floats, places: Ints, rewards: Floats, happened: Ints) -> Bools:
    """Which rewards have the value and the moment of a recent one of their pull. `prints` are brought up to date."""
    kept, found, mask = np.nan_to_num(prints).astype(np.int64).tolist(), [], (1 << _PRINT_BITS) - 1
    for place, reward, moment in zip(
        places.tolist(), rewards.tolist(), (happened // _SAME_MOMENT).tolist(), strict=True
    ):
        own, earlier = _fingerprint(reward, moment), kept[place]
        recent = [earlier >> (_PRINT_BITS * age) & mask for age in range(_PRINTS)] if earlier else []
        found.append(own in recent or bool(recent and moment and _fingerprint(reward, moment - 1) in recent))
        kept[place] = (earlier << _PRINT_BITS | own) & ((1 << _PRINT_BITS * _PRINTS) - 1)
    prints[:] = kept
    return np.array(found, dtype=bool)


def _fingerprint(reward: float, moment: int) -> int:
    """It is never 0, which stands for no reward."""
    return zlib.crc32(struct.pack("<dq", reward, moment)) % ((1 << _PRINT_BITS) - 1) + 1
