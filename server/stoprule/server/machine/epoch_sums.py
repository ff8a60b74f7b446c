"""A complete epoch's pulls, summed for the policy.

They are summed in the order of issue, so that the order in which rewards arrived cannot change even the last bit.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.details import Observed
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.monitoring.ratio_scores import RatioScores
from stoprule.policies.summaries import with_observed
from stoprule.server.machine.periods import closed_by
from stoprule.server.machine.progress_parts import OpenEpoch
from stoprule.server.machine.pull_records import PullRecords, PullState, new_pulls
from stoprule.server.machine.state import Experiment


def summarise(experiment: Experiment, epoch: OpenEpoch) -> tuple[Epoch, int]:
    """With no window, metrics that decide nothing may lag. Then they are left out, and their lacking values counted."""
    settings = experiment.settings
    if epoch.drawn and not epoch.first_id:
        cohort = experiment.learner.scored(experiment.ledger.epochs.summary(epoch.number))
        return _without_withdrawn(experiment, cohort), 0
    pulls = experiment.ledger.pulls.of_epoch(epoch) if epoch.drawn else new_pulls(0, len(settings.metrics))
    measured, lacking = () if settings.window else settings.measured, 0
    for name in settings.reported(measured):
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
        ratio = experiment.learner.ratio_of(name)
        observed, terms = (
            _scored(experiment, pulls, name, ratio) if ratio else (_observed(experiment, pulls, name), None)
        )
        epoch = with_observed(epoch, name, observed, experiment.learner.evidence_on(name), terms)
    return epoch


def _scored(
    experiment: Experiment, pulls: PullRecords, metric: str | None, ratio: RatioScores
) -> tuple[Observed, Pairs | None]:
    """A ratio's pulls are those that have both its terms."""
    above, below = (_values(experiment, pulls, term)[0] for term in experiment.settings.tracks[metric].reward.terms)
    counted = _served(pulls) & ~np.isnan(above + below)
    arms = pulls["arm"][counted].astype(np.int64)
    scores, terms = ratio.of_pulls(arms, above[counted], below[counted])
    return Observed(arms, scores, pulls["covariate"][counted]), terms


def _observed(experiment: Experiment, pulls: PullRecords, metric: str | None) -> Observed:
    values, is_worst = _values(experiment, pulls, metric)
    counted = _served(pulls) & (is_worst | ~np.isnan(values))
    return Observed(pulls["arm"][counted].astype(np.int64), values[counted], pulls["covariate"][counted])


def _values(experiment: Experiment, pulls: PullRecords, metric: str | None) -> tuple[Floats, bool]:
    """Each pull's value or NaN, and whether NaN counts as the worst value. Otherwise it is left out."""
    settings = experiment.settings
    track, values = settings.tracks[metric], pulls[experiment.columns[metric]]
    absent = pulls["state"] == PullState.EXPIRED if metric is None else np.isnan(values)
    values = np.where(absent, np.nan if isinstance(track.missing, str | None) else track.missing, values)
    is_worst = track.missing == "worst" or (track.missing is None and metric in settings.deciding)
    # Only a sum of events, or a reward that the model clips, can leave the range.
    return values.clip(track.reward.low, track.reward.high), is_worst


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
