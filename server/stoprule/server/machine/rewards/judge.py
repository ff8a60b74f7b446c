"""Judging a column of rewards as if they came one by one, and storing all that they changed."""

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.faults import Kind
from stoprule.policies.design.metrics import Combine
from stoprule.server.machine.context import Context
from stoprule.server.machine.events import Reported
from stoprule.server.machine.fates import CODES, counted, first_that_applies, repeats
from stoprule.server.machine.inputs import are_times
from stoprule.server.machine.pull_records import PullRecords, PullState, counts_of, locate
from stoprule.server.machine.rewards.early import EarlyRewards
from stoprule.server.machine.rewards.faulty import FaultyRewards
from stoprule.wire.types.replies import Fate

_SKEW_BY_ID, _SKEW_BY_UNIT = 300 * 10**9, 10 * 10**9
"""A reward may seem to have happened this long before its pull, as two clocks stamp them. A unit's really may have."""
_COMBINED: dict[str, np.ufunc] = {Combine.SUM: np.add, Combine.MAX: np.maximum}


class RewardJudge:
    """Of the main reward, or of one further `metric`."""

    def __init__(self, context: Context, early: EarlyRewards, now: int, metric: str | None, *, by_unit: bool) -> None:
        self._context, self._settings, self._early, self._by_unit = context, context.settings, early, by_unit
        self._metric, self._rules, self._column = (
            metric,
            self._settings.rules[metric],
            context.identity.columns[metric],
        )
        self._window, self._now, self._overdue = context.timetable.window, now, context.overdue(now)
        self._observed = self._missed = self._refused = self._clipped = 0
        self._faulty = FaultyRewards(context, metric, now)

    def take(self, pulls: PullRecords, ids: Ints, rewards: Floats, times: Ints) -> Ints:
        """The code of each reward's fate. `pulls` are those of the ids that exist. Times are in microseconds, or 0."""
        valid = self._rules.event_model.admits_each(rewards) & are_times(times)
        self._clipped -= self._outside(pulls)
        if valid.all() and self._are_plain(pulls, ids, times):
            fates = self._take_all_plainly(pulls, rewards)
        else:
            counts = self._context.progress.pulls
            absent = Fate.LATE if counts.pruned or (counts.trimmed and not self._by_unit) else Fate.UNKNOWN
            fates = np.where(valid, CODES[absent], CODES[Fate.INVALID])
            places = locate(pulls["id"], ids)
            chosen = valid & (found := places >= 0)
            if (refused := found & ~valid).any():
                self.refuse(pulls.take(places[refused]), rewards[refused], times[refused])
            fates[chosen] = self._judge(pulls, places[chosen], rewards[chosen], times[chosen] * 1_000)
        self._clipped += self._outside(pulls)
        if self._window and self._faulty.matter and not times[self._are_taken(fates)].all():
            self._context.progress.faults.note_untimed()
        self._faulty.note_first_in_segments(pulls)
        return fates

    def refuse(self, pulls: PullRecords, rewards: Floats, times: Ints) -> None:
        """Each of these rewards is for the pull at the same place, and is invalid. So may its time be."""
        self._refused += len(pulls)
        early, outside, overdue = self._untimely(pulls, times * are_times(times) * 1_000)
        wanted = ~(outside | (overdue & (times == 0)) | (early & self._by_unit))
        self._faulty.note_uncounted(Kind.REFUSED, pulls.compress(wanted), rewards[wanted])

    def finish(self, fates: Ints) -> None:
        context, rewards, counts = self._context, self._context.progress.rewards, counted(fates)
        observed = 0 if context.is_closed else self._observed
        if observed and not rewards.values_of(self._metric):
            self._faulty.note_first_value()
        if self._metric is not None:
            rewards.count_values(self._metric, observed)
        main = observed if self._metric == self._settings.witness(None) else 0
        rewards.count(observed=main, late=counts[Fate.LATE], missed=self._missed, duplicates=counts[Fate.DUPLICATE])
        if not context.is_closed:
            rewards.count_outliers(refused=self._refused, clipped=self._clipped)
        if counts[Fate.ACCEPTED]:
            context.progress.activity.note_reward(self._now)
        context.announce(Reported(counts))

    def _are_taken(self, fates: Ints) -> Bools:
        """Whether each is not refused. Under a lease, that of an unknown unit may yet be held."""
        may_be_held = self._by_unit and bool(self._settings.lease)
        taken: Bools = (fates <= CODES[Fate.LATE]) | ((fates == CODES[Fate.UNKNOWN]) & may_be_held)
        return taken

    def _are_plain(self, pulls: PullRecords, ids: Ints, times: Ints) -> bool:
        """Whether this is the commonest batch: for each pull in order, the one value that it waits for."""
        if not 0 < len(ids) == len(pulls) or self._rules.combine != Combine.FIRST or self._context.is_closed:
            return False
        waiting = (pulls["id"] == ids) & np.isnan(pulls[self._column]) & (pulls["issued"] > self._overdue)
        return bool((waiting & self._awaited(pulls)).all()) and not times.any()

    def _take_all_plainly(self, pulls: PullRecords, rewards: Floats) -> Ints:
        pulls[self._column] = rewards
        self._observed += len(pulls)
        self._resolve(pulls, np.arange(len(pulls)))
        if self._metric is None and self._context.baseline is not None:
            self._early.note(pulls, np.full(len(pulls), np.nan), self._now)
        return np.full(len(pulls), CODES[Fate.ACCEPTED])

    def _judge(self, pulls: PullRecords, places: Ints, rewards: Floats, happened: Ints) -> Ints:
        """The reward at each place is for the pull that `places` gives there. A pull may have several."""
        theirs, closed = pulls.take(places), self._context.is_closed
        awaited = self._awaited(theirs)
        early, outside, overdue = self._untimely(theirs, happened)
        timely = ~(early | outside)
        counts = timely & awaited & ~overdue
        if self._rules.combine == Combine.FIRST:
            # A resolved pull keeps its first late main reward, so that a repeat is known for one.
            kept = counts | (timely & ~awaited) if self._metric is None else counts.copy()
            known = self._keep_first(pulls, places, rewards, kept)
            repeated = ~np.isnan(known)
            counts &= ~repeated
            self._observed += int(np.count_nonzero(counts))
            self._resolve(pulls, places[counts])
            # A unit may convert twice, but a pull's id names one reward.
            conflicts = repeated & (known != rewards) & (not self._by_unit)
            if not self._rules.is_chosen and repeated.any():
                adds = self._by_unit and not self._rules.reward.is_binary  # Otherwise the same value is the same event.
                dropped = repeated & timely & ~overdue & ((known != rewards) | adds)
                self._faulty.note_uncounted(Kind.DROPPED, pulls.take(places[dropped]), rewards[dropped])
        else:
            repeated = conflicts = np.zeros(len(places), dtype=bool)
            self._faulty.note_summed(pulls, places[counts], rewards[counts], happened[counts])
            self._observed += 0 if closed else self._combine(pulls, places[counts], rewards[counts])
        if self._metric is None and self._context.baseline is not None and counts.any():
            changed, firsts = (places, [0]) if len(places) == 1 else np.unique(places[counts], return_index=True)
            self._early.note(pulls.take(changed), theirs["reward"][counts][firsts], self._now)
        if not self._by_unit and early.any():  # What a unit did before it was served is rightly left out.
            self.refuse(theirs.compress(early), rewards[early], happened[early] // 1_000)
        if (missed := timely & ~(counts | repeated)).any():
            self._note_late(theirs.compress(missed), rewards[missed], happened[missed])
        return first_that_applies(
            len(places),
            Fate.LATE,
            (early, Fate.INVALID),
            (conflicts, Fate.CONFLICT),
            (repeated, Fate.DUPLICATE),
            (counts, Fate.LATE if closed else Fate.ACCEPTED),
        )

    def _awaited(self, pulls: PullRecords) -> Bools:
        """With no window, a metric that decides nothing is taken until its epoch has been measured."""
        epochs, last = self._context.progress.epochs, self._context.last_abandoned
        if self._window or self._metric in self._settings.deciding:
            awaited: Bools = pulls["state"] == PullState.PENDING
        else:
            first = epochs.unmeasured[0].epoch.number if epochs.unmeasured else epochs.folded
            awaited = (pulls["state"] != PullState.RELEASED) & (pulls["epoch"] >= first)
        return awaited & (pulls["id"] > last) if last else awaited

    def _resolve(self, pulls: PullRecords, places: Ints) -> None:
        """Settle those of these pulls, which have just got a value, that now have all that they wait for."""
        context, by_metric = self._context, self._settings.rules
        needed = self._settings.reported(by_metric if self._window else self._settings.deciding)
        if self._metric not in needed:
            context.progress.epochs.count_awaited_values(counts_of(pulls["epoch"][places]))
            return
        for name in needed:
            if by_metric[name].combine != Combine.FIRST:
                return
            if name != self._metric:
                places = places[~np.isnan(pulls[context.identity.columns[name]][places])]
        pulls["state"][places] = PullState.REPORTED
        context.progress.settle(pulls.take(places))

    def _note_late(self, pulls: PullRecords, rewards: Floats, happened: Ints) -> None:
        """One with no event time happened when it arrived, so it is no fault unless its pull was expired by hand."""
        if self._metric in self._settings.deciding and not self._rules.counts_worst:
            served = rewards[pulls["state"] != PullState.RELEASED]
            self._missed += sum(reward != self._rules.missing for reward in served.tolist())
        within = (happened != 0) | (pulls["issued"] + self._window > self._now)
        self._faulty.note_uncounted(Kind.LATE, pulls.compress(within), rewards[within])

    def _outside(self, pulls: PullRecords) -> int:
        """How many of the pulls have a reward that counts as an end of the range."""
        model = self._rules.reward
        if self._rules.event_model is model:
            return 0
        values = pulls[self._column]
        counts = pulls["state"] <= PullState.REPORTED if self._metric is None else True
        return int(np.count_nonzero(((values < model.low) | (values > model.high)) & counts))

    def _untimely(self, pulls: PullRecords, happened: Ints) -> tuple[Bools, Bools, Bools]:
        """Which rewards happened before their pulls, which after their windows, and which came too late to tell."""
        # A reward that does not say when it happened has the benefit of the grace period, and of any hold.
        overdue = pulls["issued"] <= self._overdue
        if not happened.any():
            neither = np.zeros(len(pulls), dtype=bool)
            return neither, neither, overdue
        timed, shown, issued = happened != 0, pulls["shown"], pulls["issued"]
        served = shown if self._settings.lease else issued
        early = timed & (happened < served - (_SKEW_BY_UNIT if self._by_unit else _SKEW_BY_ID))
        outside = (happened - np.where(shown, shown, issued) > self._window) & bool(self._window)
        return early, outside, overdue & ~timed

    def _keep_first(self, pulls: PullRecords, places: Ints, rewards: Floats, kept: Bools) -> Floats:
        """Give each pull its first reward. Says what each reward's pull had when it came, or NaN."""
        known: Floats = pulls[self._column][places]
        kept &= np.isnan(known)
        if len(places) > 1:
            later, firsts = repeats(places, kept)
            known[later] = rewards[firsts[later]]
            kept &= ~later
        pulls[self._column][places[kept]] = rewards[kept]
        return known

    def _combine(self, pulls: PullRecords, places: Ints, rewards: Floats) -> int:
        """Add events to their pulls, and say how many had none before.

        The pulls stay pending: resolving one at its first event would leave out the later ones.
        """
        combined = pulls[self._column].copy()
        first = np.isnan(combined[places])
        first &= ~repeats(places, first)[0]
        combined[places[first]] = rewards[first]
        _COMBINED[self._rules.combine].at(combined, places[~first], rewards[~first])
        pulls[self._column] = combined
        return int(np.count_nonzero(first))
