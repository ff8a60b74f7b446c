"""What a log holds: the sums of each of its times, and where those do not suffice, its pulls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Periods, Tally
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.estimation.ratio_scores import RatioScores


def models_of(design: Design) -> dict[Track, RewardModel]:
    return {MAIN: design.reward} | {Track(name): own.reward for name, own in design.metrics.items()}


@dataclass(frozen=True)
class Pulls:
    """One entry for each pull. A value that it lacks is NaN."""

    arms: Ints
    values: Mapping[Track, Floats]
    """Of every track that is no ratio."""
    covariates: Floats
    codes: Ints | None = None
    """Those of their segments, if the design has any."""

    def rows(self, chosen: Ints | slice) -> "Pulls":
        values = {track: own[chosen] for track, own in self.values.items()}
        return Pulls(
            self.arms[chosen], values, self.covariates[chosen], None if self.codes is None else self.codes[chosen]
        )

    def terms(self, model: RewardModel) -> tuple[Floats, Floats]:
        """A ratio's numerators and denominators. A pull that lacks either has neither."""
        above, below = (self.values[Track(term)] for term in model.terms)
        return above + 0 * below, below + 0 * above

    def summed(self, design: Design) -> "Cohort":
        arms, tallies, terms, extremes = len(design.arms), {}, {}, {}
        for track, model in models_of(design).items():
            if model.terms:
                above, below = self.terms(model)
                known = ~np.isnan(above)
                terms[track] = Pairs.of(self.arms[known], below[known], above[known])
            else:
                known = ~np.isnan(self.values[track])
                tallies[track] = Tally.of(arms, self.arms[known], values := self.values[track][known])
                if not model.is_bounded:
                    extremes[track] = Pairs.of(self.arms[known], values, 0 * values)
        count = np.bincount(self.arms, minlength=arms)
        return Cohort(None, count, tallies, terms, extremes=extremes, segments=self._by_segment(design))

    def _by_segment(self, design: Design) -> "BySegment | None":
        if self.codes is None:
            return None
        ones, rows = np.ones(len(self.arms), dtype=np.int64), {}
        for track, model in models_of(design).items():
            above, first = self.terms(model) if model.terms else (0 * self.values[track], self.values[track])
            rows[track] = Pairs(
                ones, ones * ~np.isnan(first), first, 0 * first, first, first, above, 0 * first, 0 * first
            )
        return by_segment(design, 0 * ones, self.arms, self.codes, ones, rows)[0]


@dataclass(frozen=True)
class BySegment:
    """A cohort's sums in every segment."""

    count: Ints
    """By segment and arm: the pulls, with those that lack a value."""
    sums: Mapping[Track, Pairs]
    """Of each metric: its values, or a ratio's denominators and numerators. The keys are as in `SegmentSums`."""

    def __add__(self, later: "BySegment") -> "BySegment":
        return BySegment(self.count + later.count, {track: own + later.sums[track] for track, own in self.sums.items()})


def by_segment(
    design: Design, ranks: Ints, arms: Ints, codes: Ints, count: Ints, rows: Mapping[Track, Pairs]
) -> list[BySegment]:
    """Those of each cohort, from rows that each sum up `count` pulls of one cohort, arm and code."""
    shape, cohorts = (len(design.segmentation), len(design.arms)), int(ranks.max(initial=0)) + 1
    size, every = shape[0] * shape[1], np.tile(np.arange(len(arms)), len(design.segments))
    keys = (ranks * size + design.segmentation.locate(codes) * shape[1] + arms).ravel()
    counts = np.bincount(keys, count[every], cohorts * size).astype(np.int64).reshape(cohorts, *shape)
    sums = {}
    for track, own in rows.items():
        known = own.count[every] > 0
        sums[track] = by_cohort(own.rows(every[known]).grouped(keys[known]), cohorts, size)
    return [BySegment(counts[rank], {track: own[rank] for track, own in sums.items()}) for rank in range(cohorts)]


def by_cohort(pairs: Pairs, cohorts: int, size: int) -> list[Pairs]:
    """Those of each cohort, from pairs whose keys are a cohort's rank times `size`, plus a key within it."""
    bounds, within = pairs.key.searchsorted(np.arange(cohorts + 1) * size), replace(pairs, key=pairs.key % size)
    return [within.rows(np.arange(start, end)) for start, end in pairwise(bounds.tolist())]


@dataclass(frozen=True)
class Cohort:
    """The pulls of one time, or of all times up to it. An unknown sum of squares is NaN."""

    time: str | None
    count: Ints
    """Each arm's pulls, with those that lack a value."""
    tallies: Mapping[Track, Tally]
    terms: Mapping[Track, Pairs] = field(default_factory=dict)
    """A ratio has these in place of a tally: its denominators and numerators, by arm."""
    shares: Floats | None = None
    """The arms' probabilities, if the log has them. Times in a row that had the same ones share one array."""
    pulls: Pulls | None = None
    """A covariate needs them."""
    extremes: Mapping[Track, Pairs] = field(default_factory=dict)
    """As in `Detail`, for each unbounded track of a log that has a row for each unit."""
    segments: BySegment | None = None

    @classmethod
    def plain(cls, time: str | None, tally: Tally) -> "Cohort":
        return cls(time, tally.count, {MAIN: tally})

    @property
    def size(self) -> int:
        return int(self.count.sum())

    @property
    def tally(self) -> Tally:
        return self.of(MAIN)

    def of(self, track: Track) -> Tally:
        """That of a ratio has its totals' ratio for a mean."""
        return RatioScores(len(self.count), self.terms[track]).totals if track in self.terms else self.tallies[track]

    def __add__(self, later: "Cohort") -> "Cohort":
        tallies = {track: own + later.tallies[track] for track, own in self.tallies.items()}
        terms = {track: own + later.terms[track] for track, own in self.terms.items()}
        extremes = {track: own + later.extremes[track] for track, own in self.extremes.items()}
        segments = self.segments and later.segments and self.segments + later.segments
        return Cohort(later.time, self.count + later.count, tallies, terms, self.shares, None, extremes, segments)


def total(cohorts: Sequence[Cohort]) -> Cohort:
    """Their sums, without their pulls."""
    return reduce(add, cohorts)


def joined(cohorts: Sequence[Cohort]) -> Cohort:
    """Their sums, with their pulls if they all have them."""
    parts = [cohort.pulls for cohort in cohorts if cohort.pulls]
    if len(parts) < len(cohorts):
        return total(cohorts)
    values = {track: np.concatenate([part.values[track] for part in parts]) for track in parts[0].values}
    arms, covariates = np.concatenate([part.arms for part in parts]), np.concatenate([p.covariates for p in parts])
    codes = [part.codes for part in parts if part.codes is not None]
    return replace(total(cohorts), pulls=Pulls(arms, values, covariates, np.concatenate(codes) if codes else None))


@dataclass(frozen=True)
class Calendar:
    """When the average of a log is read. It knows a time by its rank."""

    ends: Mapping[int, Periods]
    """The times with which whole periods end, each with the periods that it closes."""
    so_far: Callable[[int], Periods] | None = None
    """If the log may be read without a whole period: the dates from its start to the end of a time."""

    def reads(self, usable: int) -> dict[int, Periods]:
        """Those within the first `usable` times."""
        whole = {rank: periods for rank, periods in self.ends.items() if rank < usable}
        return whole if whole or not (self.so_far and usable) else {usable - 1: self.so_far(usable - 1)}
