"""Resolving pulls whose rewards do not come: by the clock, or by hand."""

from collections.abc import Sequence
from itertools import takewhile

from stoprule.server.machine.events import Expired
from stoprule.server.machine.inputs import check_columns
from stoprule.server.machine.ledger import PullRow, PullState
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
        rows = experiment.ledger.pulls.starting_at(progress.oldest_id, size)
        passed = list(takewhile(lambda pull: pull.state != PullState.PENDING or pull.issued <= cutoff, rows))
        _close_windows(experiment, [pull for pull in passed if pull.state == PullState.PENDING])
        if len(passed) < len(rows):
            progress.note_swept(rows[len(passed)].id, rows[len(passed)].issued)
        elif rows:
            progress.note_swept(rows[-1].id + 1, progress.oldest_issued)


def release(experiment: Experiment, ids: Sequence[int]) -> list[Fate]:
    """Leave out pulls that were never served."""
    fates, pulls = _judge(experiment, ids, PullState.RELEASED)
    experiment.ledger.pulls.change({pull.id: (PullState.RELEASED, None) for pull in pulls})
    experiment.settle(pulls)
    experiment.progress.count_released(len(pulls))
    return fates


def expire(experiment: Experiment, ids: Sequence[int]) -> list[Fate]:
    """Close these pulls' windows now."""
    settings = experiment.settings
    if settings.missing is None and (not settings.reward.is_bounded or experiment.policy.reads_tapes):
        raise FailedPreconditionError(
            "resolution: with no `missing` rule an expired pull counts as the worst value, and this reward model or"
            " policy has none; report the pull, or release it"
        )
    fates, pulls = _judge(experiment, ids, PullState.EXPIRED)
    # Under "worst" nothing may be assumed, and more events could have come.
    _close_windows(experiment, [pull._replace(reward=None) for pull in pulls] if settings.missing == "worst" else pulls)
    experiment.progress.count_expired_by_hand(len(pulls))
    return fates


def _judge(experiment: Experiment, ids: Sequence[int], wanted: PullState) -> tuple[list[Fate], list[PullRow]]:
    """The fate of each request to resolve a pull, and the pulls to resolve."""
    check_columns("pull_ids", ids)
    found, chosen, fates = experiment.ledger.pulls.find(ids), {}, []
    for pull_id in ids:
        pull = found.get(pull_id)
        if pull is None:
            fates.append(Fate.UNKNOWN)
        elif pull.state == wanted or pull_id in chosen:
            fates.append(Fate.DUPLICATE)
        elif pull.state != PullState.PENDING or (wanted is PullState.RELEASED and pull.reward is not None):
            fates.append(Fate.CONFLICT)
        elif experiment.result:
            fates.append(Fate.LATE)
        else:
            chosen[pull_id] = pull
            fates.append(Fate.ACCEPTED)
    return fates, list(chosen.values())


def _close_windows(experiment: Experiment, pulls: Sequence[PullRow]) -> None:
    """A pull that has had events gets their combined reward."""
    states = {
        pull.id: (PullState.EXPIRED if pull.reward is None else PullState.REPORTED, pull.reward) for pull in pulls
    }
    experiment.ledger.pulls.change(states)
    experiment.settle(pulls)
    if expired := sum(pull.reward is None for pull in pulls):
        experiment.progress.count_expired(expired)
        experiment.announce(Expired(expired))
