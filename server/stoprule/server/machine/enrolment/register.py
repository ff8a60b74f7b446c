"""Whether there is room for pulls, recording those that are served, and leaving out those that were not."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from stoprule.policies.core.arrays import Bools, Ints
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.planning import MOST_PENDING, Planner
from stoprule.server.machine.events import Issued
from stoprule.server.machine.fates import CODES, first_that_applies, named, repeats
from stoprule.server.machine.inputs import checked_ids
from stoprule.server.machine.pull_records import PullRecords, PullState, counts_of, layout_of, locate, new_pulls
from stoprule.wire.types.replies import Fate, Wait, WaitReason

RETRY_AFTER = timedelta(milliseconds=200)


@dataclass(frozen=True)
class Register:
    context: Context
    planner: Planner

    def room(self, wanted: int, now: int) -> int:
        """How many of the wanted pulls may be issued."""
        context, progress = self.context, self.context.progress
        if not context.is_enrolling(now) or progress.steering.paused or progress.standing.blocked:
            return 0
        pulls, backlog = progress.pulls, context.settings.max_backlog
        wanted = min(wanted, context.budget_left or wanted, MOST_PENDING - pulls.pending)
        if context.timetable.window or context.timetable.period:  # A period needs every hour's users.
            return wanted
        if pulls.issued + wanted - pulls.oldest_number > backlog:
            self._oldest_pending()  # It is looked up only when it may matter.
        return max(0, min(wanted, backlog + pulls.oldest_number - pulls.issued))

    def reason_to_wait(self, now: int) -> Wait | None:
        """Why a running experiment issues no pull now, if it does not."""
        context, progress, window = self.context, self.context.progress, self.context.timetable.window
        if context.is_closed or self.room(1, now):
            return None
        if context.budget_left == 0:
            reason, message = WaitReason.BUDGET, f"All {progress.pulls.issued:,} pulls of the budget are issued."
        elif now >= context.timetable.deadline:
            reason, message = WaitReason.DEADLINE, "The deadline has passed."
        elif progress.standing.blocked:
            reason, message = WaitReason.RETIRED, "Only retired arms stand in the way of an answer."
        elif progress.steering.paused:
            return Wait(WaitReason.PAUSED, "The experiment is paused.", RETRY_AFTER)
        else:
            limit = (
                MOST_PENDING if window or context.timetable.period else min(MOST_PENDING, context.settings.max_backlog)
            )
            reason, message = WaitReason.BACKLOG, f"The backlog is at its limit of {limit:,}."
        if window and (pending := progress.pulls.pending):
            return Wait(reason, f"{message} Pulls still within their window: {pending:,}.", RETRY_AFTER)
        if oldest := self._oldest_pending():
            message += f" The experiment waits for pull {oldest}: report it, release it or expire it."
        return Wait(reason, message, RETRY_AFTER, oldest)

    def enrol(self, key: int, arms: Ints, now: int, **columns: object) -> range:
        """Add pulls to the epoch that fills under the key, and give their ids. Every pull starts here."""
        context, progress, count, by_arm = self.context, self.context.progress, len(arms), counts_of(arms)
        number, places = progress.pulls.issued + 1, np.arange(count) if count > 1 else 0
        ids = progress.pulls.issue(context.identity, by_arm, count, now)
        progress.activity.note_pulls(now, progress.pulls.issued)
        epoch = progress.epochs.fill(key, ids)
        columns |= {"id": ids.start + places, "number": number + places, "epoch": epoch.number, "issued": now}
        shares = self.planner.plan_of(epoch.number).shares[arms]
        context.ledger.pulls.add(new_pulls(count, *layout_of(context.settings), arm=arms, share=shares, **columns))
        if context.baseline is not None:
            progress.rewards.count_early_pulls(len(context.settings.arms), by_arm)
        context.announce(Issued(count))
        return ids

    def release(self, ids: Sequence[int]) -> list[Fate]:
        """Leave out pulls that were never served."""
        context, progress = self.context, self.context.progress
        with context.ledger.pulls.editing(wanted := checked_ids(ids)) as pulls:
            fates, chosen = self.resolvable(pulls, wanted, PullState.RELEASED)
            pulls["state"][chosen] = PullState.RELEASED
        progress.settle(pulls.compress(chosen))
        if context.baseline is not None:
            progress.rewards.count_early_pulls(len(context.settings.arms), counts_of(pulls["arm"][chosen]), -1)
        progress.rewards.count_unreported(released=int(chosen.sum()))
        return fates

    def release_arm(self, arm: int) -> None:
        """Stop waiting for a withdrawn arm's pulls. They are in no sums, so they do not count as released."""
        stored = self.context.ledger.pulls
        for epoch in self.context.progress.epochs.open:
            if epoch.pending:
                pulls = stored.of_epoch(epoch)
                ids = pulls["id"][(pulls["arm"] == arm) & (pulls["state"] == PullState.PENDING)]
                with stored.editing(ids) as theirs:
                    theirs["state"] = PullState.RELEASED
                self.context.progress.settle(theirs)

    def resolvable(self, pulls: PullRecords, ids: Ints, wanted: int) -> tuple[list[Fate], Bools]:
        """The fate of each request to put a pull in the wanted state, and which of the pulls to put in it."""
        free = pulls["state"] == PullState.PENDING
        if wanted == PullState.RELEASED:
            for column in self.context.identity.columns.values():
                free &= np.isnan(pulls[column])
        chosen = free & (not self.context.is_closed) & (pulls["id"] > self.context.last_abandoned)
        places = locate(pulls["id"], ids)
        found = places >= 0
        places, fates = places[found], np.full(len(ids), CODES[Fate.UNKNOWN])
        fates[found] = first_that_applies(
            len(places),
            Fate.LATE,
            ((pulls["state"][places] == wanted) | repeats(places, chosen[places])[0], Fate.DUPLICATE),
            (~free[places], Fate.CONFLICT),
            (chosen[places], Fate.ACCEPTED),
        )
        return named(fates), chosen

    def _oldest_pending(self) -> int | None:
        pulls = self.context.progress.pulls
        if pulls.pending and len(found := self.context.ledger.pulls.first_pending(pulls.oldest_id)):
            pulls.note_oldest(int(found["id"][0]), int(found["number"][0]))
            return pulls.oldest_id
        pulls.note_oldest(pulls.last_id + 1, pulls.issued + 1)
        return None
