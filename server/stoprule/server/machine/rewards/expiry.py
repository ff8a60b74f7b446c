"""Resolving pulls whose rewards do not come: by the clock, or by hand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stoprule.policies.core.arrays import Bools
from stoprule.policies.design.metrics import Combine
from stoprule.server.machine.context import Context
from stoprule.server.machine.enrolment.register import Register
from stoprule.server.machine.events import Expired
from stoprule.server.machine.inputs import checked_ids
from stoprule.server.machine.pull_records import PullRecords, PullState
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.replies import Fate

_READS = (50, 450, 4_500)
"""Usually few pulls are overdue. When millions are, other calls get through after this many."""


@dataclass(frozen=True)
class Expiry:
    context: Context
    register: Register

    def expire_overdue(self, now: int) -> None:
        """Close the windows that have ended, oldest first. If some are left, the experiment stays due."""
        counts, stored, cutoff = self.context.progress.pulls, self.context.ledger.pulls, self.context.overdue(now)
        for size in _READS:
            if not counts.pending or (counts.oldest_issued or 0) > cutoff:
                return
            pulls = stored.starting_at(counts.oldest_id, size)
            pending = pulls["state"] == PullState.PENDING
            waiting = (pending & (pulls["issued"] > cutoff)).nonzero()[0]
            passed = waiting[0] if len(waiting) else len(pulls)
            with stored.editing(pulls["id"][:passed][pending[:passed]]) as overdue:
                self._close_windows(overdue, np.ones(len(overdue), dtype=bool))
            if passed < len(pulls):
                counts.note_swept(int(pulls["id"][passed]), int(pulls["issued"][passed]))
            elif len(pulls):
                counts.note_swept(int(pulls["id"][-1]) + 1, counts.oldest_issued)

    def expire(self, ids: Sequence[int]) -> list[Fate]:
        """Close these pulls' windows now."""
        context, settings = self.context, self.context.settings
        unbounded = not all(settings.rules[name].reward.is_bounded for name in settings.deciding)
        if settings.missing is None and (unbounded or context.identity.policy_class.reads_tapes):
            raise FailedPreconditionError(
                "resolution: with no `missing` rule an expired pull counts as the worst value, and this reward model or"
                " policy has none; report the pull, or release it"
            )
        with context.ledger.pulls.editing(wanted := checked_ids(ids)) as pulls:
            fates, chosen = self.register.resolvable(pulls, wanted, PullState.EXPIRED)
            for name, rules in settings.rules.items():
                if rules.counts_worst and rules.combine != Combine.FIRST:  # More events could have come.
                    pulls[context.identity.columns[name]][chosen] = np.nan
            self._close_windows(pulls, chosen)
        context.progress.rewards.count_unreported(by_hand=int(chosen.sum()))
        return fates

    def _close_windows(self, pulls: PullRecords, chosen: Bools) -> None:
        """A pull that has had events gets their combined reward."""
        context = self.context
        silent = chosen & np.isnan(pulls[context.identity.columns[context.settings.witness(None)]])
        pulls["state"][chosen] = PullState.REPORTED
        pulls["state"][silent] = PullState.EXPIRED
        context.progress.settle(pulls.compress(chosen))
        if expired := int(silent.sum()):
            context.progress.rewards.count_unreported(expired=expired)
            context.announce(Expired(expired))
