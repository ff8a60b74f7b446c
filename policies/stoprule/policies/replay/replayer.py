"""The policy `fixed`, fed from a log."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stoprule.policies.certificate import abandon, certify
from stoprule.policies.core.details import Observed
from stoprule.policies.core.epochs import Epoch, Periods, Situation, Tally
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.design.design import Design
from stoprule.policies.monitoring.covariate_checks import covariate_warnings
from stoprule.policies.monitoring.drift_check import DriftCheck
from stoprule.policies.registry import create_policy
from stoprule.policies.replay.findings import Cohort
from stoprule.policies.replay.judgement import annotated
from stoprule.policies.replay.split_checks import design_shares
from stoprule.policies.summaries import with_observed


class Replay:
    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.policy = create_policy(replace(design, policy="fixed"))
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
        use = self.policy.evidence_on(None).covariate_use()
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
        observed: Mapping[str | None, Observed] | None = None,
    ) -> None:
        """If there is a covariate, `observed` has the cohort's pulls on each metric that takes part in the decision."""
        metrics = {name: (tally, self._missing) for name, tally in cohort.metrics.items()}
        epoch = Epoch(self._shares, cohort.tally, self._missing, whole, closes=closes, metrics=metrics)
        for name, own in (observed or {}).items():
            epoch = with_observed(epoch, name, own, self.policy.evidence_on(name))
        adjusted = replace(cohort, tally=self.policy.adjusted(epoch))
        self.policy.fold(epoch)
        self.used, self.adjusted = self.used + cohort, self.adjusted + adjusted
        if self._drift:
            self._drift.fold(self.policy.design, adjusted.tally)

    def result(self, assumption: str, reason: str) -> Result:
        """The answer as it stands, or else `reason` why there is none. The log's own assumption joins the policy's."""
        if verdict := self.policy.verdict():
            result = certify(self.policy, verdict, self.used.tally, self.pulls)
        else:
            result = abandon(self.policy, Outcome.INCONCLUSIVE, reason, self.used.tally, self.pulls)
        assumptions = "Arms were drawn at random with the weights given.", assumption
        drift = self._drift.warnings(self.policy.design) if self._drift else ()
        covariate = covariate_warnings(self.policy.covariate_uses())
        return annotated(result, assumptions=assumptions, warnings=(*drift, *covariate))
