"""Epochs: a policy plans one, its pulls are handed out, and its rewards come back as one tally."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.claims import Gap
from stoprule.policies.core.details import MISSING_SLOT, NO_DETAIL, SLOTS, Detail
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.tracks import MAIN, Track


@dataclass(frozen=True)
class Situation:
    """What a policy may know, beyond the folded epochs, when it plans the next one."""

    rng: np.random.Generator
    pending: Floats
    """For each arm, the pulls expected from epochs that are planned but not folded."""
    limit: int
    """The longest that the epoch may be; at least 1."""
    retired: Bools
    """Arms that must get no traffic. The claim still covers them."""
    weights: Floats | None = None
    """The user's current split, adding up to 1, for a policy that follows one."""
    early: "Tally | None" = None
    """What the pending pulls show so far, at equal age. It may steer, and must never reach the evidence."""


@dataclass(frozen=True)
class Plan:
    """`length` pulls, each an independent draw with the probabilities `shares`."""

    shares: Floats
    length: int
    order: Ints | None = None
    """The arm of each pull, if the policy picks them itself. `shares` then gives their proportions."""


@dataclass(frozen=True)
class Tally:
    """Each arm's rewards in three numbers. They are centred, so rewards far from zero keep their precision."""

    count: Ints
    mean: Floats
    """0 where the count is 0."""
    squares: Floats
    """The sum of squared distances from the mean."""

    @classmethod
    def empty(cls, arms: int) -> Self:
        return cls(np.zeros(arms, dtype=np.int64), np.zeros(arms), np.zeros(arms))

    @classmethod
    def of(cls, arms: int, pulled: Ints, rewards: Floats) -> Self:
        """The tally of `rewards`, each from the arm at the same place in `pulled`."""
        count = np.bincount(pulled, minlength=arms)
        # Measuring from one of the arm's own rewards makes the mean of equal rewards exact.
        origin = np.zeros(arms)
        origin[pulled] = rewards
        mean = origin + np.bincount(pulled, rewards - origin[pulled], arms) / np.maximum(count, 1)
        return cls(count, mean, np.bincount(pulled, (rewards - mean[pulled]) ** 2, arms).astype(float))

    @classmethod
    def of_pairs(cls, arms: int, pairs: Pairs) -> Self:
        """That of the first number of pairs whose keys are arms."""
        tally = cls.empty(arms)
        tally.count[pairs.key], tally.mean[pairs.key], tally.squares[pairs.key] = pairs.count, pairs.mean, pairs.squares
        return tally

    def reshaped(self, shape: tuple[int, ...]) -> "Tally":
        return Tally(self.count.reshape(shape), self.mean.reshape(shape), self.squares.reshape(shape))

    def row(self, place: int) -> "Tally":
        return Tally(self.count[place], self.mean[place], self.squares[place])

    def of_arms(self, kept: Bools) -> "Tally":
        return Tally(self.count * kept, np.where(kept, self.mean, 0), self.squares * kept)

    def __add__(self, other: "Tally") -> "Tally":
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        gap = other.mean - self.mean
        return Tally(count, self.mean + share * gap, self.squares + other.squares + self.count * share * gap**2)


@dataclass(frozen=True)
class Periods:
    """Whole periods in a row. A simulation's have no dates. With a count of 0 they are the running one so far."""

    count: int = 1
    start: datetime | None = None
    end: datetime | None = None
    skipped: int = 0
    """How many were interrupted, and do not count."""
    gaps: tuple[Gap, ...] = ()
    """Those that all the others had."""

    def __add__(self, later: "Periods") -> "Periods":
        gaps = self.gaps or later.gaps
        if self.count > self.skipped and later.count > later.skipped:
            gaps = tuple(gap for own in self.gaps for other in later.gaps for gap in other.shared_with(own))
        count, skipped = self.count + later.count, self.skipped + later.skipped
        return Periods(count, self.start or later.start, later.end, skipped, gaps)


class TrackSums(NamedTuple):
    """As in `Epoch`."""

    tally: Tally
    missing: Ints
    detail: Detail = NO_DETAIL


@dataclass(frozen=True)
class SegmentSums:
    """One metric's sums in every segment. The arrays have the axes (segment, arm)."""

    tally: Tally
    """For a ratio, only its counts say anything."""
    missing: Ints
    terms: Pairs | None = None
    """As in `Detail`. A key is the segment's place times the number of arms, plus the arm."""

    @classmethod
    def empty(cls, segments: int, arms: int) -> Self:
        return cls(Tally.empty(segments * arms).reshaped((segments, arms)), np.zeros((segments, arms), dtype=np.int64))

    @property
    def drawn(self) -> Ints:
        return self.tally.count + self.missing

    def of_arms(self, kept: Bools) -> "SegmentSums":
        terms = self.terms and (self.terms.rows(kept[self.terms.key % len(kept)]) or None)
        return SegmentSums(self.tally.of_arms(kept), self.missing * kept, terms)


@dataclass(frozen=True)
class Epoch:
    """A complete epoch, as it is folded into a policy."""

    shares: Floats
    """The probabilities that its pulls were really drawn with. With a period, a withdrawn arm's is missing from 1."""
    tally: Tally
    """Its rewards, imputed numbers included. Released and discarded pulls are left out."""
    missing: Ints
    """For each arm, the pulls beyond the tally that count as the worst value for each claim."""
    whole: bool = True
    """False if it was ended before its planned length, perhaps by someone who had seen its rewards."""
    pulled: Ints | None = None
    """For a policy that reads tapes: the arm of each reward in the tally, in the order of issue."""
    rewards: Floats | None = None
    """Those rewards."""
    closes: Periods | None = None
    """If the design has a period: the one whose last epoch this is. An epoch may hold no pulls, and only close it."""
    detail: Detail = NO_DETAIL
    tracks: Mapping[Track, TrackSums] = field(default_factory=dict)
    """The sums of the tracks other than the main one. Every track with a guardrail is there."""
    restarts: bool = False
    """If the design has a period: whether the periods start again with this epoch, which has no pulls."""
    segments: Mapping[str | None, SegmentSums] = field(default_factory=dict)
    """If the design has segments: the sums of the main reward, under None, and of each further metric."""

    @classmethod
    def empty(cls, shares: Floats) -> Self:
        return cls(shares, Tally.empty(len(shares)), np.zeros(len(shares), dtype=np.int64))

    def of(self, track: Track) -> "Epoch":
        """The epoch as if that track were the main one."""
        return self if track == MAIN else replace(self, **self.tracks[track]._asdict(), tracks={}, segments={})

    def with_sums(self, track: Track, tally: Tally, missing: Ints, detail: Detail = NO_DETAIL) -> "Epoch":
        if track == MAIN:
            return replace(self, tally=tally, missing=missing, detail=detail)
        return replace(self, tracks={**self.tracks, track: TrackSums(tally, missing, detail)})

    def without(self, arms: Bools, track: Track) -> "Epoch":
        """As if these arms had no pulls on that track."""
        own, kept = self.of(track), ~arms
        return self.with_sums(track, own.tally.of_arms(kept), own.missing * kept, own.detail.of_arms(kept))

    @cached_property
    def residual_tally(self) -> Tally:
        """The tally of the rewards less their shifts."""
        if not (residuals := self.detail.residuals):
            return self.tally
        known = residuals.rows(residuals.key % SLOTS != MISSING_SLOT)
        return Tally.of_pairs(len(self.shares), known.grouped(known.key // SLOTS))
