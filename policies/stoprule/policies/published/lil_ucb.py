"""lil'UCB (Jamieson, Malloy, Nowak and Bubeck 2014).

It pulls the highest mean + (1 + beta) U, and answers an arm once it has lambda times as many pulls as all others
together.

These constants keep the error rate. The parameter d solves 4 sqrt(c d) + 4 c d = e, where e = min(delta, 0.25). Write p
for c d. Then p is at most e^2 / 16, and log(1 / d) is above 15.6. Take an arm that has s arms with higher means.

1. Its mean never exceeds the truth by the radius at d^s, except with chance c d^s (their Lemma 3). Over all s that is
   below 1.01 p.
2. Call an arm sound if its mean never falls short by the radius at d. Arms are unsound independently, each with chance
   at most p. By the maximal inequality for averages, the chance that for any s over 3% of the first s are unsound is at
   most p / 0.03.
3. Otherwise, when the arm is pulled at the count n, each sound arm ahead of it has a count m with
   3 U(n, d^s) >= U(m, d). So x = n / (s m) meets x <= 9 (1 + log(1 + log x) / log(1 / d)), and x is below 9.7.

The other arms then have more than 0.97 n / 9.7 = n / 10 pulls, and this arm cannot stop. The error rate is at most
35 p, which is below e.
"""

import heapq
from math import log, sqrt

from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.parts.radii import lil_factor, lil_radius
from stoprule.policies.published.tapes.serial import BEST, Serial
from stoprule.policies.published.tapes.sources import Source

EPSILON, BETA, LAMBDA = 0.01, 1, 10
LARGEST_DELTA = 0.25


class LilUcb(Serial[Sums]):
    name = "lil-ucb"
    version = 1
    scope = BEST
    source = "Jamieson et al. 2014"
    advice = "A baseline for thousands of arms: its cost per arm does not grow with their number."

    def start(self) -> Sums:
        # Their Theorem 2 puts the error rate at 4 sqrt(c d) + 4 c d for the parameter d. This solves for log(1 / d).
        error = min(self.design.delta, LARGEST_DELTA)
        self.level = log(4 * lil_factor(EPSILON)) - 2 * log(error / (sqrt(1 + error) + 1))
        return Sums.zeros(self.arms)

    def bonus(self, count: int) -> float:
        return (1 + BETA) * lil_radius(count, self.level, EPSILON)

    def run(self, state: Sums, source: Source) -> Verdict:
        state.warm_up(source)
        counts, totals, read, bonus = state.counts, state.totals, source.read, self.bonus
        heap = [(-totals[arm] / count - bonus(count), arm) for arm, count in enumerate(counts)]
        heapq.heapify(heap)
        arm, t = heapq.heappop(heap)[1], sum(counts)
        while True:
            count, total, rival = counts[arm], totals[arm], -heap[0][0]
            others = t - count
            enough = 1 + LAMBDA * others
            # Most pulls come in streaks. The bonus falls, so its value at `far` shows cheaply that a streak goes on.
            far = min(enough, count + 1 + count // 1024)
            bar = rival - (lowest := bonus(far))
            try:
                while True:
                    total += read(arm)
                    count += 1
                    if count == far or total / count <= bar:
                        break
            finally:
                counts[arm], totals[arm], t = count, total, others + count
            if count == enough:
                return self.wins(arm, ((other, count, enough) for other in range(self.arms)))
            arm = heapq.heappushpop(heap, (-total / count - (lowest if count == far else bonus(count)), arm))[1]
