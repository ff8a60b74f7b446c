"""APGAI (Jourdan and Réda 2023).

It pulls the highest score sqrt(N) mean. It answers that arm when the score reaches sqrt(2 c), and "none" when every
score is below -sqrt(2 c). There 2 c is the w >= 1 with w - log w = 2 log(K / delta) + 4 log log(e^4 t) + 1/2.

That is the threshold of Li and Cheung's Appendix A.1.3.
"""

import heapq
from math import log, sqrt

from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.tapes.serial import THRESHOLD, Serial
from stoprule.policies.published.tapes.sources import Source


class Apgai(Serial[Sums]):
    name = "apgai"
    version = 1
    scope = THRESHOLD
    source = "Jourdan and Réda 2023"
    advice = 'You expect "none". It can stick for very long to an arm at the threshold.'

    def start(self) -> Sums:
        self.level = 2 * log(self.arms / self.design.delta) + 0.5
        return Sums.zeros(self.arms)

    def bar(self, t: int) -> float:
        """sqrt(2 c). The iteration comes down from above, so its error is on the safe side."""
        x = self.level + 4 * log(4 + log(t))
        w = 2 * x
        for _ in range(12):
            w = x + log(w)
        return sqrt(w)

    def run(self, state: Sums, source: Source) -> Verdict:
        state.warm_up(source)
        heap = [(-state.totals[arm] / sqrt(count), arm) for arm, count in enumerate(state.counts)]
        heapq.heapify(heap)
        t, bar = sum(state.counts), 0.0
        while True:
            score, arm = -heap[0][0], heap[0][1]
            # The bar only rises, so it is worked out again only when its last value is reached.
            if abs(score) >= bar and abs(score) >= (bar := self.bar(t)):
                if score > 0:
                    return self.passes(arm, score, bar)
                return self.none_passes(sorted((arm, shortfall, bar) for shortfall, arm in heap))
            count, _ = state.add(arm, source.read(arm))
            heapq.heapreplace(heap, (-state.totals[arm] / sqrt(count), arm))
            t += 1
