"""Recording new pulls, whether the server drew their arms or a caller's hash did."""

from collections import Counter
from collections.abc import Sequence

from stoprule.server.machine.events import Issued
from stoprule.server.machine.state import Experiment


def enrol(experiment: Experiment, version: int, arms: Sequence[int], now: int) -> range:
    """Add a pull of each arm to the version's filling epoch, which has room for them, and give their ids."""
    progress, identity = experiment.progress, experiment.identity
    epoch = experiment.epoch(progress.filling[version].number)
    # Ids start at a random point that the uid sets, so another experiment's never match. They keep pace with the
    # clock, so a store that was restored from a backup does not issue one again.
    first = (progress.last_id or int(identity.uid[:15], 16)) + max(1, now - (progress.last_issued or identity.created))
    progress.last_issued = now
    ids = range(first, first + len(arms))
    experiment.ledger.pulls.add(first, progress.pulls + 1, epoch.number, arms, now)
    if not progress.pending:
        progress.oldest_id, progress.oldest_number, progress.oldest_issued = first, progress.pulls + 1, now
    progress.last_id = epoch.last_id = ids[-1]
    epoch.first_id = epoch.first_id or first
    progress.pulls += len(arms)
    progress.pending += len(arms)
    for arm, count in Counter(arms).items():
        progress.pending_by_arm[arm] = progress.pending_by_arm.get(arm, 0) + count
    epoch.pending += len(arms)
    epoch.drawn += len(arms)
    if epoch.drawn == epoch.length:
        del progress.filling[version]
    experiment.announce(Issued(len(arms)))
    return ids
