"""What `auto` and `fixed` share: the evidence, and the length of an epoch."""

import math
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from stoprule.policies.betting.v1 import claims
from stoprule.policies.betting.v1.bar_tests import BarTests
from stoprule.policies.betting.v1.best_tests import BestTests
from stoprule.policies.betting.v1.bounded_bets import BoundedRule
from stoprule.policies.betting.v1.normal_bets import ContinuousRule, SubGaussianRule
from stoprule.policies.betting.v1.past import Past
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.betting.v1.tests import W
from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.epochs import Epoch, Situation, Tally
from stoprule.policies.core.results import Guarantee
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.design.rewards import Tails
from stoprule.policies.policy import Policy, Verdict

GROWTH, LEAST_GROWTH, MOST_GROWTH = 0.009, 0.005, 0.06
"""An epoch's length as a part of the pulls so far: for each nat that is still needed, at least, and at most.

A wealth counts only at the end of an epoch, so short epochs pay near the finish. Before that they only cost time.
"""
SEARCH_GROWTH = 0.015
"""The most, against a bar with many arms."""
SHORTEST_EPOCH = 12


@dataclass(frozen=True)
class _Saved(Generic[W]):
    """Only the arms that were tried, since against a bar most of thousands never are."""

    size: int
    arms: Ints
    past: Past
    wealths: W


class Betting(Policy):
    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.rule = _rule(design)
        self.tests = (BestTests if design.goal.contest is Contest.FIELD else BarTests)(design, self.rule)

    def epoch_length(self, situation: Situation) -> int:
        arms, pending = len(self.design.arms), float(situation.pending.sum())
        if isinstance(self.tests, BestTests):  # It cannot end before every arm has been tried.
            shortest, most = arms // 4, MOST_GROWTH
        else:  # A search must drop an arm soon after it looks bad, but a fold's work grows with the arms.
            shortest = max(math.isqrt(arms), int(self.tests.opened.sum()) // 2)
            most = min(max(SEARCH_GROWTH, 0.3 / arms), MOST_GROWTH)
        pulls, growth = self.rule.seen + pending, min(max(GROWTH * self.tests.shortfall(), LEAST_GROWTH), most)
        # Little is gained by looking more often than rewards bring news, or than they arrive.
        quiet = min(self.rule.lull, pulls * min(8 * growth, 0.25))
        return min(situation.limit, int(max(SHORTEST_EPOCH, shortest, pulls * growth, quiet, pending / 10)))

    def fold(self, epoch: Epoch) -> None:
        if self.design.goal.minimize:
            epoch = replace(epoch, tally=Tally(epoch.tally.count, -epoch.tally.mean, epoch.tally.squares))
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
        self.tests = type(self.tests)(self.design, self.rule)
        self.tests.set_columns(saved.arms, saved.wealths)
        self.rule.learn(saved.past.placed(saved.arms, size))

    def assumptions(self) -> tuple[str, ...]:
        drift = (
            "Means may drift. The claim then says that it was so at some time, and delta covers an answer that is"
            " wrong throughout"
        )
        if isinstance(self.tests, BestTests):
            drift += ", with one arm the best throughout."
        else:
            drift += '; for "none", because of one and the same arm.'
        steady = ("Means are steady within each epoch.",) if self.needs_whole_epochs else ()
        return (*claims.reward_assumptions(self.design), *steady, drift)

    @property
    def guarantee(self) -> Guarantee:
        return Guarantee.ASYMPTOTIC if self.design.reward.tails is Tails.UNKNOWN else Guarantee.EXACT

    @property
    def needs_whole_epochs(self) -> bool:
        return not self.design.reward.is_bounded and self.design.goal.threshold is None


def _shapes(wealths: object) -> list[tuple[int, ...]]:
    return [part.shape for part in vars(wealths).values()]


def _rule(design: Design) -> Rule:
    match design.reward.tails:
        case Tails.BOUNDED:
            return BoundedRule(design)
        case Tails.SUB_GAUSSIAN:
            return SubGaussianRule(design)
        case Tails.UNKNOWN:
            return ContinuousRule(design)
