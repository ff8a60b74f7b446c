"""Whether known faults could reverse an answer. docs/proof.md has the argument.

Each test behind the answer has an *excess*, by which the arms' means break its null, and a z-score that its log-wealth
implies. Mending faults moves the excess and adds to its variance. The test stands if the z-score is still enough.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.faults import Fault, Kind
from stoprule.policies.core.tracks import Segment, Track
from stoprule.policies.core.verdicts import Rejection, Side, Verdict
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest

REGRET = 4.0
"""The nats by which a log-wealth is taken to fall short of half its squared z-score. More is stricter."""
REACH = 10.0
"""An unbounded reward of unknown value is taken to lie this many standard deviations from the mean."""
STILL_STANDS = 2.0
"""The z-score that an announced arm must keep. With the whole of its threshold, any further fault would undo it."""
_MOST_CROSSED = 0.99
_ROUNDING = 1e-9
_ANY_SIZE = (Kind.SILENT, Kind.FADED)
"""These could reverse any answer."""


class Estimates(Protocol):
    totals: Tally

    def means(self) -> Floats: ...


class Measured(Protocol):
    """What was learned from the folded epochs."""

    design: Design
    reads_tapes: bool

    def on(self, track: Track) -> Estimates: ...

    def totals_of(self, track: Track) -> Tally: ...


class Doubts(NamedTuple):
    kinds: tuple[str, ...]
    """The kinds of fault that could reverse the answer. It stands if there are none."""
    arms: tuple[int, ...]
    """The arms whose tests they could reverse."""


class _Null(NamedTuple):
    """The excess is the weighted sum of the legs' means, less the bound."""

    legs: tuple[int, ...]
    weights: Floats
    bound: float


def doubts(measured: Measured, verdict: Verdict, faults: Sequence[Fault]) -> Doubts:
    if not faults:
        return Doubts((), ())
    review = _Review(measured, faults)
    blamed = {fault.kind for fault in faults if fault.kind in _ANY_SIZE and not fault.segment}
    arms = set()
    for test in _tests(measured, verdict):
        if kinds := review.reversing(test):
            blamed.update(kinds)
            arms.add(test.arm)
    return Doubts(tuple(sorted(blamed)), tuple(sorted(arms)))


def with_excesses(measured: Measured, verdict: Verdict) -> Verdict:
    """Its tests keep their excesses as they are now, since an announced arm's estimate may later cover other pulls."""
    review = _Review(measured, ())
    return replace(verdict, evidence=tuple(replace(test, excess=review.excess(test)) for test in verdict.evidence))


def is_undone(measured: Measured, announced: Verdict, faults: Sequence[Fault]) -> bool:
    """Whether the faults of its pulls, as they are known by now, leave an announced arm with no clear excess."""
    if not faults:
        return False
    review = _Review(measured, faults)
    return any(review.reversing(test, STILL_STANDS) for test in _tests(measured, announced) if test.side is Side.ABOVE)


def _tests(measured: Measured, verdict: Verdict) -> Iterator[Rejection]:
    """A published policy's statistics are no wealths, so only what its answer asserts is kept."""
    design = measured.design
    if not measured.reads_tapes:
        yield from (*verdict.evidence, *verdict.unlisted)
        return
    others = [arm for arm in np.flatnonzero(design.candidates).tolist() if arm not in verdict.arms]
    if design.goal.contest is Contest.FIELD:
        yield from (Rejection(math.nan, math.nan, Side.BEATEN, b, rival=a) for a in verdict.arms for b in others)
        return
    yield from (Rejection(math.nan, math.nan, Side.ABOVE, arm) for arm in verdict.arms)
    if verdict.arm is None or any(test.side is Side.BELOW for test in verdict.evidence):
        yield from (Rejection(math.nan, math.nan, Side.BELOW, arm) for arm in others)


class _Review:
    def __init__(self, measured: Measured, faults: Sequence[Fault]) -> None:
        self._measured, self._design = measured, measured.design
        self._kinds = sorted({fault.kind for fault in faults} - {*_ANY_SIZE, Kind.COVARIATE})
        self._uneven = any(fault.kind == Kind.COVARIATE for fault in faults)
        self._means = {track: measured.on(track).means() for track, _ in self._design.questions}
        self._faults: dict[tuple[str, str | None, Segment | None], list[Fault]] = defaultdict(list)
        for fault in faults:
            self._faults[fault.kind, fault.arm, fault.segment].append(fault)

    def excess(self, test: Rejection) -> float:
        track, own = self._design.questions[test.question]
        null = _null_of(own, test)
        return float(null.weights @ self._means[track][list(null.legs)]) - null.bound

    def reversing(self, test: Rejection, enough: float | None = None) -> tuple[str, ...]:
        """The fewest kinds of fault whose mending would leave the test short of its threshold, or of this z-score."""
        track, own = self._design.questions[test.question]
        silent = {fault.metric for fault in self._faults.get((Kind.SILENT, None, track.segment), ()) if fault.segment}
        if silent & {track.metric, *own.reward.terms}:
            return (Kind.SILENT,)
        null, excess = _null_of(own, test), self.excess(test) if test.excess is None else test.excess
        if self._uneven or math.isnan(test.statistic):
            z, needed = self._plain_test(track, null, excess)
            if self._uneven and z < needed:
                return (Kind.COVARIATE,)
        else:
            z, needed = (math.sqrt(2 * (nats + REGRET)) for nats in (test.statistic, test.threshold))
        moves = {kind: self._move(kind, track, null) for kind in self._kinds if kind != Kind.CROSSED}
        crossed = self._crossed(track, null) if Kind.CROSSED in self._kinds else 0.0
        kinds = [kind for kind, move in moves.items() if any(move)] + ([Kind.CROSSED] if crossed else [])
        for size in range(1, len(kinds) + 1):
            for mended in combinations(kinds, size):
                if excess <= 0 or z <= 0:
                    return mended
                shift, variance = (sum(moves[kind][part] for kind in mended if kind in moves) for part in (0, 1))
                if Kind.CROSSED in mended:
                    shift -= crossed * self._crossed_excess(track, null)
                if excess + shift < (enough or needed) * math.sqrt((excess / z) ** 2 + variance) * (1 - _ROUNDING):
                    return mended
        return ()

    def _plain_test(self, track: Track, null: _Null, excess: float) -> tuple[float, float]:
        """The z-score of the rewards as they came, and what it must reach. Each arm has an equal part of delta."""
        totals, legs, design = self._measured.on(track).totals, list(null.legs), self._design
        count, excess = totals.count[legs], min(excess, float(null.weights @ totals.mean[legs]) - null.bound)
        needed = math.sqrt(2 * (math.log(len(design.arms) / design.delta) + REGRET))
        if count.min() < 2:
            return 0.0, needed
        error = math.sqrt(null.weights**2 @ (totals.squares[legs] / (count - 1) / count))
        return excess / max(error, abs(excess) / math.sqrt(count.sum()), math.ulp(0)), needed

    def _move(self, kind: str, track: Track, null: _Null) -> tuple[float, float]:
        """What mending this kind would add to the excess, and to its variance."""
        shift = variance = unplaced = 0.0
        for leg, weight in zip(null.legs, null.weights.tolist(), strict=True):
            for metric, slope in self._slopes(track, leg):
                rate = weight * slope / max(int(self._measured.on(track).totals.count[leg]), 1)
                for fault in self._faults.get((kind, self._design.arms[leg], track.segment), ()):
                    if fault.metric == metric:
                        shift += rate * fault.change + fault.unknown * self._worst(track, metric, rate)
                        variance += rate**2 * fault.variance
                for fault in self._faults.get((kind, None, None), ()):
                    unplaced = min(unplaced, fault.unknown * self._worst(track, metric, rate))
        return shift + unplaced, variance

    def _slopes(self, track: Track, arm: int) -> list[tuple[str | None, float]]:
        """The metrics that are reported for the track, and how its mean moves with each one's."""
        terms = (self._design if track.metric is None else self._design.metrics[track.metric]).reward.terms
        if not terms:
            return [(track.metric, 1.0)]
        size = float(self._totals(track, terms[1]).mean[arm]) or 1.0
        return [(terms[0], 1 / size), (terms[1], -float(self._means[track][arm]) / size)]

    def _worst(self, track: Track, metric: str | None, rate: float) -> float:
        """The most harm that one reward of unknown value does to an excess that moves at this rate with the sum."""
        reward = self._design.reward_of(metric)
        if reward.is_bounded:
            return -abs(rate) * (reward.high - reward.low)
        totals = self._totals(track, metric)
        return -abs(rate) * REACH * math.sqrt(float(totals.squares.sum()) / max(int(totals.count.sum()), 1))

    def _totals(self, track: Track, metric: str | None) -> Tally:
        """Those of a metric within the track's segment."""
        return self._measured.totals_of(track._replace(metric=metric))

    def _crossed(self, track: Track, null: _Null) -> float:
        """The greatest part of a leg's pulls that tell nothing of its own arm."""
        counts, parts = self._measured.on(track if track.segment else Track()).totals.count, []
        for leg in null.legs:
            wheres = (self._design.arms[leg], track.segment), (None, None)
            faults = [self._faults.get((Kind.CROSSED, arm, segment), []) for arm, segment in wheres]
            parts.append(sum(fault.unknown for own in faults for fault in own) / max(int(counts[leg]), 1))
        return min(max(parts), _MOST_CROSSED)

    def _crossed_excess(self, track: Track, null: _Null) -> float:
        """The most excess that crossed pulls alone could show.

        Both legs of theirs have one mean, which is that of some arm, or `missing` if their rewards went elsewhere.
        """
        seen = self._measured.on(track).totals.count > 0
        levels, missing = self._means[track][seen].tolist(), self._design.missing_of(track.metric)
        if not isinstance(missing, str | None):
            levels.append(missing)
        return max(float(null.weights.sum() * level) - null.bound for level in levels)


def _null_of(design: Design, test: Rejection) -> _Null:
    goal = design.goal
    bar = goal.bar(tolerant=test.side is not Side.ABOVE)
    sign = goal.sign if test.side is Side.ABOVE else -goal.sign
    if goal.threshold is not None:
        return _Null((test.arm,), np.array([sign]), sign * bar.over(goal.threshold))
    base = test.rival if test.side is Side.BEATEN else design.control
    return _Null((test.arm, base or 0), sign * np.array([1, -bar.ratio]), sign * bar.shift)
