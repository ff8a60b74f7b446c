"""Version 2 of the evidence, as a policy that lacks only its allocation."""

from dataclasses import dataclass, replace
from typing import Any, Generic, TypeAlias, TypeVar

from stoprule.policies.betting.v1.bar_tests import ABOVE
from stoprule.policies.betting.v1.normal_bets import SubGaussianRule
from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.betting.v2 import wording
from stoprule.policies.betting.v2.adjusted_bettor import AdjustedBettor
from stoprule.policies.betting.v2.blind_bets import FOR_CENTRES, BlindRule
from stoprule.policies.betting.v2.covariates import Learned
from stoprule.policies.betting.v2.first_cohort import CohortRule
from stoprule.policies.betting.v2.pair_tests import PairTests
from stoprule.policies.betting.v2.period_bets import (
    BoundedPeriodRule,
    ContinuousPeriodRule,
    PeriodRule,
    SubGaussianPeriodRule,
)
from stoprule.policies.betting.v2.period_tests import PeriodBarTests, PeriodBestTests
from stoprule.policies.betting.v2.search_weights import weigh_for_search
from stoprule.policies.betting.v2.split_alarm import SplitAlarm
from stoprule.policies.betting.v2.standing_tests import StandingBarTests, StandingBestTests
from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.epochs import Epoch, Periods
from stoprule.policies.core.readings import Alarm, Curves, Intervals, Standing
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.design.rewards import Tails
from stoprule.policies.policy import Scope, Verdict

N = TypeVar("N")
StandingTests: TypeAlias = StandingBarTests | StandingBestTests | PairTests
PeriodTests: TypeAlias = PeriodBarTests | PeriodBestTests


@dataclass(frozen=True)
class _Saved(Generic[N]):
    first_version: bytes
    notes: N
    periods: Periods
    covariates: Learned | None = None
    excused: Floats | None = None


class StandingBettor(AdjustedBettor):
    version = 2
    uses_early_rewards = folds_min_duration = states_cohort_timing = True
    scope = Scope(period=True, metrics=True, added_arms=True)
    tests: StandingTests

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        if not design.period:
            weigh_for_search(self.rule.grid, design)
        self.periods = Periods(0)
        """Those that have closed."""

    @property
    def period_tests(self) -> PeriodTests | None:
        """The tests, if the design has a period."""
        return self.tests if isinstance(self.tests, PeriodTests) else None

    def fold(self, epoch: Epoch) -> None:
        if isinstance(self.rule, CohortRule):
            self.rule.excuse(epoch)
        super().fold(epoch)
        if epoch.closes and (tests := self.period_tests):
            self.periods += epoch.closes
            tests.close()

    def verdict(self) -> Verdict | None:
        verdict = super().verdict()
        if not verdict or not self.design.period:
            return verdict
        nulls = (replace(test, null=f"{test.null.removesuffix('.')}, on average.") for test in verdict.evidence)
        return Verdict(verdict.arm, tuple(nulls))

    def save(self) -> bytes:
        excused = self.rule.excused if isinstance(self.rule, CohortRule) else None
        return codec.encode(_Saved(super().save(), self.tests.notes, self.periods, self.learned, excused))

    def restore(self, state: bytes) -> None:
        kind: Any = type(self.tests.notes)
        saved = codec.decode(state, _Saved[kind])
        super().restore(saved.first_version)
        self.tests.notes, self.periods = saved.notes, saved.periods
        self._adopt(saved.covariates)
        if isinstance(self.rule, CohortRule):
            self.rule.excused = saved.excused

    def claim(self, arm: int | None) -> str:
        claim = super().claim(arm)
        return " ".join([wording.on_average(claim, self.periods), *self.absences(arm)]) if self.design.period else claim

    def assumptions(self) -> tuple[str, ...]:
        *others, _ = super().assumptions()
        covariate = (wording.COVARIATE,) if self.learned and self.learned.adjusted else ()
        return (*others, *covariate, wording.drift_assumption(self.design))

    def absences(self, answer: int | None) -> tuple[str, ...]:
        """What a claim must add if some of its tests cover fewer than all the periods."""
        tests = self.period_tests
        return wording.absences(self.design, tests.periods_of(answer), self.periods) if tests else ()

    def new_alarm(self) -> Alarm:
        return SplitAlarm.start(len(self.design.arms))

    def standings(self) -> tuple[Standing, ...] | None:
        if not isinstance(self.tests, StandingBarTests):
            return None
        passed, failed = self._decided(self.tests)
        return tuple(
            Standing.PASSED if above else Standing.FAILED if below else Standing.OPEN
            for above, below in zip(passed.tolist(), failed.tolist(), strict=True)
        )

    def _decided(self, tests: StandingBarTests) -> tuple[Bools, Bools]:
        """The arms that have passed the bar, and those that are out."""
        return tests.wealths.peak[ABOVE] >= tests.wealths.above_threshold, tests.candidates & ~tests.live

    def new_curves(self) -> Curves | None:
        return None if self.design.period else super().new_curves()

    def intervals(self, curves: Curves | None) -> Intervals:
        return super().intervals(self.tests.notes.curves if isinstance(self.tests, PeriodBarTests) else curves)

    def _new_rule(self) -> Rule:
        design = self.design
        match design.reward.tails:
            case Tails.BOUNDED:
                return BoundedPeriodRule(design) if design.period else BlindRule(design)
            case Tails.SUB_GAUSSIAN:
                return SubGaussianPeriodRule(design) if design.period else SubGaussianRule(design)
            case Tails.UNKNOWN:
                return ContinuousPeriodRule(design) if design.period else CohortRule(design)

    def _new_tests(self) -> StandingTests:
        design, rule = self.design, self.rule
        part = 1 - FOR_CENTRES * (design.reward.is_bounded and design.goal.threshold is None)
        match design.goal.contest:
            case Contest.BAR if isinstance(rule, PeriodRule):
                return PeriodBarTests(design, rule, part)
            case Contest.BAR:
                return StandingBarTests(design, rule, part)
            case Contest.FIELD if isinstance(rule, PeriodRule):
                return PeriodBestTests(design, rule, part)
            case Contest.FIELD:
                return StandingBestTests(design, rule, part)
