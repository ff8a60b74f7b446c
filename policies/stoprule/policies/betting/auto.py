"""The default policy: betting evidence, with each pull sent where it brings the answer closest."""

from functools import partial

from stoprule.policies.betting.allocation.bar_shares import bar_shares
from stoprule.policies.betting.allocation.best_shares import best_shares
from stoprule.policies.betting.allocation.epoch_length import epoch_length
from stoprule.policies.betting.allocation.foresight import foreseen, steered
from stoprule.policies.betting.allocation.guarded_shares import guarded_shares
from stoprule.policies.betting.allocation.period_shares import fitted, period_shares
from stoprule.policies.betting.allocation.search_shares import search_plan
from stoprule.policies.betting.rehearsal.imitation import rehearse
from stoprule.policies.betting.v1.bar_tests import BarTests
from stoprule.policies.betting.v1.best_tests import BestTests
from stoprule.policies.betting.v1.bettor import Bettor
from stoprule.policies.betting.v2.evidence import StandingBettor
from stoprule.policies.betting.v2.guardrails import Guarded
from stoprule.policies.core.epochs import Plan, Situation
from stoprule.policies.core.readings import Prospects
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Policy


class FirstAuto(Bettor):
    name = "auto"
    advice = "Unless you have a reason not to. It is the default."

    def plan(self, situation: Situation) -> Plan | None:
        length = epoch_length(self.tests, situation)
        match self.tests:
            case BarTests():
                shares = bar_shares(self.tests, situation, length)
            case BestTests():
                shares = best_shares(self.tests, situation)
        return None if shares is None else Plan(shares, length)

    def prospects(self, situation: Situation) -> Prospects | None:
        return rehearse(self, situation, even=False)


class GuardedAuto(Guarded):
    name = FirstAuto.name

    def plan(self, situation: Situation) -> Plan | None:
        length = max(epoch_length(part.tests, situation) for _, part in self.parts)
        shares = guarded_shares(self, situation, length)
        return None if shares is None else steered(self, situation, fitted(self.main, Plan(shares, length), situation))

    def prospects(self, situation: Situation) -> Prospects | None:
        return foreseen(self, situation, partial(rehearse, even=False))


class Auto(StandingBettor, FirstAuto):
    @classmethod
    def create(cls, design: Design, seed: int) -> Policy:
        return GuardedAuto(design) if design.guardrails else cls(design)

    def prospects(self, situation: Situation) -> Prospects | None:
        return foreseen(self, situation, partial(rehearse, even=False))

    def plan(self, situation: Situation) -> Plan | None:
        if isinstance(self.tests, BarTests) and self.tests.control is None and not self.design.period:
            return steered(self, situation, search_plan(self.tests, situation))
        if not (tests := self.period_tests):
            return steered(self, situation, super().plan(situation))
        shares = period_shares(tests, situation)
        return None if shares is None else fitted(self, Plan(shares, epoch_length(tests, situation)), situation)
