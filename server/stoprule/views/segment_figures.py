"""The figures within each segment, as a status and an analysis have them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.readings import Standing
from stoprule.policies.core.tracks import Track
from stoprule.policies.monitor import Measurement
from stoprule.policies.segments.monitor import SegmentMonitor
from stoprule.wire.types.status import ArmStatus, Estimate, MetricStatus, SegmentStatus


def segment_figures(monitor: Measurement, whole: Sequence[ArmStatus]) -> dict[str, dict[str, SegmentStatus]]:
    """The arms are those of the `whole`, in the design's order, and keep their shares.

    Pending pulls are not counted by segment.
    """
    if not (segments := monitor.segments):
        return {}
    design, harmed = segments.design, segments.harmed.tolist()
    by_metric = {metric: _arms(segments, metric, whole) for metric in (None, *design.metrics)}
    figures: dict[str, dict[str, SegmentStatus]] = defaultdict(dict)
    for place, segment in enumerate(design.segmentation.segments):
        tested = {name: _tested(monitor, Track(name, segment), own[place]) for name, own in by_metric.items()}
        figures[segment.attribute][segment.value] = SegmentStatus(
            arms=by_metric[None][place],
            metrics={name: tested[name] for name in design.metrics},
            guardrail=tested[None] if Track(None, segment) in design.guardrails else None,
            harmed=tuple(arm.arm for arm, is_harmed in zip(whole, harmed[place], strict=False) if is_harmed),
        )
    return dict(figures)


def joint_standings(monitor: Measurement, metric: str | None, arms: Sequence[ArmStatus]) -> tuple[ArmStatus, ...]:
    """An arm has passed a guardrail with `each` once it has in every segment, and has failed it if it has in any."""
    parts = [own for track, own in monitor.guardrails.items() if track.metric == metric]
    if len(parts) < 2:
        return tuple(arms)
    by_arm = zip(*(monitor.standings(part) or () for part in parts), strict=True)
    worst = (next(each for each in (Standing.FAILED, Standing.OPEN, Standing.PASSED) if each in own) for own in by_arm)
    named = dict(zip(monitor.design.arms, worst, strict=True))
    return tuple(replace(arm, standing=arm.standing and named[arm.arm]) for arm in arms)


def _estimate(low: float, value: float, high: float) -> Estimate | None:
    if not math.isfinite(value):
        return None
    return Estimate(value, low if math.isfinite(low) else None, high if math.isfinite(high) else None)


def _arms(segments: SegmentMonitor, metric: str | None, whole: Sequence[ArmStatus]) -> list[tuple[ArmStatus, ...]]:
    totals, control = segments.of(metric).totals, segments.design.shared_control
    means, lifts = (None if rows is None else rows.transpose(1, 2, 0).tolist() for rows in segments.estimates(metric))
    assert means
    return [
        tuple(
            ArmStatus(
                arm=own.arm,
                count=count[arm],
                pending=0,
                share=own.share,
                retired=own.retired,
                mean=(mean := _estimate(*means[place][arm])),
                lift=_estimate(*lifts[place][arm]) if lifts and arm != control else None,
                raw_mean=raw[arm] if mean else None,
            )
            for arm, own in enumerate(whole)
        )
        for place, (count, raw) in enumerate(zip(totals.count.tolist(), totals.mean.tolist(), strict=True))
    ]


def _tested(monitor: Measurement, track: Track, arms: tuple[ArmStatus, ...]) -> MetricStatus:
    """Where a guardrail is tested, the intervals are those of its tests, so that they agree with the decision."""
    if part := monitor.guardrails.get(track):
        means = part.means()
        means[: len(arms)] = [arm.mean.value if arm.mean else 0 for arm in arms]
        (bounds, lifts), standings = part.estimates(means), monitor.standings(part) or []
        arms = tuple(
            replace(
                arm,
                mean=arm.mean and estimate_in(bounds, place),
                lift=arm.lift and estimate_in(lifts, place),
                standing=None if place == part.design.control else standings[place],
            )
            for place, arm in enumerate(arms)
        )
    return MetricStatus(sum(arm.count for arm in arms), arms)


def estimate_in(rows: Floats | None, arm: int) -> Estimate | None:
    return None if rows is None else _estimate(*rows[:, arm].tolist())
