"""Follows an experiment's epochs beside its policy: it keeps an estimator for each track, and checks the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

from stoprule.policies.betting.policy import Betting
from stoprule.policies.betting.track_evidence import TrackEvidence
from stoprule.policies.betting.versions import GAUGE
from stoprule.policies.checks.drift_check import DriftCheck
from stoprule.policies.checks.sample_ratio import SampleRatio
from stoprule.policies.checks.split_alarm import SplitAlarm
from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.details import NO_DETAIL, Observed
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.names import quoted
from stoprule.policies.core.readings import CovariateUse, Curves, Standing
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.design.design import Design
from stoprule.policies.estimation.averages import Averages
from stoprule.policies.estimation.estimator import Closed, Estimator
from stoprule.policies.estimation.gauges import gauge, metric_estimator, rollout_design
from stoprule.policies.estimation.overlaps import Overlaps
from stoprule.policies.estimation.ratio_scores import RatioScores
from stoprule.policies.policy import Policy
from stoprule.policies.segments.monitor import SegmentMonitor
from stoprule.policies.segments.warnings import segment_alarms
from stoprule.policies.summaries import with_observed, with_segment_sums

A = TypeVar("A")


@dataclass
class _Record(Generic[A]):
    totals: Tally
    missing: Ints
    sample_ratio: A
    curves: Curves | None
    overlaps: Overlaps | None = None
    drift: DriftCheck | None = None
    ratio: RatioScores | None = None
    averages: Averages | None = None
    since_restart: Tally | None = None
    closed: Closed | None = None


@dataclass(frozen=True)
class _Saved(Generic[A]):
    """That of the main reward holds one of these for each other track."""

    policy_state: bytes
    monitor: _Record[A]
    guardrails: tuple[bytes, ...] = ()
    measured: tuple[bytes, ...] = ()
    afresh: bytes | None = None
    earlier: tuple[bytes, ...] = ()
    segments: bytes | None = None


class Measurement:
    """The estimates and checks of one run of epochs: the experiment's own, or a rollout's."""

    def __init__(
        self, design: Design, learner: Policy | TrackEvidence, parts: Sequence[TrackEvidence], *, joint_alarm: bool
    ) -> None:
        """Start with no data. The `learner` folds the evidence, whose `parts` are those of the design's questions."""
        self.design, self._learner = design, learner
        self.reads_tapes = isinstance(learner, Policy) and learner.reads_tapes
        self.main = Estimator(design, parts[0] if parts else None)
        self.guardrails = {
            track: Estimator(part.design, part) for track, part in zip(design.guardrails, parts[1:], strict=True)
        }
        self.measured = {
            Track(name): metric_estimator(design, name) for name, own in design.metrics.items() if not own.guardrail
        }
        """The metrics that decide nothing."""
        self.segments = SegmentMonitor(design) if design.segments else None
        self.drift = DriftCheck.start(design)
        # A metric has the main reward's counts, unless its missing values are left out.
        discarding = (track for track, own in design.guardrails.items() if own.missing == "discard")
        counted = [MAIN, *(track for track in discarding if not track.segment)]
        self.sample_ratios = {
            track: (SplitAlarm if joint_alarm else SampleRatio).start(len(design.arms)) for track in counted
        }

    @property
    def totals(self) -> Tally:
        return self.main.totals

    def on(self, track: Track) -> Estimator:
        """The estimator that knows the track's ratio and covariate. Of two on the main reward, one may use none."""
        if track != MAIN:
            return self.guardrails.get(track) or self.measured[track]
        other = self.guardrails.get(MAIN)
        return other if other and self.main.evidence and not self.main.evidence.takes_covariate else self.main

    def totals_of(self, track: Track) -> Tally:
        """A segment has these on every metric, though it has an estimator only where it has a guardrail."""
        if self.segments and track.segment and track not in self.guardrails:
            return self.segments.of(track.metric).totals.row(self.design.segmentation.places[track.segment])
        return self.on(track).totals

    def standings(self, estimator: Estimator) -> list[Standing] | None:
        """An arm that was announced has passed every bar for good, though a later look may show less.

        A reading within a period moves the standings only if it gives the answer.
        """
        policy = self._learner if isinstance(self._learner, Policy) else None
        answers = bool(policy and estimator.evidence and estimator.evidence.reading and policy.verdict())
        standings = estimator.standings(joint=bool(self.guardrails), so_far=answers)
        announced = {each.arm for each in policy.announced} if policy else ()
        return standings and [Standing.PASSED if arm in announced else own for arm, own in enumerate(standings)]

    def means(self, estimator: Estimator) -> Floats:
        """Two estimators of the main reward show the same means: those of the first that has a control."""
        other = self.guardrails.get(MAIN)
        if other is None or estimator not in (self.main, other):
            return estimator.means()
        return (other if self.main.design.control is None and other.design.control is not None else self.main).means()

    def fold(self, epoch: Epoch) -> None:
        """Fold the epoch into the estimates, the checks and the evidence."""
        estimators = (self.main, *self.guardrails.values(), *self.measured.values())
        for estimator in estimators:
            if epoch.restarts:
                estimator.restart()
            elif epoch.tally.count.any():  # Until more pulls come, those of an interrupted period are worth showing.
                estimator.drop_skipped()
        if self.segments:
            if epoch.restarts:
                self.segments.restart()
            self.segments.fold(epoch, dict.fromkeys(track.metric for track in (MAIN, *self.guardrails)))
        # Part of a chosen order need not have the whole's proportions.
        if epoch.whole or not self.reads_tapes:
            for track, alarm in self.sample_ratios.items():
                alarm.fold(epoch.shares, (own := epoch.of(track)).tally.count + own.missing)
        tested = epoch
        for track, estimator in ((MAIN, self.main), *self.guardrails.items()):
            estimator.count(epoch.of(track))
            tested = _defined(tested, track, estimator)
            adjusted = estimator.observe(tested.of(track))
            if self.drift and estimator is self.main:
                self.drift.fold(self.design, adjusted)
        self._learner.fold(tested)
        self.measure(epoch)
        if epoch.closes and epoch.closes.count:
            for estimator in estimators:
                estimator.close_period(skipped=bool(epoch.closes.skipped))

    def measure(self, epoch: Epoch) -> None:
        """Fold those of the epoch's metrics that decide nothing. They may come later than the rest of it."""
        for track, estimator in self.measured.items():
            if track in epoch.tracks and estimator.evidence:
                estimator.count(epoch.of(track))
                estimator.observe(tested := _defined(epoch.of(track), MAIN, estimator))
                estimator.evidence.fold(tested)
        if self.segments:
            self.segments.fold(epoch, (track.metric for track in self.measured))

    def summed(
        self, epoch: Epoch, metric: str | None, pulls: Observed, below: Floats | None, places: Ints | None
    ) -> Epoch:
        """The next epoch, with one metric's sums. `below` and `places` are as in `with_segment_sums`."""
        chosen: dict[Track, Bools | slice] = {Track(metric): slice(None)}
        if places is not None:
            epoch = with_segment_sums(self.design, epoch, metric, places, pulls.arms, pulls.rewards, below)
            for track in self.guardrails:
                if track.segment and track.metric == metric:
                    chosen[track] = (places == self.design.segmentation.places[track.segment]).any(axis=0)
        for track, rows in chosen.items():
            estimator, terms = self.on(track), None
            own = Observed(pulls.arms[rows], pulls.rewards[rows], pulls.covariates[rows])
            if estimator.ratio and below is not None:
                scores, terms = estimator.ratio.of_pulls(own.arms, own.rewards, below[rows])
                own = own._replace(rewards=scores)
            epoch = with_observed(epoch, track, own, replace(estimator.detail(own), terms=terms), tape=self.reads_tapes)
        return epoch

    def scored(self, epoch: Epoch) -> Epoch:
        """The next epoch, with each ratio's tally worked out from its terms. A cohort comes with only those."""
        for track in (MAIN, *epoch.tracks):
            own = epoch.of(track)
            if (terms := own.detail.terms) and (ratio := (estimator := self.on(track)).ratio):
                parts = (epoch.tracks.get(Track(term)) for term in estimator.design.reward.terms)
                above, below = ((part.detail if part else NO_DETAIL).cohort for part in parts)
                detail = replace(own.detail, cohort=above and below and ratio.cohort(terms, above, below))
                epoch = epoch.with_sums(track, ratio.tally(terms), own.missing, detail)
        return epoch

    def covariate_uses(self) -> dict[Track, CovariateUse]:
        """For each track that has learned from a covariate."""
        tracks = (MAIN, *(track for track in self.guardrails if not track.segment), *self.measured)
        return {track: use for track in tracks if (use := self.on(track).covariate_use())}

    def alarms(self) -> tuple[WarningDetail, ...]:
        """The sample-ratio alarm of the main reward, or else those of what only a guardrail rests on."""
        found = {track: alarm.warnings(self.design.arms) for track, alarm in self.sample_ratios.items()}
        within = segment_alarms(self.segments) if self.segments else ()
        return (
            found[MAIN]
            or within
            or tuple(
                replace(alarm, message=f"On {quoted(track.metric or '')}: {alarm.message}")
                for track, alarms in found.items()
                for alarm in alarms
            )
        )

    def save(self) -> bytes:
        """All that it and the evidence have learned."""
        return codec.encode(self._saved())

    def restore(self, state: bytes) -> Self:
        """Take over what `save` gave. Raises ValueError if it cannot be read."""
        self._restore(codec.decode(state, self._kind()))
        return self

    def _kind(self) -> Any:
        alarm: Any = type(self.sample_ratios[MAIN]) | None
        return _Saved[alarm]

    def _saved(self) -> _Saved[Any]:
        guardrails = (
            _Saved(b"", _record(own, self.sample_ratios.get(track))) for track, own in self.guardrails.items()
        )
        measured = (_Saved(own.evidence.save(), _record(own)) for own in self.measured.values() if own.evidence)
        main = _record(self.main, self.sample_ratios[MAIN], self.drift)
        return _Saved(
            self._learner.save(),
            main,
            tuple(map(codec.encode, guardrails)),
            tuple(map(codec.encode, measured)),
            segments=self.segments.save() if self.segments else None,
        )

    def _restore(self, saved: _Saved[Any]) -> None:
        self._learner.restore(saved.policy_state)
        _take_over(self.main, saved.monitor)
        if self.segments:
            self.segments.restore(saved.segments or b"")
        self.sample_ratios[MAIN], self.drift = saved.monitor.sample_ratio, saved.monitor.drift or self.drift
        for (track, estimator), state in zip(self.guardrails.items(), saved.guardrails, strict=True):
            record = codec.decode(state, self._kind()).monitor
            _take_over(estimator, record)
            if track != MAIN and track in self.sample_ratios:
                self.sample_ratios[track] = record.sample_ratio
        for estimator, state in zip(self.measured.values(), saved.measured, strict=True):
            part = codec.decode(state, _Saved[Any])
            _take_over(estimator, part.monitor)
            if estimator.evidence:
                estimator.evidence.restore(part.policy_state)


class Monitor(Measurement):
    def __init__(self, policy: Policy) -> None:
        """Start beside a policy that has no data."""
        parts = policy.evidence.parts if isinstance(policy, Betting) else []
        super().__init__(policy.design, policy, parts, joint_alarm=policy.traits.joint_alarm)
        self.policy = policy
        self.afresh: Measurement | None = None
        """Follows a rollout's holdout, on epochs of its own."""
        self.earlier: list[Measurement] = []
        """Those of the holdouts before it, oldest first."""

    def follow_rollout(self, *, holdout: bool) -> bool:
        """Start on another rollout. Says whether the one before had measured anything, and so is kept."""
        last, self.afresh = self.afresh, self._of_holdout() if holdout else None
        if last is None or not last.totals.count.any():
            return False
        self.earlier.append(last)
        return True

    def _of_holdout(self) -> Measurement:
        design = rollout_design(self.design)
        evidence = gauge(design)
        return Measurement(design, evidence, [evidence], joint_alarm=GAUGE.traits.joint_alarm)

    def _saved(self) -> _Saved[Any]:
        earlier = tuple(each.save() for each in self.earlier)
        return replace(super()._saved(), afresh=self.afresh.save() if self.afresh else None, earlier=earlier)

    def _restore(self, saved: _Saved[Any]) -> None:
        super()._restore(saved)
        self.afresh = self._of_holdout().restore(saved.afresh) if saved.afresh else None
        self.earlier = [self._of_holdout().restore(state) for state in saved.earlier]


def _defined(epoch: Epoch, track: Track, estimator: Estimator) -> Epoch:
    """Without the arms that have no ratio on the track, since those are not tested."""
    return epoch.without(estimator.ratio.undefined, track) if estimator.ratio else epoch


def _record(own: Estimator, alarm: object = None, drift: DriftCheck | None = None) -> _Record[object]:
    figures = own.averages, own.since_restart, own.closed
    return _Record(own.totals, own.missing, alarm, own.curves, own.overlaps, drift, own.ratio, *figures)


def _take_over(own: Estimator, record: _Record[Any]) -> None:
    own.totals, own.missing, own.curves = record.totals, record.missing, record.curves
    own.overlaps, own.ratio = record.overlaps, record.ratio
    own.averages, own.since_restart, own.closed = record.averages, record.since_restart, record.closed
