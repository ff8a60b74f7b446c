"""Serving a serial algorithm to parallel callers. It sees exactly a serial run, so its proof holds."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Epoch, Plan, Situation
from stoprule.policies.core.verdicts import Announced, Rejection, Side, Verdict
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import AboveThreshold, BestArm
from stoprule.policies.design.rewards import Binary, Bounded, SubGaussian, Tails
from stoprule.policies.policy import Policy, Scope
from stoprule.policies.published.tapes.lookahead import Forecast
from stoprule.policies.published.tapes.sources import Partial, Source, Starved, Tapes
from stoprule.policies.wording.assumptions import reward_assumptions

State = TypeVar("State")

THRESHOLD = Scope(
    goals=(AboveThreshold,), rewards=(Binary, Bounded, SubGaussian), tolerance=False, relative=False, worst=False
)
BEST = replace(THRESHOLD, goals=(BestArm,))
GOOD_ARMS = replace(THRESHOLD, several=True)
REAL_TRAFFIC = 10**8
"""A policy that cannot end in this many pulls says so at creation."""
_OWN_RANDOMNESS = 0x7A9E


@dataclass(frozen=True)
class _Saved:
    name: str
    state: bytes
    unread: dict[int, list[float]]
    partial: Partial | None
    counts: Ints
    totals: Floats
    origin: float | None
    verdict: Verdict | None
    announced: tuple[Announced, ...] = ()


class Serial(Policy, Generic[State]):
    """An algorithm that asks for rewards one after another.

    It gets them in standard form: higher is better, the threshold is 0, and the unit is the sub-Gaussian scale sigma.
    """

    reads_tapes = True
    assumes = "Steady means."
    bulk: ClassVar[bool] = False
    """Whether it asks only for many rewards at a time, so that a simulation can afford any number of them."""
    part_of_range: ClassVar[float] = 0.5
    """The unit of bounded rewards. Any from a half up is a valid sigma."""

    def __init__(self, design: Design, seed: int = 0) -> None:
        super().__init__(design)
        goal, reward = design.goal, design.reward
        self.seed, self.arms = seed, len(design.arms)
        self.origin, self._sign = None, goal.sign
        if reward.is_bounded:
            self.unit, self.origin = (reward.high - reward.low) * self.part_of_range, (reward.high + reward.low) / 2
        elif reward.tails is Tails.SUB_GAUSSIAN:
            self.unit = reward.sigma
        if goal.threshold is not None:
            self.origin = goal.threshold
        self.tapes = Tapes({})
        self._counts, self._totals = np.zeros(self.arms, dtype=np.int64), np.zeros(self.arms)
        self._verdict: Verdict | None = None
        self._announced: tuple[Announced, ...] = ()
        self.state = self.start()

    @classmethod
    def create(cls, design: Design, seed: int, version: int) -> Self:
        return cls(design, seed)

    @abstractmethod
    def start(self) -> State:
        """Work out the constants, and give the state before any reward. The codec must be able to store it."""

    @abstractmethod
    def run(self, state: State, source: Source) -> Verdict:
        """Go on from `state` to the answer, changing nothing else. `state` is up to date if the source starves."""

    def found(self, state: State) -> Sequence[Rejection]:
        """If it goes on after its first good arm: the tests of those that have passed."""
        return ()

    def fewest_pulls(self) -> int:
        """No answer comes in fewer. It need only be given where it can be large."""
        return 0

    def rng(self, *purpose: int) -> np.random.Generator:
        """A generator that depends only on the seed and its purpose, so that a restart gives the same."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(_OWN_RANDOMNESS, *purpose)))

    def standard(self, rewards: Floats) -> Floats:
        if self.origin is None:  # Only differences matter, and this keeps rewards far from zero precise.
            self.origin = float(rewards[0])
        return (rewards - self.origin) / self.unit * self._sign

    def original(self, standard: float) -> float:
        """The reward with this standard form."""
        return (self.origin or 0.0) + standard * self.unit * self._sign

    def advance(self, source: Source) -> None:
        """Run until the source starves or there is a verdict."""
        with suppress(Starved):
            self._verdict = self._verdict or self.run(self.state, source)

    def plan(self, situation: Situation) -> Plan:
        pending = np.rint(situation.pending).astype(np.int64)
        guesses = self._totals / np.maximum(self._counts, 1)
        forecast = Forecast(self.tapes, guesses, pending, int(self._counts.sum()), situation.limit)
        with suppress(Starved):
            self.run(codec.decode(codec.encode(self.state), type(self.state)), forecast)
        order = forecast.order()
        return Plan(np.bincount(order, minlength=self.arms) / len(order), len(order), order)

    def fold(self, epoch: Epoch) -> None:
        if epoch.pulled is None or epoch.rewards is None:
            raise ValueError(f"{self.name!r} needs each reward, not only their tally")
        if len(epoch.pulled) and not self._verdict:  # Pulls go on while faults withhold its answer.
            rewards = self.standard(epoch.rewards)
            self.tapes.write(epoch.pulled, rewards)
            self._counts += epoch.tally.count
            self._totals += np.bincount(epoch.pulled, rewards, self.arms)
            self.advance(self.tapes)

    def verdict(self) -> Verdict | None:
        return self._verdict

    @property
    def announced(self) -> tuple[Announced, ...]:
        return self._announced

    def findings(self, *, ending: bool = False) -> Iterator[Verdict]:
        known = {each.arm for each in self._announced}
        tests = self.found(self.state) if self.design.announces else ()
        return (Verdict(test.arm, (test,)) for test in tests if test.arm not in known)

    def announce(self, announced: Announced) -> None:
        self._announced = (*self._announced, announced)

    def save(self) -> bytes:
        state, tapes = codec.encode(self.state), (self.tapes.contents(), self.tapes.partial)
        saved = _Saved(
            self.name, state, *tapes, self._counts, self._totals, self.origin, self._verdict, self._announced
        )
        return codec.encode(saved)

    def restore(self, state: bytes) -> None:
        saved = codec.decode(state, _Saved)
        if (saved.name, len(saved.counts)) != (self.name, self.arms):
            raise ValueError("the tapes are not those of this design")
        self.state, self.tapes = codec.decode(saved.state, type(self.state)), Tapes(saved.unread, saved.partial)
        self._counts, self._totals, self.origin, self._verdict = saved.counts, saved.totals, saved.origin, saved.verdict
        self._announced = saved.announced

    def assumptions(self) -> tuple[str, ...]:
        return (*reward_assumptions(self.design), "Means are steady.")

    def cautions(self) -> tuple[str, ...]:
        fewest, budget = self.fewest_pulls(), self.design.max_pulls
        if fewest <= min(REAL_TRAFFIC, budget or REAL_TRAFFIC):
            return ()
        why = "real traffic will not finish it" if fewest > REAL_TRAFFIC else f"the budget is {budget:,}"
        return (f"Policy {self.name!r} needs at least {fewest:,} pulls here, and {why}.",)

    def passes(self, arm: int, statistic: float, threshold: float) -> Verdict:
        """The answer that this arm is above the threshold."""
        return Verdict(arm, (Rejection(float(statistic), float(threshold), Side.ABOVE, int(arm)),))

    def none_passes(self, tests: Iterable[tuple[int, float, float]]) -> Verdict:
        """The answer "none", from each arm with its statistic and threshold."""
        return Verdict(None, tuple(Rejection(float(s), float(t), Side.BELOW, int(a)) for a, s, t in tests))

    def wins(self, arm: int, tests: Iterable[tuple[int, float, float]]) -> Verdict:
        """The answer that this arm is the best, from each rival with its statistic and threshold."""
        return Verdict(arm, tuple(Rejection(float(s), float(t), Side.BEATEN, int(a)) for a, s, t in tests if a != arm))

    def outlasts(self, arm: int, shortfalls: dict[int, float]) -> Verdict:
        """The same for the last arm left, from how far below the cut each rival was when it was dropped."""
        return self.wins(arm, ((rival, shortfall, 0) for rival, shortfall in sorted(shortfalls.items())))
