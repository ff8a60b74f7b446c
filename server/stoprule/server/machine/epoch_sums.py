"""A complete epoch's pulls, summed for the policy.

They are summed in the order of issue, so that the order in which rewards arrived cannot change even the last bit.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from stoprule.policies.core.arrays import Bools
from stoprule.policies.core.details import Observed
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.summaries import with_observed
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
    blank = replace(
        Epoch.empty(experiment.plan_of(epoch).shares), whole=epoch.whole, closes=closed_by(experiment, epoch)
    )
    return _without_withdrawn(experiment, _summed(experiment, blank, pulls, [None, *names])), lacking


def lagging_metrics(experiment: Experiment, epoch: OpenEpoch) -> Epoch:
    """A folded epoch, with the values that have come so far of the metrics that it left out."""
    folded, pulls = experiment.ledger.epochs.summary(epoch.number), experiment.ledger.pulls.of_epoch(epoch)
    return _without_withdrawn(experiment, _summed(experiment, folded, pulls, experiment.settings.measured))


def _summed(experiment: Experiment, epoch: Epoch, pulls: PullRecords, metrics: Iterable[str | None]) -> Epoch:
    """The epoch, with the sums of these metrics. The shifts in them are for the next fold, and for no later one."""
    for name in metrics:
        observed, evidence = _observed(experiment, pulls, name), experiment.learner.evidence_on(name)
        epoch = with_observed(epoch, name, observed, evidence)
    return epoch


def _observed(experiment: Experiment, pulls: PullRecords, metric: str | None) -> Observed:
    settings = experiment.settings
    track, values, counted = settings.tracks[metric], pulls[experiment.columns[metric]], _served(pulls)
    absent = pulls["state"] == PullState.EXPIRED if metric is None else np.isnan(values)
    if not isinstance(track.missing, str | None):
        values = np.where(absent, track.missing, values)
    elif track.missing == "worst" or (track.missing is None and metric in settings.deciding):
        values = np.where(absent, np.nan, values)
    else:
        counted &= ~absent
    # Only a sum of events, or a reward that the model clips, can leave the range.
    values = np.clip(values[counted], track.reward.low, track.reward.high)
    return Observed(pulls["arm"][counted].astype(np.int64), values, pulls["covariate"][counted])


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
    for name in (None, *epoch.metrics):
        epoch = epoch.without(~kept, name)
    return replace(epoch, shares=shares if experiment.settings.period else shares / shares.sum())
