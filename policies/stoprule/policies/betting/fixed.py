"""The user's own split, judged by the same evidence as `auto`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from stoprule.policies.betting.allocation.epoch_length import epoch_length
from stoprule.policies.betting.allocation.foresight import foreseen
from stoprule.policies.betting.allocation.period_shares import fitted
from stoprule.policies.betting.rehearsal.imitation import rehearse
from stoprule.policies.betting.v1.bettor import Bettor
from stoprule.policies.betting.v2.evidence import StandingBettor
from stoprule.policies.betting.v2.guardrails import Guarded
from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.epochs import Plan, Situation
from stoprule.policies.core.readings import Prospects
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Policy


class FirstFixed(Bettor):
    name = "fixed"
    advice = "You must set the split yourself, as in a gradual rollout."
    follows_weights = True

    def plan(self, situation: Situation) -> Plan | None:
        shares = _split(situation, self.tests.is_blocked)
        return None if shares is None else Plan(shares, epoch_length(self.tests, situation))

    def prospects(self, situation: Situation) -> Prospects | None:
        return rehearse(self, situation, even=True)


class GuardedFixed(Guarded):
    name = FirstFixed.name
    follows_weights = True

    def plan(self, situation: Situation) -> Plan | None:
        shares = _split(situation, self.is_blocked)
        length = max(epoch_length(part.tests, situation) for _, part in self.parts)
        return None if shares is None else fitted(self.main, Plan(shares, length), situation)

    def prospects(self, situation: Situation) -> Prospects | None:
        return foreseen(self, situation, partial(rehearse, even=True))


class Fixed(StandingBettor, FirstFixed):
    @classmethod
    def create(cls, design: Design, seed: int) -> Policy:
        return GuardedFixed(design) if design.guardrails else cls(design)

    def prospects(self, situation: Situation) -> Prospects | None:
        return foreseen(self, situation, partial(rehearse, even=True))

    def plan(self, situation: Situation) -> Plan | None:
        plan = super().plan(situation)
        return plan and fitted(self, plan, situation)


def _split(situation: Situation, is_blocked: Callable[[Bools], bool]) -> Floats | None:
    weights = np.ones(len(situation.retired)) if situation.weights is None else situation.weights
    shares: Floats = weights * ~situation.retired
    if not shares.any() or (situation.retired.any() and is_blocked(situation.retired)):
        return None
    return shares / float(shares.sum())
