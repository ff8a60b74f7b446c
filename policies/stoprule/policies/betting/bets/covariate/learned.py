"""All that the evidence on one metric has learned of the covariate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stoprule.policies.betting.bets.base import Adjustment
from stoprule.policies.betting.bets.covariate.balance import Balance
from stoprule.policies.betting.bets.covariate.predictor import Predictor, cohort_profile, fit
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.core.details import Detail
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.readings import CovariateUse
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import Tails


def can_use_covariate(design: Design) -> bool:
    """A threshold would need the covariate's true mean, and a promised sigma says nothing of the residuals."""
    return design.goal.threshold is None and design.reward.tails is not Tails.SUB_GAUSSIAN


@dataclass(frozen=True)
class Learned:
    """It is stored, from the first epoch that has a covariate."""

    profile: Pairs | None
    cohorts: bool
    """Whether the latest covariates came as sums."""
    residuals: Past
    """Oriented."""
    balance: Balance
    squares: tuple[float, float] = (0, 0)
    """Within the arms and epochs since the first shift: those of the rewards, and those of the residuals."""
    adjusted: int = 0
    """The rewards that have had a shift."""


@dataclass(frozen=True)
class Covariates:
    design: Design
    learned: Learned

    @classmethod
    def start(cls, design: Design, past: Past) -> Self:
        return cls(design, Learned(None, False, past, Balance.start(len(design.arms))))

    @cached_property
    def predictor(self) -> Predictor | None:
        """A covariate that failed the balance test is no longer used."""
        learned = self.learned
        if learned.profile is None or learned.balance.uneven.any():
            return None
        return fit(learned.profile, self.design.reward, cohorts=learned.cohorts)

    @property
    def adjustment(self) -> Adjustment:
        low, high = self.predictor.limits if self.predictor else (0.0, 0.0)
        return Adjustment(self.learned.residuals, (-high, -low) if self.design.goal.minimize else (low, high))

    def residuals(self, detail: Detail) -> Pairs | None:
        """An epoch's residuals, oriented, if it has any."""
        if not self.predictor:
            return None
        cohort = detail.cohort
        residuals = self.predictor.cohort_residuals(cohort, self.design.reward) if cohort else detail.residuals
        return residuals.negated() if residuals and self.design.goal.minimize else residuals

    def plus(self, detail: Detail, settled: Epoch) -> Learned:
        """After an epoch that came with this detail. `settled` is the epoch as it was bet on."""
        learned, tally = self.learned, settled.residual_tally
        if news := cohort_profile(detail.cohort) if detail.cohort else detail.profile:
            profile = learned.profile + news if learned.profile else news
            learned = replace(learned, profile=profile, cohorts=bool(detail.cohort))
        if residuals := settled.detail.residuals:
            balance = learned.balance.plus(settled.shares / settled.shares.sum(), residuals)
            learned = replace(learned, balance=balance, adjusted=learned.adjusted + int(tally.count.sum()))
        if learned.adjusted:
            plain, left = learned.squares
            learned = replace(learned, squares=(plain + settled.tally.squares.sum(), left + tally.squares.sum()))
        # A first cohort was not adjusted, but shows what the next ones will leave. A period values past epochs at
        # that variance too, so there it must be the one that they had.
        if detail.cohort and not self.predictor and not self.design.period:
            hindsight = Detail(Covariates(self.design, learned).residuals(detail))
            tally = replace(settled, detail=hindsight).residual_tally
        return replace(learned, residuals=learned.residuals.plus(tally))

    def use(self) -> CovariateUse:
        (plain, left), uneven = self.learned.squares, np.flatnonzero(self.learned.balance.uneven).tolist()
        removed = float(1 - left / plain) if plain else 0.0
        return CovariateUse(removed, self.learned.adjusted, tuple(self.design.arms[arm] for arm in uneven))
