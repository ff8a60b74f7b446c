"""One decision over several metrics: an arm qualifies if it passes the goal and every guardrail (section 9)."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from stoprule.policies.betting.v1 import claims
from stoprule.policies.betting.v1.bar_tests import ABOVE, BELOW, BarTests, split_delta
from stoprule.policies.betting.v1.tests import MOST_LISTED
from stoprule.policies.betting.v2 import wording
from stoprule.policies.betting.v2.blind_bets import FOR_CENTRES
from stoprule.policies.betting.v2.covariates import can_use_covariate
from stoprule.policies.betting.v2.evidence import StandingBettor, StandingTests
from stoprule.policies.betting.v2.pair_tests import PairTests
from stoprule.policies.betting.v2.standing_tests import StandingBarTests, StandingBestTests
from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.epochs import Epoch, Situation, Tally
from stoprule.policies.core.readings import Alarm, Curves, Intervals, Outlook, Standing
from stoprule.policies.core.results import Evidence, Guarantee
from stoprule.policies.design.design import SMALLEST_DELTA, Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.policy import Policy, Verdict


@dataclass(frozen=True)
class Levels:
    above: float
    """Of each test that an arm passes a bar."""
    below: float
    """Of each test that it does not."""
    pair: float
    """Of each test that the answer holds off another arm."""


def joint_levels(contest: Contest, delta: float, candidates: int, bars: int) -> Levels:
    """A wrong arm needs one particular null rejected, so no test of it pays for the number of bars.

    A good arm can be put out by any of them, so those tests share their level.
    """
    match contest:
        case Contest.BAR:
            above, below = split_delta(delta, candidates)
            # Evenly, any K - 1 of the levels add up to less than the largest K - 1 of those of section 4.
            return Levels(float(above.mean()), below / bars, 0)
        case Contest.FIELD:
            return Levels(delta / 3 / candidates, delta / 3 / bars, delta / 3 / (candidates - 1))


class Part(StandingBettor):
    """The evidence on one metric, at the levels of the joint decision."""

    name = "part"

    def __init__(self, design: Design, levels: Levels) -> None:
        self._levels = levels
        super().__init__(design)

    def plan(self, situation: Situation) -> None:
        """The joint policy plans for all."""

    def _decided(self, tests: StandingBarTests) -> tuple[Bools, Bools]:
        above, below = tests.wealths.now
        return above >= tests.wealths.above_threshold, below >= tests.below_threshold

    def _new_tests(self) -> StandingTests:
        tests = super()._new_tests()
        if isinstance(tests, StandingBestTests):
            tests = PairTests(self.design, self.rule, 1)
        if isinstance(tests, BarTests):
            tests.levels[:], tests.below_threshold = self._levels.above, -math.log(self._levels.below)
            tests.wealths.above_threshold[tests.opened] = -math.log(self._levels.above)
        else:
            tests.threshold = -math.log(self._levels.pair)
        return tests


class Guarded(Policy):
    """Version 2 for a design with guardrails, as a policy that lacks only its allocation."""

    version = StandingBettor.version

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        guardrails, contest = design.guardrails, design.goal.contest
        self.candidates: Bools = np.arange(len(design.arms)) != design.control
        bars = len(guardrails) + (contest is Contest.BAR)
        levels = joint_levels(contest, (1 - FOR_CENTRES) * design.delta, int(self.candidates.sum()), bars)
        self.candidates &= ~design.vacant
        # A part's own delta pays only for the centres of its first cohort.
        delta = max(design.delta / (len(guardrails) + 1), SMALLEST_DELTA)
        self.main = Part(replace(design.alone(None, design.goal), delta=delta), levels)
        self.guards = {name: Part(replace(own, delta=delta), levels) for name, own in guardrails.items()}
        self.parts = [(None, self.main), *self.guards.items()]
        """Each with the name of its metric, which is None for the main reward."""

    @property
    def bars(self) -> list[tuple[str | None, BarTests]]:
        return [(name, part.tests) for name, part in self.parts if isinstance(part.tests, BarTests)]

    @property
    def field(self) -> PairTests | None:
        """The main goal's tests, if it asks for the best arm."""
        return self.main.tests if isinstance(self.main.tests, PairTests) else None

    def fold(self, epoch: Epoch) -> None:
        for name, part in self.parts:
            part.fold(epoch.of_metric(name))

    def fractions(self) -> Floats:
        """Each wealth over its threshold, by kind of test, bar and arm. A control passes or fails its bars untested."""
        fractions = np.empty((2, len(self.bars), len(self.design.arms)))
        for place, (_, tests) in enumerate(self.bars):
            now = tests.wealths.now
            fractions[:, place] = now[ABOVE] / tests.wealths.above_threshold, now[BELOW] / tests.below_threshold
            if tests.control is not None:
                fractions[:, place, tests.control] = (np.inf, 0) if tests.design.goal.admits_control else (0, np.inf)
        return fractions

    @property
    def live(self) -> Bools:
        """The candidates that no test has put out."""
        return np.asarray(self.candidates & (self.fractions()[BELOW] < 1).all(axis=0))

    def towards_answers(self) -> Floats:
        """For each arm as the answer, the fraction of the test that is furthest behind. The answer comes at 1."""
        above, below = self.fractions()
        towards = above.min(axis=0)
        if self.field:  # Each other arm must be put out, or be held off by the answer's own bets.
            others = np.maximum(self.field.wealths.now[:-1] / self.field.threshold, below.max(axis=0))
            np.fill_diagonal(others, np.inf)
            towards = np.minimum(towards, others.min(axis=1))
        return np.where(self.candidates, towards, -np.inf)

    def is_blocked(self, retired: Bools) -> bool:
        """Whether pulls of the other arms have nothing left to settle."""
        control, active = self.design.shared_control, self.live & ~retired
        if not active.any() or (control is not None and retired[control]):
            return True
        safe = np.flatnonzero(active & (self.fractions()[ABOVE] >= 1).all(axis=0))
        return bool(self.field and not (self.field.challengers(safe) & active).any(axis=1).all())

    def verdict(self) -> Verdict | None:
        towards = self.towards_answers()
        if (towards >= 1).any():
            # Of several best arms within the tolerance, the one that looks best.
            score = self.field.ranking.score if self.field else np.round(towards, 9)
            arm = int(np.argmax(np.where(towards >= 1, score, -np.inf)))
            evidence = [*self._passes(arm), *self._against_others(arm)]
        elif self.live.any():
            return None
        else:
            arm, evidence = (
                None,
                [test for other in np.flatnonzero(self.candidates).tolist() for test in self._fails(other)],
            )
        return Verdict(arm, tuple(evidence[:MOST_LISTED]), self._refutation())

    def save(self) -> bytes:
        return codec.encode([part.save() for _, part in self.parts])

    def restore(self, state: bytes) -> None:
        for (_, part), saved in zip(self.parts, codec.decode(state, list[bytes]), strict=True):
            part.restore(saved)

    def claim(self, arm: int | None) -> str:
        if arm is None:
            reasons = {
                other: self.bars[self._worst_bar(other)][0] for other in np.flatnonzero(self.candidates).tolist()
            }
            first, rest = wording.none_qualifies(self.design), [wording.put_out(self.design, reasons)]
        else:
            first = wording.best_safe(self.design, arm) if self.field else claims.claim(self.design, arm)
            guards = ((name, part.design) for name, part in self.guards.items() if part.design.control != arm)
            rest = [wording.on_metric(name, claims.claim(design, arm)) for name, design in guards]
        absent = dict.fromkeys(sentence for _, part in self.parts for sentence in part.absences(arm))
        return " ".join([wording.on_average(first, self.main.periods) if self.design.period else first, *rest, *absent])

    def assumptions(self) -> tuple[str, ...]:
        main = self.main.assumptions()
        own = (
            wording.on_metric(name, sentence)
            for name, part in self.guards.items()
            for sentence in part.assumptions()
            if sentence not in main and sentence != wording.drift_assumption(part.design)
        )
        return (*main, wording.guardrail_drift(self.design), *own)

    def new_alarm(self) -> Alarm:
        return self.main.new_alarm()

    def outlook(self, shares: Floats) -> Outlook:
        towards_none = self.fractions()[BELOW].max(axis=0)[self.candidates].min()
        pulls = [needed for _, part in self.parts if (needed := part.outlook(shares).pulls) is not None]
        # An untested pass or failure is infinite, which no chart can show.
        return Outlook(
            min(float(self.towards_answers().max()), 10), min(float(towards_none), 10), max(pulls, default=None)
        )

    def new_curves(self) -> Curves | None:
        return self.main.new_curves()

    def trace(self, curves: Curves, epoch: Epoch) -> None:
        self.main.trace(curves, epoch)

    def intervals(self, curves: Curves | None) -> Intervals:
        return self.main.intervals(curves)

    def standings(self) -> tuple[Standing, ...] | None:
        return self.main.standings()

    def evidence_on(self, metric: str | None) -> Policy:
        # Two questions about the main reward learn the same of the covariate, if both can use it.
        parts = (part for name, part in self.parts if name == metric)
        return max(parts, key=lambda part: can_use_covariate(part.design))

    def adjusted(self, epoch: Epoch) -> Tally:
        return self.main.adjusted(epoch)

    def guardrail_evidence(self) -> Mapping[str | None, Policy]:
        return self.guards

    @property
    def guarantee(self) -> Guarantee:
        exact = all(part.guarantee is Guarantee.EXACT for _, part in self.parts)
        return Guarantee.EXACT if exact else Guarantee.ASYMPTOTIC

    @property
    def needs_whole_epochs(self) -> bool:
        return any(part.needs_whole_epochs for _, part in self.parts)

    def _worst_bar(self, arm: int) -> int:
        return int(np.argmax(np.round(self.fractions()[BELOW, :, arm], 9)))

    def _passes(self, arm: int) -> Iterator[Evidence]:
        for name, tests in self.bars:
            if arm != tests.control:
                null = wording.on_metric(name, claims.no_better(tests.design, arm, tests.margin))
                yield Evidence(null, float(tests.wealths.now[ABOVE, arm]), float(tests.wealths.above_threshold[arm]))

    def _fails(self, arm: int) -> Iterator[Evidence]:
        name, tests = self.bars[self._worst_bar(arm)]
        if arm != tests.control:
            null = claims.better(tests.design, arm, tests.margin + tests.design.goal.tolerance)
            yield Evidence(wording.on_metric(name, null), float(tests.wealths.now[BELOW, arm]), tests.below_threshold)

    def _against_others(self, answer: int) -> Iterator[Evidence]:
        if not (field := self.field):
            return
        for arm, wealth in enumerate(field.wealths.now[answer].tolist()):
            if wealth >= field.threshold:
                yield Evidence(wording.beats(self.design, arm, answer), wealth, field.threshold)
            elif arm != answer:
                yield from self._fails(arm)

    def _refutation(self) -> str | None:
        for name, part in self.guards.items():
            goal, control = part.design.goal, part.design.control
            if goal.relative and goal.sign * part.rule.past.totals.mean[control] < 0:
                return wording.negative_control(name)
        return None
