"""One copy of Sequential Exploration Exploitation: Algorithm 2 of Li and Cheung 2026, whose lines the comments cite.

Phase k explores its bracket by upper bounds at the confidence delta_k, within a budget that grows with beta_k. An arm
that looks good is then tested on separate rewards at delta / alpha_k. The threshold mu_0 is 0 here.
"""

import heapq
from dataclasses import dataclass
from math import ceil, exp, inf, log
from typing import Self

from msgspec import Struct

from stoprule.policies.core.errors import check_number
from stoprule.policies.design.design import Design
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.parts.radii import doubling_radius

DEFAULTS = {"c": 1.01, "delta_base": 3, "beta_base": 2, "alpha_base": 5}
_LEAST = {"c": 1.0001, "delta_base": 1.1, "beta_base": 1.1, "alpha_base": 2}
_LAST_PHASE = 2**52


@dataclass(frozen=True)
class Schedule:
    """C, and delta_k = delta_base^-k, beta_k = beta_base^k and alpha_k = alpha_base^k. Levels are logarithms."""

    arms: int
    delta: float
    c: float
    delta_base: float
    beta_base: float
    alpha_base: float

    @classmethod
    def of(cls, design: Design, delta: float) -> Self:
        for name, value in design.options.items():
            check_number(f"options.{name}", value, at_least=_LEAST[name])
        return cls(len(design.arms), delta, **{**DEFAULTS, **design.options})

    def exploring_level(self, k: int) -> float:
        return log(self.arms) + k * log(self.delta_base)

    def exploiting_level(self, k: int) -> float:
        return log(self.arms / self.delta) + k * log(self.alpha_base)

    def exploring_budget(self, k: int) -> float:
        return (self.c + 1) ** 2 * self._beta(k) * (log(4) + self.exploring_level(k))

    def exploiting_budget(self, k: int) -> float:
        return ((self.c + 3) / (self.c - 1)) ** 2 * self._beta(k) * (log(4) + self.exploiting_level(k))

    @property
    def first_sure_phase(self) -> int:
        """The first k with delta_k at most delta / 3."""
        return ceil(log(3 / self.delta) / log(self.delta_base))

    def _beta(self, k: int) -> float:
        return exp(min(k * log(self.beta_base), 100))  # No count comes near the cap.


class CopyState(Struct):
    """Arms are known by their places in the bracket."""

    explored: Sums
    exploited: Sums
    held: dict[int, float] = {}
    """The container Q."""
    phase: int = 1
    candidate: int | None = None
    """The arm being exploited."""

    @classmethod
    def empty(cls, arms: int) -> Self:
        return cls(Sums.zeros(arms), Sums.zeros(arms))


class Copy:
    """Drives a state. `wanted` is the place to pull next, or None once the copy has answered or will never pull."""

    def __init__(self, schedule: Schedule, state: CopyState) -> None:
        self.schedule, self.state = schedule, state
        self.wanted: int | None = None
        self.good: tuple[int, float, float] | None = None
        """The answer's place, mean and radius."""
        self.none_good = False
        self._enter(state.phase)
        self._settle()

    def feed(self, place: int, reward: float) -> None:
        """Take the reward of the wanted place, and go on until another is needed."""
        self.wanted = None
        if self.state.candidate is None:
            self._explore(place, reward)  # Line 30.
        else:
            count, mean = self.state.exploited.add(place, reward)  # Lines 9 to 11.
            if mean > (radius := doubling_radius(count, self._exploiting_level)):
                self.good = place, mean, radius
                return
        self._settle()

    def bounds(self, place: int, level: float) -> tuple[float, float]:
        """The mean and radius in exploration."""
        count = self.state.explored.counts[place]
        return (self.state.explored.totals[place] / count, doubling_radius(count, level)) if count else (0.0, inf)

    def _settle(self) -> None:
        """Take every step that needs no pull."""
        state = self.state
        while True:
            if state.candidate is not None:
                if state.exploited.counts[state.candidate] <= self._exploiting_budget - 1:  # Line 8.
                    self.wanted = state.candidate
                    return
                state.candidate = None
                self._enter(state.phase + 1)
            elif self._highest_spent <= 0 and (not self._heap or self._heap[0][0] >= 0):  # Line 16.
                full = len(state.explored.counts) == self.schedule.arms
                if full and state.phase >= self.schedule.first_sure_phase:
                    self.none_good = True
                    return
                if (phase := state.phase + 1 if full else self._next_hopeful_phase()) > _LAST_PHASE:
                    return
                self._enter(phase)
            elif not self._heap:  # Line 23.
                self._enter(state.phase + 1)
            elif (place := self._heap[0][1]) in state.held:  # Lines 26 to 28.
                self._explore(place, state.held.pop(place))
            else:
                self.wanted = place
                return

    def _explore(self, place: int, reward: float) -> None:
        explored = self.state.explored
        count = explored.counts[place] + 1
        mean, radius = (explored.totals[place] + reward) / count, doubling_radius(count, self.level)
        if mean - self.schedule.c * radius >= 0:  # Lines 5 to 7: the reward goes to Q and not to the history.
            self.state.held[place], self.state.candidate = reward, place
            return
        explored.add(place, reward)
        heapq.heappop(self._heap)
        self._file(place, mean + radius)

    def _enter(self, phase: int) -> None:
        schedule, self.state.phase = self.schedule, phase
        self.level, self._exploring_budget = schedule.exploring_level(phase), schedule.exploring_budget(phase)
        self._exploiting_level = schedule.exploiting_level(phase)
        self._exploiting_budget = schedule.exploiting_budget(phase)
        self._heap: list[tuple[float, int]] = []
        self._highest_spent = -inf
        for place in range(len(self.state.explored.counts)):
            self._file(place, sum(self.bounds(place, self.level)))

    def _file(self, place: int, upper: float) -> None:
        """Arms within the budget go on the heap by upper bound. Of the rest only the highest bound matters."""
        if self.state.explored.counts[place] <= self._exploring_budget - 1:
            heapq.heappush(self._heap, (-upper, place))
        else:
            self._highest_spent = max(self._highest_spent, upper)

    def _next_hopeful_phase(self) -> int:
        """A later phase, skipping only those that would end at line 21 without a pull. They can be countless."""
        places, step = range(len(self.state.explored.counts)), 1
        while step <= _LAST_PHASE:
            level = self.schedule.exploring_level(self.state.phase + 2 * step)
            if any(sum(self.bounds(place, level)) > 0 for place in places):
                break
            step *= 2
        return self.state.phase + step
