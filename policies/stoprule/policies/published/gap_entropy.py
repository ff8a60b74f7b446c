"""A usable form of the gap-entropy idea of Chen, Li and Qiao 2017.

Round r has the accuracy epsilon = 2^(1 - r), and its work is its number of arms over epsilon^2. The guess of H is the
first K 16^t that covers the work so far, and the round's part of delta is in proportion to its part of that guess.
No reward is thrown away. Only lower bounds pay for the number of arms, so only the leader is pulled extra for that.

With the accuracy e, the work w and the least t >= 1 that will do, the round's part of delta is

    a = delta (w / guess) / (2 Z t (t + 1)),   where Z = 4/3 + floor(log4(K / 2)).

With L = log(1 / a), an arm's bounds from all its N rewards are

    upper = mean + e / 2 + L / (e N)        lower = mean - e / 2 - (L + log K) / (e N).

The round brings every arm that is left to 2 L / e^2 pulls, and the leader to (L + log K) / L times that. Each arm keeps
its best bounds so far, and is dropped when its upper bound is below another's lower bound. The answer is the arm with
the highest lower bound, once no other upper bound exceeds that by the tolerance.

Proof. Let S be the sum of an arm's first N errors, in either direction. exp(e S - N e^2 / 2) is a supermartingale, so
by Ville's inequality S ever reaches N e / 2 + L / e with chance at most exp(-L). The part a depends on rewards that are
used again, so it cannot be treated as fixed. But for each pair (t, r) it has a fixed ceiling, since w is at most
K 4^(r - 1) and at most the guess. A smaller part only widens the bounds, so it is enough that they hold at the ceiling.

For one t, the ceilings of w / guess add up to at most Z. The rounds up to r = 2 t + 1 give a geometric series below
4/3, and since two arms are always left, at most log4(K / 2) later rounds fit in the guess. The 1 / (t (t + 1)) add up
to 1, so all ceilings of a add up to at most delta / 2. So with chance 1 - delta / 2 the best arm's upper bound always
holds, and with chance 1 - delta / 2 the lower bounds of all K arms do. Then the best arm is never dropped, and its mean
is at most the answer's plus the tolerance.

A round costs about 2 w (log(1 / delta) + log(guess / w)) pulls, and the second term adds up over the rounds as the gap
entropy does. Using rewards again has a price that the paper's algorithm does not pay: each w also carries log(Z t^2),
which is of the order log log K + log log H.
"""

from dataclasses import replace
from math import ceil, inf, log

import numpy as np
from msgspec import Struct

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.published.tapes.serial import BEST, Serial
from stoprule.policies.published.tapes.sources import Request, Source

GROWTH = 1.05
"""The bounds are looked at each time the counts grow by this factor."""


class Race(Struct):
    arms: Ints
    """Those still in it."""
    counts: Ints
    means: Floats
    lower: Floats
    upper: Floats
    margins: Floats
    """For a dropped arm, how far its upper bound was below another's lower bound."""
    r: int = 0
    work: float = 0.0
    level: float = 0.0
    """The logarithm of 1 over the round's part of delta."""
    floor: int = 0
    """Every arm that is still in has been pulled this often."""


class GapEntropy(Serial[Race]):
    name = "gap-entropy"
    version = 1
    scope = replace(BEST, tolerance=True)
    source = "stoprule, after Chen, Li and Qiao 2017"
    advice = "Elimination in rounds, with a short proof and a cost that real traffic can meet."
    bulk = True

    def start(self) -> Race:
        arms = self.arms
        bounds = np.full(arms, -inf), np.full(arms, inf)
        race = Race(np.arange(arms), np.zeros(arms, dtype=np.int64), np.zeros(arms), *bounds, np.zeros(arms))
        self._next_round(race)
        return race

    def part_of_delta(self, t: int, work: float) -> float:
        """For a round with this work, under guess t. The largest parts of all rounds and guesses add up to 1/2."""
        rounds = 4 / 3 + ((self.arms // 2).bit_length() - 1) // 2
        return work / (self.arms * 16.0**t) / (2 * rounds * t * (t + 1))

    def run(self, state: Race, source: Source) -> Verdict:
        tolerance = self.design.goal.tolerance / self.unit
        while True:
            epsilon, wider = 2.0 ** (1 - state.r), state.level + log(self.arms)
            end = ceil(2 * state.level / epsilon**2)  # The radius is epsilon there.
            floor = min(end, ceil(GROWTH * state.floor) + 1)
            if floor <= state.floor:
                self._next_round(state)
                continue
            lacking = floor - state.counts[state.arms]
            if state.floor:
                lacking[state.means[state.arms].argmax()] += int(floor * (wider / state.level - 1))
            if (lacking > 0).any():
                _sample(state, source, Request(state.arms[lacking > 0], lacking[lacking > 0]))
            state.floor, arms = floor, state.arms
            counts, means = state.counts[arms], state.means[arms]
            state.lower[arms] = np.maximum(state.lower[arms], means - epsilon / 2 - wider / (epsilon * counts))
            state.upper[arms] = np.minimum(state.upper[arms], means + epsilon / 2 + state.level / (epsilon * counts))
            leader = int(arms[state.lower[arms].argmax()])
            rivals = arms[arms != leader]
            state.margins[rivals] = state.lower[leader] - state.upper[rivals]
            if (state.margins[rivals] + tolerance > 0).all():
                return self.wins(leader, ((arm, margin, -tolerance) for arm, margin in enumerate(state.margins)))
            state.arms = arms[(state.margins[arms] <= 0) | (arms == leader)]

    def _next_round(self, race: Race) -> None:
        work, t = len(race.arms) * 4.0**race.r, 1
        race.r, race.work = race.r + 1, race.work + work
        while self.arms * 16.0**t < race.work:
            t += 1
        race.level = -log(self.design.delta * self.part_of_delta(t, work))


def _sample(race: Race, source: Source, request: Request) -> None:
    means, arms = source.serve(request), request.arms
    race.counts[arms] += request.groups
    race.means[arms] += (means - race.means[arms]) * (request.groups / race.counts[arms])
