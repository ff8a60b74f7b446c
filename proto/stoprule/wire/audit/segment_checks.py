"""The sums by segment in a record that nobody vouches for."""

from functools import reduce
from operator import add

import numpy as np

from stoprule.policies.core.epochs import Epoch, SegmentSums, Tally
from stoprule.policies.core.tracks import Track
from stoprule.policies.design.design import Design
from stoprule.wire.audit.detail_checks import check_same


def check_segments(design: Design, epoch: Epoch) -> None:
    """Raises ValueError unless each attribute's segments add up to the whole, and a guardrail was tested on them."""
    if epoch.segments and not design.segments:
        raise ValueError("it has segments, which the settings do not")
    if any(track.segment and track not in design.guardrails for track in epoch.tracks):
        raise ValueError("it tests a segment that has no guardrail")
    for metric in dict.fromkeys(track.metric for track, _ in design.questions) if design.segments else ():
        if not (sums := epoch.segments.get(metric)):
            raise ValueError("it lacks its sums by segment")
        if not ((sums.tally.count >= 0) & (sums.missing >= 0) & (sums.tally.squares >= 0)).all():
            raise ValueError("a segment has a negative count or squares")
        for attribute in design.segments:
            _check_union(design, epoch, Track(metric), np.flatnonzero(design.segmentation.of(attribute)).tolist())
    for track in design.guardrails:
        if track.segment:
            _check_union(design, epoch, track, [design.segmentation.places[track.segment]])
    for sums in epoch.segments.values():
        if sums.terms and not np.array_equal(sums.terms.key, np.flatnonzero(sums.tally.count)):
            raise ValueError("its segments' terms and counts differ")


def _check_union(design: Design, epoch: Epoch, track: Track, places: list[int]) -> None:
    """A ratio's scores depend on the track, so its denominators and its numerators are compared."""
    sums, whole = epoch.segments[track.metric], epoch.of(track)
    if (sums.missing[places].sum(axis=0) != whole.missing).any():
        raise ValueError("its segments and its sums differ on the missing rewards")
    as_one = SegmentSums(whole.tally.reshaped((1, -1)), whole.missing[None], whole.detail.terms)
    is_ratio = bool(design.reward_of(track.metric).terms)
    for parts, one in zip(_tallies(sums, is_ratio=is_ratio), _tallies(as_one, is_ratio=is_ratio), strict=True):
        summed = reduce(add, (parts.row(place) for place in places))
        check_same(summed, one.row(0), "segments", float(np.abs(parts.mean[places]).max()))


def _tallies(sums: SegmentSums, *, is_ratio: bool) -> list[Tally]:
    if not is_ratio:
        return [sums.tally]
    below, above = (SegmentSums.empty(*sums.missing.shape).tally for _ in range(2))
    if terms := sums.terms:
        if not 0 <= terms.key.min() <= terms.key.max() < sums.missing.size:
            raise ValueError("it names a segment that the settings do not have")
        given = terms.count, terms.mean, terms.squares, terms.count, terms.other_mean, terms.other_squares
        for column, values in zip((*vars(below).values(), *vars(above).values()), given, strict=True):
            column.put(terms.key, values)
    return [below, above]
