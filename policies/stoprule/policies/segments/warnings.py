"""The warnings about segments."""

from collections.abc import Iterator

import numpy as np

from stoprule.policies.core.names import quoted
from stoprule.policies.core.tracks import Segment
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.segments.monitor import SegmentMonitor
from stoprule.policies.wording.claims import listed, metric_name, where

HARMED, RARE = "segment_harmed", "rare_segment"
RARE_SHARE, _FEWEST_SEEN = 0.01, 300
"""A guarded segment is rare if it has less than this part of the pulls, once there are so many."""
_MOST_ARMS = 10


def segment_warnings(segments: SegmentMonitor) -> Iterator[WarningDetail]:
    yield from _harms(segments)
    for attribute, segment in segments.mismatched().items():
        if attribute not in segments.design.guarded_attributes:
            message = f"{_mismatch(segment)} So no lifts are shown by {quoted(attribute)}."
            yield WarningDetail("segment_mismatch", Severity.WARNING, message, _RECORD_FIRST)
    if rare := _rare(segments):
        message = f"A guardrail must hold in segments that get almost no traffic: {listed(rare)}. {_HELD_UP}"
        yield WarningDetail(RARE, Severity.WARNING, message, RARE_REMEDY)


def segment_alarms(segments: SegmentMonitor) -> tuple[WarningDetail, ...]:
    """A mismatch in an attribute that a guardrail rests on is as grave as one in the whole."""
    guarded = (own for name, own in segments.mismatched().items() if name in segments.design.guarded_attributes)
    return tuple(
        WarningDetail("sample_ratio_mismatch", Severity.CRITICAL, _mismatch(own), _RECORD_FIRST) for own in guarded
    )


_RECORD_FIRST = "Record the attribute before the arm is shown, so that the arm cannot change it."
_HELD_UP = "No arm can be certified until it does."
RARE_REMEDY = (
    "Check that callers send these values, spelled as declared. If they are that rare, start again without them."
)


def _harms(segments: SegmentMonitor) -> Iterator[WarningDetail]:
    design, harmed = segments.design, segments.harmed
    control, reward = quoted(design.arms[design.shared_control or 0]), metric_name(design, None)
    arms = np.flatnonzero(harmed.any(axis=0))
    # Of very many, those that look best overall are the ones that might be shipped.
    totals = segments.of(None).totals
    means = design.goal.sign * (totals.count * totals.mean).sum(axis=0) / np.maximum(totals.count.sum(axis=0), 1)
    for arm in arms[np.argsort(-means[arms], kind="stable")][:_MOST_ARMS].tolist():
        places = [where(design.segmentation.segments[place]) for place in np.flatnonzero(harmed[:, arm]).tolist()]
        worse = f"{quoted(design.arms[arm])} is certainly worse than {control}"
        message = f"{worse} on {reward} {listed(places)}, on average so far."
        remedy = "Keep those users on the control, or accept the loss. A guardrail with `each` rules such an arm out."
        yield WarningDetail(HARMED, Severity.WARNING, message, remedy)


def _mismatch(segment: Segment) -> str:
    return f"Sample-ratio mismatch {where(segment)}: the arms' counts there do not fit their weights."


def _rare(segments: SegmentMonitor) -> list[str]:
    design = segments.design
    counts = segments.of(None).totals.count.sum(axis=1)
    seen = int(counts.sum()) // len(design.segments)
    guarded = dict.fromkeys(track.segment for track in design.guardrails if track.segment and seen >= _FEWEST_SEEN)
    pulls = {segment: int(counts[design.segmentation.places[segment]]) for segment in guarded}
    # Two standard deviations to spare keep a segment of twice that size from being named by chance.
    return [where(own) for own, count in pulls.items() if count + 2 * count**0.5 < RARE_SHARE * seen]
