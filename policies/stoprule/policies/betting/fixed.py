"""The user's own split, judged by the same evidence as `auto`."""

import numpy as np

from stoprule.policies.betting.allocation.epoch_length import epoch_length
from stoprule.policies.betting.allocation.period_shares import fitted
from stoprule.policies.betting.v1.bettor import Bettor
from stoprule.policies.betting.v2.evidence import StandingBettor
from stoprule.policies.core.epochs import Plan, Situation


class FirstFixed(Bettor):
    name = "fixed"
    advice = "You must set the split yourself, as in a gradual rollout."
    follows_weights = True

    def plan(self, situation: Situation) -> Plan | None:
        weights = np.ones(len(self.design.arms)) if situation.weights is None else situation.weights
        shares = weights * ~situation.retired
        if not shares.any() or (situation.retired.any() and self.tests.is_blocked(situation.retired)):
            return None
        return Plan(shares / shares.sum(), epoch_length(self.tests, situation))


class Fixed(StandingBettor, FirstFixed):
    def plan(self, situation: Situation) -> Plan | None:
        plan = super().plan(situation)
        return fitted(self, plan, situation) if plan and self.design.period else plan
