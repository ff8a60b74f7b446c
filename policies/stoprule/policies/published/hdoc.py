"""HDoC (Kano et al. 2019), stopped at its first good arm.

It pulls the highest mean + sqrt(2 log t / N), where N is the arm's count and t the total. It answers an arm whose
lower bound reaches the threshold, and drops one whose upper bound falls below it.
"""

from math import inf, log, sqrt

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.tapes.serial import THRESHOLD, Serial
from stoprule.policies.published.tapes.sources import Source

STRETCH = 128
"""The pulls that one shortlist serves."""


class Hdoc(Serial[Sums]):
    name = "hdoc"
    version = 1
    scope = THRESHOLD
    source = "Kano et al. 2019"
    advice = "The usual baseline for finding a good arm."
    warm_up = 1

    def start(self) -> Sums:
        self.level = log(4 * self.arms / self.design.delta)
        return Sums.zeros(self.arms)

    def radius(self, count: int) -> float:
        return sqrt(2 * (self.level + 2 * log(count)) / count)

    def run(self, state: Sums, source: Source) -> Verdict:
        state.warm_up(source, self.warm_up)
        counts, means = state.arrays()
        radii = self._radii(state)
        if (means >= radii).any():
            arm = int((means - radii).argmax())
            return self.passes(arm, means[arm], radii[arm])
        means[means < -radii] = -inf  # A dropped arm is never pulled again, so it stays dropped.
        widths, t, left = 1 / np.sqrt(counts), sum(state.counts), int((means > -inf).sum())
        while left:
            shortlist = _shortlist(means, widths, t)
            arms, near_means, near_widths = shortlist.tolist(), means[shortlist], widths[shortlist]
            for _ in range(STRETCH):
                place = (near_widths * sqrt(2 * log(t)) + near_means).argmax()
                count, mean = state.add(arms[place], source.read(arms[place]))
                t, radius = t + 1, self.radius(count)
                if mean >= radius:
                    return self.passes(arms[place], mean, radius)
                if mean < -radius:
                    mean, left = -inf, left - 1
                    if not left:
                        break
                near_means[place], near_widths[place] = mean, 1 / sqrt(count)
            means[shortlist], widths[shortlist] = near_means, near_widths
        return self.none_passes(zip(range(self.arms), -state.arrays()[1], self._radii(state), strict=True))

    def _radii(self, state: Sums) -> Floats:
        counts, places = np.unique(state.counts, return_inverse=True)
        return np.array([self.radius(count) for count in counts.tolist()])[places]


def _shortlist(means: Floats, widths: Floats, t: int) -> Ints:
    """Every arm that can have the highest index in the next stretch.

    An index only rises while its arm waits, and one of the top STRETCH arms waits throughout.
    """
    if len(means) <= STRETCH:
        return np.arange(len(means))
    bar = np.partition(widths * sqrt(2 * log(t)) + means, -STRETCH)[-STRETCH]
    return np.flatnonzero(widths * sqrt(2 * log(t + STRETCH)) + means >= bar)
