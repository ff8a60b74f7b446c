"""A complete epoch's pulls, summed for the policy.

They are summed in the order of issue, so that the order in which rewards arrived cannot change even the last bit.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.details import Observed
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.monitor import Measurement
from stoprule.server.machine.pull_records import PullRecords, PullState
from stoprule.wire.types.settings import Settings


@dataclass(frozen=True)
class EpochPulls:
    settings: Settings
    columns: Mapping[str | None, str]
    pulls: PullRecords

    def lacking(self, metrics: Iterable[str | None]) -> int:
        """How many values of these metrics have yet to come."""
        return sum(int(np.count_nonzero(np.isnan(self.pulls[self.columns[name]]) & self._served())) for name in metrics)

    def arms_with_blanks(self, track: Track) -> list[int]:
        """Those of which a pull was reported to have the very value that stands for a missing one."""
        blank = self.pulls[self.columns[track.metric]] == self.settings.rules[track.metric].missing
        return self._arms_among(blank, track)

    def has_unheard_arm(self, track: Track) -> bool:
        """Whether some arm has pulls, and no value was reported for any of them."""
        heard = self._served() & ~np.isnan(self.pulls[self.columns[track.metric]])
        return self._arms_among(heard, track) != self._arms_among(self._served(), track)

    def _arms_among(self, chosen: Bools, track: Track) -> list[int]:
        if track.segment:
            segmentation = self.settings.segmentation
            within = segmentation.locate(self.pulls["segments"]) == segmentation.places[track.segment]
            chosen = chosen & within.any(axis=0)
        return np.bincount(self.pulls["arm"][chosen]).nonzero()[0].tolist()

    def add_sums(self, epoch: Epoch, metrics: Iterable[str | None], learner: Measurement) -> Epoch:
        """The epoch, with the sums of these metrics. The shifts in them are for the next fold, and for no later one."""
        design = learner.design
        places = design.segmentation.locate(self.pulls["segments"]) if design.segments else None
        for name in metrics:
            counted, values, below = self._counted(name)
            observed = Observed(self.pulls["arm"][counted].astype(np.int64), values, self.pulls["covariate"][counted])
            epoch = learner.summed(epoch, name, observed, below, None if places is None else places[:, counted])
        return epoch

    def _counted(self, metric: str | None) -> tuple[Bools, Floats, Floats | None]:
        """The pulls that count for a metric, their values, and for a ratio their denominators."""
        if terms := self.settings.rules[metric].reward.terms:  # A ratio's pulls are those that have both its terms.
            above, below = (self._values(term)[0] for term in terms)
            counted = self._served() & ~np.isnan(above + below)
            return counted, above[counted], below[counted]
        values, is_worst = self._values(metric)
        counted = self._served() & (is_worst | ~np.isnan(values))
        return counted, values[counted], None

    def _values(self, metric: str | None) -> tuple[Floats, bool]:
        """Each pull's value or NaN, and whether NaN counts as the worst value. Otherwise it is left out."""
        rules, values = self.settings.rules[metric], self.pulls[self.columns[metric]]
        absent = self.pulls["state"] == PullState.EXPIRED if metric is None else np.isnan(values)
        values = np.where(absent, np.nan if isinstance(rules.missing, str | None) else rules.missing, values)
        is_worst = rules.missing == "worst" or (rules.missing is None and metric in self.settings.deciding)
        # Only a sum of events, or a reward that the model clips, can leave the range.
        return values.clip(rules.reward.low, rules.reward.high), is_worst

    def _served(self) -> Bools:
        return np.asarray(self.pulls["state"] != PullState.RELEASED)


def without_withdrawn(epoch: Epoch, withdrawn: list[int], settings: Settings) -> Epoch:
    """Leaving an arm changes its pending rewards. So all its pulls go, as those that are resolved are no fair sample.

    What is left is an epoch of the other arms, each drawn with its share of what they had together. With a period
    the shares stay as they were, and add up to less than 1, so that the epoch keeps its weight in the average.
    """
    if not withdrawn or not epoch.shares[withdrawn].any():
        return epoch
    kept = ~np.isin(np.arange(len(epoch.shares)), withdrawn)
    # An epoch that had no other arm is empty now, so any shares will do.
    shares = epoch.shares * kept if epoch.shares[kept].any() else epoch.shares
    for track in (MAIN, *epoch.tracks):
        epoch = epoch.without(~kept, track)
    segments = {name: sums.of_arms(kept) for name, sums in epoch.segments.items()}
    return replace(epoch, segments=segments, shares=shares if settings.period else shares / shares.sum())
