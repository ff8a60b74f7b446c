"""Bets on `Continuous` rewards less the shifts that their covariates predict (section 13)."""

from dataclasses import replace

import numpy as np

from stoprule.policies.betting.v1.normal_bets import ContinuousRule
from stoprule.policies.betting.v1.nulls import Nulls
from stoprule.policies.betting.v2.covariates import Adjustment
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.errors import LARGEST
from stoprule.policies.design.design import Design

LAPSE = 2
"""An epoch pays for more variance once the part that its covariates leave is this many times 1 / sqrt(n) above the
usual. Less guards sooner against covariates that stop coming, and costs pulls while they come."""


class ResidualMeanRule(ContinuousRule):
    """With an adjustment, `variance` is that of the residuals."""

    adjustment: Adjustment | None = None
    plain_variance: Floats
    """That of the rewards themselves."""

    def __init__(self, design: Design) -> None:
        self._of_residuals = ContinuousRule(design)
        super().__init__(design)

    def _estimate(self) -> None:
        super()._estimate()
        self.plain_variance = self.variance
        if self.adjustment:
            own, residuals = self._of_residuals, self.adjustment.residuals
            # The residuals' squares fall as the fit gets better, which is no reason to doubt them.
            own.learn(replace(residuals, surprise=np.minimum(residuals.surprise, self.past.surprise)))
            # While their variance is in doubt, they are taken to vary no less than the rewards, and seldom more.
            plain = self.past.totals.squares
            most = self.variance * np.maximum(residuals.totals.squares / np.where(plain > 0, plain, np.inf), 1)
            self.variance = np.where(own.ready, np.minimum(own.variance, most), most)

    def _blend(self, nulls: Nulls, plain: Floats, residual: Floats) -> Floats:
        """Each leg takes off such a part of its shifts that their unknown mean cancels in the excess."""
        if not self.adjustment:
            return plain
        size = np.abs(nulls.weights)
        part = size.min(axis=0) / size
        return np.asarray((1 - part) * plain + part * residual)

    def leg_means(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        return self._blend(nulls, epoch.tally.mean[arms], epoch.residual_tally.mean[arms])

    def leg_variances(self, nulls: Nulls, arms: Ints) -> Floats:
        """A variance is convex, so the blend's is at most this."""
        return self._blend(nulls, self.plain_variance[arms], self.variance[arms])

    def _variances(self, nulls: Nulls, arms: Ints) -> tuple[Floats, Bools | bool]:
        variances, reliable = super()._variances(nulls, arms)
        return np.maximum(variances, nulls.weights**2 * self.leg_variances(nulls, arms)), reliable

    def gains(self, nulls: Nulls, arms: Ints, epoch: Epoch) -> Floats:
        if not self.adjustment:
            return super().gains(nulls, arms, epoch)
        gaps, noise, usable = self._bets(nulls, arms, epoch)
        plain, residual, count = epoch.tally, epoch.residual_tally, np.maximum(epoch.tally.count, 1)
        own, left = (
            tally.squares / count + (tally.mean - centre) ** 2
            for tally, centre in ((plain, self.centre), (residual, self._of_residuals.centre))
        )

        def of_excess(plain: Floats, residual: Floats) -> Floats:
            by_leg = self._blend(nulls, plain[arms], residual[arms])
            return np.asarray((nulls.weights**2 * by_leg / count[arms]).sum(axis=0))

        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            # Covariates may stop coming, or stop telling. The epoch then pays for the variance that they left.
            part = np.where(plain.squares > 0, residual.squares / plain.squares, 1)
            part = part * np.maximum(1 - LAPSE * min(1, 2 * abs(1 - part).max()) / np.sqrt(count), 0)
            expected = np.maximum(noise, of_excess(self.plain_variance, self.plain_variance * part))
            cost = gaps * ((2 * expected + of_excess(own, left)) / noise / 6)[..., None]
            gains = gaps / noise[..., None] * (nulls.excess(self.leg_means(nulls, arms, epoch))[..., None] - cost)
        return np.where(usable[..., None], np.clip(gains, -LARGEST, LARGEST), 0)
