"""Version 1 of the evidence, as a policy that lacks only its allocation."""

from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from stoprule.policies.betting.v1 import claims, inversion, outlook
from stoprule.policies.betting.v1.bar_tests import BarTests
from stoprule.policies.betting.v1.best_tests import BestTests
from stoprule.policies.betting.v1.bounded_bets import BoundedRule
from stoprule.policies.betting.v1.normal_bets import ContinuousRule, SubGaussianRule
from stoprule.policies.betting.v1.past import Past
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.betting.v1.sample_ratio import SampleRatio
from stoprule.policies.betting.v1.tests import W
from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.readings import Alarm, Curves, Intervals, Outlook
from stoprule.policies.core.results import Guarantee
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.design.rewards import Tails
from stoprule.policies.policy import Policy, Verdict


@dataclass(frozen=True)
class _Saved(Generic[W]):
    """Only the arms that were tried, since against a bar most of thousands never are."""

    size: int
    arms: Ints
    past: Past
    wealths: W


class Bettor(Policy):
    version = 1

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.rule = self._new_rule()
        self.tests = self._new_tests()

    def fold(self, epoch: Epoch) -> None:
        epoch = self._oriented(epoch)
        self.tests.fold(epoch)
        self.rule.learn(self.rule.past.plus(epoch.tally))

    def verdict(self) -> Verdict | None:
        return self.tests.verdict()

    def save(self) -> bytes:
        past = self.rule.past
        arms = np.flatnonzero(self.tests.opened | (past.totals.count > 0))
        return codec.encode(_Saved(len(self.design.arms), arms, past.columns(arms), self.tests.columns(arms)))

    def restore(self, state: bytes) -> None:
        kind: Any = type(self.tests.wealths)
        saved, size = codec.decode(state, _Saved[kind]), len(self.design.arms)
        if saved.size != size or _shapes(saved.wealths) != _shapes(self.tests.columns(saved.arms)):
            raise ValueError("the wealths are not those of this design")
        self.tests = self._new_tests()
        self.tests.set_columns(saved.arms, saved.wealths)
        self.rule.learn(saved.past.placed(saved.arms, size))

    def claim(self, arm: int | None) -> str:
        return claims.claim(self.design, arm)

    def new_alarm(self) -> Alarm:
        return SampleRatio.start(len(self.design.arms))

    def assumptions(self) -> tuple[str, ...]:
        drift = (
            "Means may drift. The claim then says that it was so at some time, and delta covers an answer that is"
            " wrong throughout"
        )
        match self.design.goal.contest:
            case Contest.BAR:
                drift += '; for "none", because of one and the same arm.'
            case Contest.FIELD:
                drift += ", with one arm the best throughout."
        steady = ("Means are steady within each epoch.",) if self.needs_whole_epochs else ()
        return (*claims.reward_assumptions(self.design), *steady, drift)

    def outlook(self, shares: Floats) -> Outlook:
        return outlook.of(self.tests, shares if self.follows_weights else None)

    def has_faded(self, verdict: Verdict) -> bool:
        return outlook.has_faded(self.tests, verdict)

    def new_curves(self) -> Curves | None:
        return inversion.start(self.tests) if isinstance(self.tests, BarTests) else None

    def trace(self, curves: Curves, epoch: Epoch) -> None:
        if isinstance(self.tests, BarTests):
            inversion.trace(curves, self.tests, self._oriented(epoch))

    def intervals(self, curves: Curves | None) -> Intervals:
        known = Intervals(np.where(self.rule.ready, self.rule.variance, np.inf), self.rule.past.edge)
        if not curves or not isinstance(self.tests, BarTests):
            return known
        short, beyond = inversion.slack(curves, self.tests)
        return replace(known, short=short, beyond=beyond)

    @property
    def guarantee(self) -> Guarantee:
        return Guarantee.ASYMPTOTIC if self.design.reward.tails is Tails.UNKNOWN else Guarantee.EXACT

    @property
    def needs_whole_epochs(self) -> bool:
        return not self.design.reward.is_bounded and self.design.goal.threshold is None

    def _oriented(self, epoch: Epoch) -> Epoch:
        if not self.design.goal.minimize:
            return epoch
        return replace(epoch, tally=Tally(epoch.tally.count, -epoch.tally.mean, epoch.tally.squares))

    def _new_rule(self) -> Rule:
        match self.design.reward.tails:
            case Tails.BOUNDED:
                return BoundedRule(self.design)
            case Tails.SUB_GAUSSIAN:
                return SubGaussianRule(self.design)
            case Tails.UNKNOWN:
                return ContinuousRule(self.design)

    def _new_tests(self) -> BarTests | BestTests:
        match self.design.goal.contest:
            case Contest.BAR:
                return BarTests(self.design, self.rule)
            case Contest.FIELD:
                return BestTests(self.design, self.rule)


def _shapes(wealths: object) -> list[tuple[int, ...]]:
    return [part.shape for part in vars(wealths).values()]
