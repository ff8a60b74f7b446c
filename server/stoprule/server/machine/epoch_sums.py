"""A complete epoch's pulls, summed for the policy.

They are summed in the order of issue, so that the order in which rewards arrived cannot change even the last bit.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.server.machine.periods import closed_by
from stoprule.server.machine.progress import OpenEpoch
from stoprule.server.machine.pull_records import PullRecords, PullState, new_pulls
from stoprule.server.machine.state import Experiment


def summarise(experiment: Experiment, epoch: OpenEpoch) -> tuple[Epoch, int]:
    """With no window, metrics that decide nothing may lag. Then they are left out, and their lacking values counted."""
    settings = experiment.settings
    if epoch.drawn and not epoch.first_id:
        return _without_withdrawn(experiment, experiment.ledger.epochs.summary(epoch.number)), 0
    pulls = experiment.ledger.pulls.of_epoch(epoch) if epoch.drawn else new_pulls(0, len(settings.metrics))
    measured, lacking = () if settings.window else settings.measured, 0
    for name in measured:
        lacking += int(np.count_nonzero(np.isnan(pulls[experiment.columns[name]]) & _served(pulls)))
    names = [name for name in settings.metrics if not (lacking and name in measured)]
    pulled, rewards, worst = _outcomes(experiment, pulls, None)
    tapes = (pulled, rewards) if experiment.learner.policy.reads_tapes else ()
    tally, shares = Tally.of(len(settings.arms), pulled, rewards), experiment.plan_of(epoch).shares
    closes, metrics = closed_by(experiment, epoch), _metrics(experiment, pulls, names)
    sums = replace(Epoch(shares, tally, worst, epoch.whole, *tapes), closes=closes, metrics=metrics)
    return _without_withdrawn(experiment, sums), lacking


def lagging_metrics(experiment: Experiment, epoch: OpenEpoch) -> Epoch:
    """A folded epoch, with the values that have come so far of the metrics that it left out."""
    metrics = _metrics(experiment, experiment.ledger.pulls.of_epoch(epoch), experiment.settings.measured)
    return _without_withdrawn(experiment, replace(experiment.ledger.epochs.summary(epoch.number), metrics=metrics))


def _metrics(experiment: Experiment, pulls: PullRecords, names: Iterable[str]) -> dict[str, tuple[Tally, Ints]]:
    outcomes = {name: _outcomes(experiment, pulls, name) for name in names}
    return {name: (Tally.of(len(worst), pulled, values), worst) for name, (pulled, values, worst) in outcomes.items()}


def _outcomes(experiment: Experiment, pulls: PullRecords, metric: str | None) -> tuple[Ints, Floats, Ints]:
    """The arm and the value of each pull that counts, and for each arm those that count as the worst value."""
    settings = experiment.settings
    track, pulled, values = settings.tracks[metric], pulls["arm"].astype(np.int64), pulls[experiment.columns[metric]]
    served = _served(pulls)
    absent = pulls["state"] == PullState.EXPIRED if metric is None else served & np.isnan(values)
    counted = served & ~absent
    if not isinstance(track.missing, str | None):
        values, counted = np.where(absent, track.missing, values), served
    is_worst = track.missing == "worst" or (track.missing is None and metric in settings.deciding)
    worst = np.bincount(pulled[absent & is_worst], minlength=len(settings.arms))
    # Only a sum of events, or a reward that the model clips, can leave the range.
    return pulled[counted], np.clip(values[counted], track.reward.low, track.reward.high), worst


def _served(pulls: PullRecords) -> Bools:
    return np.asarray(pulls["state"] != PullState.RELEASED)


def _without_withdrawn(experiment: Experiment, epoch: Epoch) -> Epoch:
    """Leaving an arm changes its pending rewards. So all its pulls go, as those that are resolved are no fair sample.

    What is left is an epoch of the other arms, each drawn with its share of what they had together. With a period
    the shares stay as they were, and add up to less than 1, so that the epoch keeps its weight in the average.
    """
    if not (withdrawn := experiment.progress.steering.withdrawn) or not epoch.shares[withdrawn].any():
        return epoch
    kept = ~np.isin(np.arange(len(epoch.shares)), withdrawn)
    # An epoch that had no other arm is empty now, so any shares will do.
    shares = epoch.shares * kept if epoch.shares[kept].any() else epoch.shares

    def rest(tally: Tally, missing: Ints) -> tuple[Tally, Ints]:
        return Tally(tally.count * kept, np.where(kept, tally.mean, 0), tally.squares * kept), missing * kept

    (tally, missing), metrics = rest(epoch.tally, epoch.missing), {k: rest(*own) for k, own in epoch.metrics.items()}
    shares = shares if experiment.settings.period else shares / shares.sum()
    return replace(epoch, shares=shares, tally=tally, missing=missing, metrics=metrics)
