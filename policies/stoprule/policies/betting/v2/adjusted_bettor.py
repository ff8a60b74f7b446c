"""Version 1's bettor, with centres that follow each pull's covariate (section 13)."""

from dataclasses import replace

import numpy as np

from stoprule.policies.betting.v1.bettor import Bettor
from stoprule.policies.betting.v2.covariates import Covariates, Learned, can_use_covariate
from stoprule.policies.betting.v2.first_cohort import is_first_cohort
from stoprule.policies.betting.v2.predictor import profile_of
from stoprule.policies.betting.v2.residual_bets import ResidualRule
from stoprule.policies.betting.v2.residual_means import ResidualMeanRule
from stoprule.policies.core.details import NO_DETAIL, Detail, Observed, binned
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.readings import CovariateUse, Curves, Intervals


class AdjustedBettor(Bettor):
    covariates: Covariates | None = None
    """None until an epoch has a covariate that this design can use."""

    @property
    def learned(self) -> Learned | None:
        return self.covariates.learned if self.covariates else None

    def detail(self, observed: Observed) -> Detail:
        if not self.covariates and (np.isnan(observed.covariates).all() or not can_use_covariate(self.design)):
            return NO_DETAIL
        predictor = self.covariates.predictor if self.covariates and len(observed.arms) else None
        residuals = binned(observed, predictor.shifts(observed.covariates)) if predictor else None
        return Detail(residuals, profile_of(observed) or None)

    def fold(self, epoch: Epoch) -> None:
        detail, covariates = epoch.detail, self.covariates
        if not covariates and (detail.profile or detail.cohort) and can_use_covariate(self.design):
            covariates = Covariates.start(self.design, self.rule.past)
        learned = covariates.plus(detail, self._oriented(epoch)) if covariates else None
        super().fold(epoch)
        self._adopt(learned)

    def adjusted(self, epoch: Epoch) -> Tally:
        if not self.covariates:
            return epoch.tally
        left, count = self._oriented(epoch).residual_tally, epoch.tally.count
        mean = self.design.goal.sign * left.mean
        level = count @ (epoch.tally.mean - mean) / max(int(count.sum()), 1)
        return Tally(count, np.where(count > 0, mean + level, 0), left.squares)

    def covariate_use(self) -> CovariateUse | None:
        return self.covariates.use() if self.covariates else None

    def intervals(self, curves: Curves | None) -> Intervals:
        known, rule = super().intervals(curves), self.rule
        if not isinstance(rule, ResidualMeanRule):
            return known
        # An arm's own mean gains nothing from a covariate.
        return replace(known, variance=np.where(rule.ready, rule.plain_variance, np.inf))

    def _adopt(self, learned: Learned | None) -> None:
        """Base the coming bets on this, and rank the arms by their residuals."""
        if learned and isinstance(rule := self.rule, ResidualRule | ResidualMeanRule):
            self.covariates = Covariates(self.design, learned)
            rule.adjustment = self.covariates.adjustment
            rule.learn(replace(rule.past, edge=learned.residuals.edge))

    def _oriented(self, epoch: Epoch) -> Epoch:
        """Its detail is then only the residuals that the bets may use."""
        epoch = super()._oriented(epoch)
        if not epoch.detail:
            return epoch
        if not self.covariates or is_first_cohort(self.rule.seen, epoch):
            return replace(epoch, detail=NO_DETAIL)
        return replace(epoch, detail=Detail(self.covariates.residuals(epoch.detail)))
