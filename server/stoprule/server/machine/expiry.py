"""Resolving pulls whose rewards do not come: by the clock, or by hand."""

from collections.abc import Sequence

import numpy as np

from stoprule.policies.core.arrays import Bools, Ints
from stoprule.policies.design.metrics import Combine
from stoprule.server.machine.events import Expired
from stoprule.server.machine.fates import CODES, first_that_applies, named, repeats
from stoprule.server.machine.inputs import check_columns
from stoprule.server.machine.pull_records import PullRecords, PullState, locate
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.replies import Fate

_READS = (50, 450, 4_500)
"""Usually few pulls are overdue. When millions are, other calls get through after this many."""


def expire_overdue(experiment: Experiment, now: int) -> None:
    """Close the windows that have ended, oldest first. If some are left, the experiment stays due."""
    progress, cutoff = experiment.progress, now - experiment.timetable.patience
    if not experiment.timetable.window or experiment.expiry_is_held(now):
        return
    for size in _READS:
        if not progress.pending or (progress.oldest_issued or 0) > cutoff:
            return
        pulls = experiment.ledger.pulls.starting_at(progress.oldest_id, size)
        pending = pulls["state"] == PullState.PENDING
        waiting = (pending & (pulls["issued"] > cutoff)).nonzero()[0]
        passed = waiting[0] if len(waiting) else len(pulls)
        with experiment.ledger.pulls.editing(pulls["id"][:passed][pending[:passed]]) as overdue:
            _close_windows(experiment, overdue, np.ones(len(overdue), dtype=bool))
        if passed < len(pulls):
            progress.note_swept(int(pulls["id"][passed]), int(pulls["issued"][passed]))
        elif len(pulls):
            progress.note_swept(int(pulls["id"][-1]) + 1, progress.oldest_issued)


def release(experiment: Experiment, ids: Sequence[int]) -> list[Fate]:
    """Leave out pulls that were never served."""
    with experiment.ledger.pulls.editing(wanted := _checked(ids)) as pulls:
        fates, chosen = _judge(experiment, pulls, wanted, PullState.RELEASED)
        pulls["state"][chosen] = PullState.RELEASED
    experiment.settle(pulls.compress(chosen))
    if experiment.baseline is not None:
        experiment.progress.count_early_pulls(len(experiment.settings.arms), pulls["arm"][chosen], -1)
    experiment.progress.count_released(int(chosen.sum()))
    return fates


def expire(experiment: Experiment, ids: Sequence[int]) -> list[Fate]:
    """Close these pulls' windows now."""
    tracks = experiment.settings.tracks
    unbounded = not all(tracks[name].reward.is_bounded for name in experiment.settings.deciding)
    if experiment.settings.missing is None and (unbounded or experiment.policy.reads_tapes):
        raise FailedPreconditionError(
            "resolution: with no `missing` rule an expired pull counts as the worst value, and this reward model or"
            " policy has none; report the pull, or release it"
        )
    with experiment.ledger.pulls.editing(wanted := _checked(ids)) as pulls:
        fates, chosen = _judge(experiment, pulls, wanted, PullState.EXPIRED)
        for name, track in tracks.items():
            if track.counts_worst and track.combine != Combine.FIRST:  # More events could have come.
                pulls[experiment.columns[name]][chosen] = np.nan
        _close_windows(experiment, pulls, chosen)
    experiment.progress.count_expired_by_hand(int(chosen.sum()))
    return fates


def release_arm(experiment: Experiment, arm: int) -> None:
    """Stop waiting for a withdrawn arm's pulls. They are in no sums, so they do not count as released."""
    for epoch in experiment.progress.open:
        if epoch.pending:
            pulls = experiment.ledger.pulls.of_epoch(epoch)
            ids = pulls["id"][(pulls["arm"] == arm) & (pulls["state"] == PullState.PENDING)]
            with experiment.ledger.pulls.editing(ids) as theirs:
                theirs["state"] = PullState.RELEASED
            experiment.settle(theirs)


def _checked(ids: Sequence[int]) -> Ints:
    check_columns("pull_ids", ids)
    return np.array(ids, dtype=np.int64)


def _judge(experiment: Experiment, pulls: PullRecords, ids: Ints, wanted: int) -> tuple[list[Fate], Bools]:
    """The fate of each request to put a pull in the wanted state, and which of the pulls to put in it."""
    free = pulls["state"] == PullState.PENDING
    if wanted == PullState.RELEASED:
        for column in experiment.columns.values():
            free &= np.isnan(pulls[column])
    chosen = free & (not experiment.is_closed) & (pulls["id"] > experiment.last_abandoned)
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


def _close_windows(experiment: Experiment, pulls: PullRecords, chosen: Bools) -> None:
    """A pull that has had events gets their combined reward."""
    silent = chosen & np.isnan(pulls[experiment.columns[experiment.settings.witness(None)]])
    pulls["state"][chosen] = PullState.REPORTED
    pulls["state"][silent] = PullState.EXPIRED
    experiment.settle(pulls.compress(chosen))
    if expired := int(silent.sum()):
        experiment.progress.count_expired(expired)
        experiment.announce(Expired(expired))
