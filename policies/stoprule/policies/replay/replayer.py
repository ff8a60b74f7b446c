"""The policy `fixed`, fed from a log."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stoprule.policies.betting.policy import Fixed
from stoprule.policies.certificate import Grounds
from stoprule.policies.checks.covariate_checks import covariate_warnings
from stoprule.policies.checks.drift_check import DriftCheck
from stoprule.policies.core.claims import Reason
from stoprule.policies.core.details import Observed
from stoprule.policies.core.epochs import Epoch, Periods, Situation, Tally, TrackSums
from stoprule.policies.core.readings import CovariateUse
from stoprule.policies.core.results import Result
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.design.design import Design
from stoprule.policies.replay.findings import Cohort
from stoprule.policies.replay.judgement import annotated
from stoprule.policies.replay.split_checks import design_shares
from stoprule.policies.summaries import with_observed


class Replay:
    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.policy = Fixed(replace(design, policy="fixed"), Fixed.version)
        arms = len(design.arms)
        self.nothing = Cohort(None, Tally.empty(arms), dict.fromkeys(design.metrics, Tally.empty(arms)))
        self.used = self.nothing
        """All that was folded."""
        self.adjusted = self.nothing
        """The same, less what a covariate explains of the main reward."""
        self._shares, self._missing = design_shares(design), np.zeros(arms, dtype=np.int64)
        self._drift = DriftCheck.start(design)
        self._situation = Situation(rng, np.zeros(arms), 2**62, self._missing > 0, self._shares)

    @property
    def pulls(self) -> int:
        return int(self.used.tally.count.sum())

    @property
    def variance_removed(self) -> float | None:
        use = self._covariate_uses().get(MAIN)
        return use.variance_removed if use else None

    def epoch_length(self, growth: float) -> int:
        """As the server would have planned the next one, but at least this part of the pulls so far."""
        plan = self.policy.plan(self._situation)
        assert plan is not None  # No arm is retired.
        return max(plan.length, int(growth * self.pulls))

    def fold(
        self,
        cohort: Cohort,
        *,
        whole: bool = True,
        closes: Periods | None = None,
        observed: Mapping[Track, Observed] | None = None,
    ) -> None:
        """If the evidence needs more than sums, `observed` has the cohort's pulls on each metric that decides."""
        tracks = {Track(name): TrackSums(tally, self._missing) for name, tally in cohort.metrics.items()}
        epoch = Epoch(self._shares, cohort.tally, self._missing, whole, closes=closes, tracks=tracks)
        for track, own in (observed or {}).items():
            epoch = with_observed(epoch, track, own, self.policy.evidence.detail(track, own))
        adjusted = replace(cohort, tally=self.policy.evidence.main.adjusted(epoch))
        self.policy.fold(epoch)
        self.used, self.adjusted = self.used + cohort, self.adjusted + adjusted
        if self._drift:
            self._drift.fold(self.policy.design, adjusted.tally)

    def result(self, assumption: str, reason: Reason) -> Result:
        """The answer as it stands, or else `reason` why there is none. The log's own assumption joins the policy's."""
        grounds, verdict = Grounds.of(self.policy, self.used.tally, self.pulls), self.policy.verdict()
        result = grounds.certify(verdict) if verdict else grounds.abandon(reason)
        assumptions = "Arms were drawn at random with the weights given.", assumption
        drift = self._drift.warnings(self.policy.design) if self._drift else ()
        covariate = covariate_warnings(self._covariate_uses())
        return annotated(result, assumptions=assumptions, warnings=(*drift, *covariate))

    def _covariate_uses(self) -> dict[Track, CovariateUse]:
        parts = zip(self.policy.design.questions, self.policy.evidence.parts, strict=True)
        return {asked.track: use for asked, part in parts if (use := part.covariate_use())}
