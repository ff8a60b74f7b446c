"""An analysis, shaped like a status."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from stoprule.analysis.columns import Layout
from stoprule.policies.certificate import arm_counts
from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import ArmCount, Certificate, Outcome, Result
from stoprule.policies.core.tracks import Track
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.display.displayed import Columns, Displayed
from stoprule.policies.display.sheet import Sheet
from stoprule.policies.replay.findings import Finding, Measures, Stop
from stoprule.views import answers
from stoprule.views.segment_figures import estimate_in, joint_standings, segment_figures
from stoprule.wire.types import scores
from stoprule.wire.types.status import ArmStatus, MetricStatus, SegmentStatus


@dataclass(frozen=True)
class Reading:
    """How a log was read."""

    layout: Layout
    rows: int
    columns: Mapping[str, str]
    """The name of each role's column."""
    ignored: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Analysis(Displayed):
    """What a log certifies. The arms' figures are a status's, and cover the rows that were judged."""

    settings: Design
    result: Result
    arms: tuple[ArmStatus, ...]
    """The control comes first."""
    metrics: Mapping[str, MetricStatus]
    guardrail: MetricStatus | None
    """That on the main reward."""
    segments: Mapping[str, Mapping[str, SegmentStatus]]
    """By attribute and value."""
    variance_removed: float | None
    """The part of the main reward's variance, if a covariate was used."""
    totals: tuple[ArmCount, ...]
    """Each arm's rewards in all of the log."""
    stop: Stop | None
    """When the answer was first reached. None without an answer, or without an order of assignment."""
    rule: str
    """How the log was judged, in words."""
    missing_variances: int
    """The times at which some arm's variance is needed and unknown."""
    group: Mapping[str, str]
    """Its experiment and metric, as far as the log has such columns."""
    reading: Reading
    fetched: str | None
    """It says so if a database had to send a row for each unit, and not only sums."""

    @classmethod
    def of(
        cls, design: Design, finding: Finding, reading: Reading, group: Mapping[str, str], fetched_for: str | None
    ) -> Self:
        def further(metric: str | None) -> MetricStatus:
            measures = finding.further[Track(metric)]
            arms = _arms(design, measures)
            arms = joint_standings(finding.monitor, metric, arms) if finding.monitor else arms
            return MetricStatus(int(measures.totals.count.sum()), arms, measures.variance_removed)

        arms = _arms(design, finding.main)
        places = {arm: place for place, arm in enumerate(design.arms)}
        in_order = sorted(arms, key=lambda own: places[own.arm])
        segments = segment_figures(finding.monitor, in_order) if finding.monitor else {}
        fetched = f"{fetched_for} needs a row for each unit, so {finding.whole.size:,} rows were fetched."
        return cls(
            settings=design,
            result=finding.result,
            arms=arms,
            metrics={name: further(name) for name in design.metrics},
            guardrail=further(None) if design.guardrail else None,
            segments={name: {value: _as_ordered(arms, own[value]) for value in own} for name, own in segments.items()},
            variance_removed=finding.main.variance_removed,
            totals=arm_counts(design, finding.whole.tally),
            stop=finding.stop,
            rule=finding.rule,
            missing_variances=finding.missing_variances,
            group=group,
            reading=replace(reading, ignored=tuple(name for name in reading.ignored if name not in design.segments)),
            fetched=fetched if fetched_for else None,
        )

    @property
    def outcome(self) -> Outcome:
        return self.result.outcome

    @property
    def arm(self) -> str | None:
        return self.result.arm

    @property
    def certified(self) -> tuple[str, ...]:
        return self.result.arms

    @property
    def certificate(self) -> Certificate:
        return self.result.certificate

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.certificate.warnings

    @property
    def warning_details(self) -> tuple[WarningDetail, ...]:
        return self.certificate.warning_details

    def _columns(self) -> Columns:
        return scores.columns(self)

    def __repr__(self) -> str:
        """The certified arms' lifts stand for the tables."""
        sheet, units = self._sheet(), scores.measured(self)[0].lifts
        certified = [(arm.arm, units.figure(arm.lift)) for arm in self.arms if arm.arm in self.certified and arm.lift]
        unit = f" {units.word}" if units.word else ""
        lifts = [f"Lift of {quoted(arm)}: {lift.value}{unit} ({lift.interval})." for arm, lift in certified]
        return Sheet([*sheet.summary, *lifts], [], sheet.notes).text()

    def _sheet(self) -> Sheet:
        summary = [f"Answer: {answers.ending(self.result)}", *answers.grounds(self.result)]
        notes = [*(f"Warning: {text}" for text in self.warnings), *([self.fetched] if self.fetched else [])]
        return Sheet(summary, scores.tables(self), notes)


def _as_ordered(whole: tuple[ArmStatus, ...], segment: SegmentStatus) -> SegmentStatus:
    """So that a place means the same arm as in the whole."""
    places = {own.arm: place for place, own in enumerate(whole)}

    def ordered(arms: tuple[ArmStatus, ...]) -> tuple[ArmStatus, ...]:
        return tuple(sorted(arms, key=lambda own: places[own.arm]))

    metrics = {name: replace(own, arms=ordered(own.arms)) for name, own in segment.metrics.items()}
    guardrail = segment.guardrail and replace(segment.guardrail, arms=ordered(segment.guardrail.arms))
    return replace(segment, arms=ordered(segment.arms), metrics=metrics, guardrail=guardrail)


def _arms(design: Design, measures: Measures) -> tuple[ArmStatus, ...]:
    count, raw, control = measures.totals.count.tolist(), measures.totals.mean.tolist(), design.shared_control
    is_compared = measures.lifts is not None and count[control or 0] > 0
    return tuple(
        ArmStatus(
            arm=design.arms[arm],
            count=count[arm],
            pending=0,
            share=count[arm] / max(sum(count), 1),
            retired=False,
            mean=estimate_in(measures.means, arm) if count[arm] else None,
            lift=estimate_in(measures.lifts, arm) if is_compared and count[arm] and arm != control else None,
            standing=measures.standings[arm] if measures.standings and (arm != control or not is_compared) else None,
            expected_lift=measures.expected_lifts.get(design.arms[arm]) if arm != control else None,
            raw_mean=raw[arm] if count[arm] else None,
        )
        for arm in sorted(range(len(count)), key=lambda arm: arm != control)
    )
