"""The default policy: betting evidence, with each pull sent where it brings the answer closest."""

from stoprule.policies.betting.allocation.bar_shares import bar_shares
from stoprule.policies.betting.allocation.best_shares import best_shares
from stoprule.policies.betting.bettor import Betting
from stoprule.policies.betting.v1.bar_tests import BarTests
from stoprule.policies.core.epochs import Plan, Situation


class Auto(Betting):
    name = "auto"
    version = 1
    advice = "Unless you have a reason not to. It is the default."

    def plan(self, situation: Situation) -> Plan | None:
        length = self.epoch_length(situation)
        if isinstance(self.tests, BarTests):
            shares = bar_shares(self.tests, situation, length)
        else:
            shares = best_shares(self.tests, situation)
        return None if shares is None else Plan(shares, length)
