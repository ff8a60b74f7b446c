"""The policy `fixed` and its monitor, fed from a log."""

from dataclasses import replace

import numpy as np

from stoprule.policies.betting.policy import Fixed
from stoprule.policies.certificate import Grounds
from stoprule.policies.checks.covariate_checks import covariate_warnings
from stoprule.policies.core.claims import Reason
from stoprule.policies.core.details import Detail, Observed
from stoprule.policies.core.epochs import Epoch, Periods, SegmentSums, Situation, Tally
from stoprule.policies.core.results import Result
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.design.design import Design
from stoprule.policies.estimation.estimator import Estimator
from stoprule.policies.monitor import Monitor
from stoprule.policies.replay.findings import Measures
from stoprule.policies.replay.judgement import annotated, concluded
from stoprule.policies.replay.logs import BySegment, Cohort, Pulls, models_of
from stoprule.policies.replay.split_checks import design_shares
from stoprule.policies.segments.warnings import segment_warnings


class Replay:
    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.design, self.policy = design, Fixed(replace(design, policy="fixed"), Fixed.version)
        self.monitor = Monitor(self.policy)
        self.pulls = 0
        """Those that were folded."""
        self._shares, arms = design_shares(design), len(design.arms)
        self._situation = Situation(rng, np.zeros(arms), 2**62, np.zeros(arms, dtype=bool), self._shares)

    def epoch_length(self, growth: float) -> int:
        """As the server would have planned the next one, but at least this part of the pulls so far."""
        plan = self.policy.plan(self._situation)
        assert plan is not None  # No arm is retired.
        return max(plan.length, int(growth * self.pulls))

    def fold(self, cohort: Cohort, *, whole: bool = True) -> None:
        if cohort.shares is not None:
            self._shares = cohort.shares
        epoch = replace(Epoch.empty(self._shares), whole=whole)
        for track in models_of(self.design):
            if cohort.pulls:
                epoch = self._with_pulls(epoch, track, cohort.pulls)
            else:
                tally = cohort.of(track)
                detail = Detail(terms=cohort.terms.get(track) or None, extremes=cohort.extremes.get(track) or None)
                if np.isnan(tally.squares).any():  # A metric that decides nothing may lack a variance.
                    tally = Tally.empty(len(tally.count))
                epoch = epoch.with_sums(track, tally, (cohort.count - tally.count) * self._counts_worst(track), detail)
                epoch = self._with_segments(epoch, track, cohort.segments) if cohort.segments else epoch
        self.monitor.fold(epoch if cohort.pulls else self.monitor.scored(epoch))
        self.pulls += cohort.size

    def close(self, periods: Periods) -> None:
        epoch = replace(Epoch.empty(self._shares), closes=periods)
        for track in (*models_of(self.design), *self.design.guardrails):
            epoch = epoch.with_sums(track, epoch.tally, epoch.missing)
        self.monitor.fold(epoch)

    def result(self, reason: Reason) -> Result:
        """The answer as it stands, or else `reason` why there is none."""
        monitor = self.monitor
        scores = self.design.goal.sign * monitor.means(monitor.main)
        grounds, verdict = Grounds.of(self.policy, monitor.totals, self.pulls, scores), self.policy.verdict()
        result = concluded(grounds, verdict, self.policy.findings(ending=True), reason)
        drift = monitor.drift.warnings(self.policy.design) if monitor.drift else ()
        within = segment_warnings(monitor.segments) if monitor.segments else ()
        return annotated(result, warnings=(*drift, *within, *covariate_warnings(monitor.covariate_uses())))

    def measures(self, result: Result) -> tuple[Measures, dict[Track, Measures]]:
        """Those of the goal, and of the other tracks."""
        monitor = self.monitor

        def of(estimator: Estimator, *, tested: bool) -> Measures:
            standings = estimator.standings(joint=bool(self.design.guardrails)) if tested else None
            use, means = estimator.covariate_use(), monitor.means(estimator)
            certified = result.arms if estimator in (monitor.main, monitor.guardrails.get(MAIN)) else ()
            expected = {arm: estimator.expected_lift(means, self.design.arms.index(arm)) for arm in certified}
            return Measures(
                estimator.covered,
                *estimator.estimates(means),
                standings,
                use.variance_removed if use else None,
                expected,
            )

        further = monitor.guardrails | monitor.measured
        return of(monitor.main, tested=True), {
            track: of(estimator, tested=track in monitor.guardrails) for track, estimator in further.items()
        }

    def _counts_worst(self, track: Track) -> bool:
        tested = track == MAIN or track in self.design.guardrails
        return tested and self.design.missing_of(track.metric) == "worst"

    def _with_segments(self, epoch: Epoch, whole: Track, cohort: BySegment) -> Epoch:
        design, pairs, shape = self.design, cohort.sums[whole], cohort.count.shape
        tally = Tally.of_pairs(cohort.count.size, pairs).reshaped(shape)
        if np.isnan(tally.squares).any():
            return epoch
        terms, missing = None, (cohort.count - tally.count) * self._counts_worst(whole)
        if design.reward_of(whole.metric).terms:
            terms, tally = pairs or None, replace(SegmentSums.empty(*shape).tally, count=tally.count)
        for track in design.guardrails:
            if track.segment and track.metric == whole.metric:
                place = design.segmentation.places[track.segment]
                own = terms and replace(terms, key=terms.key % shape[1]).rows(terms.key // shape[1] == place)
                epoch = epoch.with_sums(track, tally.row(place), missing[place], Detail(terms=own or None))
        return replace(epoch, segments={**epoch.segments, whole.metric: SegmentSums(tally, missing, terms)})

    def _with_pulls(self, epoch: Epoch, track: Track, pulls: Pulls) -> Epoch:
        model = self.design.reward_of(track.metric)
        values, below = pulls.terms(model) if model.terms else (pulls.values[track], None)
        counted = ~np.isnan(values) | (below is None and self._counts_worst(track))
        observed = Observed(pulls.arms[counted], values[counted], pulls.covariates[counted])
        places = None if pulls.codes is None else self.design.segmentation.locate(pulls.codes[counted])
        return self.monitor.summed(epoch, track.metric, observed, None if below is None else below[counted], places)
