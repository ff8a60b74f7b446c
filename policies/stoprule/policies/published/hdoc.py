"""HDoC (Kano et al. 2019).

It pulls the highest mean + sqrt(2 log t / N), where N is the arm's count and t the total. It announces an arm whose
lower bound reaches the threshold, and drops one whose upper bound falls below it, until it has enough or none is left.

The radius is sqrt(2 log(4 K N^2 / delta) / N). Only one side of each arm can make the answer wrong, and over all arms
and counts those sides fail with chance below 0.42 delta.
"""

from math import inf, log, sqrt

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.verdicts import Rejection, Side, Verdict
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.tapes.serial import GOOD_ARMS, Serial
from stoprule.policies.published.tapes.sources import Source

STRETCH = 128
"""The pulls that one shortlist serves."""


class Hdoc(Serial[Sums]):
    name = "hdoc"
    version = 1
    scope = GOOD_ARMS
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
        wanted = self.design.count - int((means >= radii).sum())
        means[(means >= radii) | (means < -radii)] = -inf  # It is never pulled again, so it stays as it is.
        widths, t, left = 1 / np.sqrt(counts), sum(state.counts), int((means > -inf).sum())
        while left and wanted > 0:
            shortlist = _shortlist(means, widths, t)
            arms, near_means, near_widths = shortlist.tolist(), means[shortlist], widths[shortlist]
            for _ in range(STRETCH):
                place = (near_widths * sqrt(2 * log(t)) + near_means).argmax()
                count, mean = state.add(arms[place], source.read(arms[place]))
                t, radius = t + 1, self.radius(count)
                if mean >= radius or mean < -radius:
                    mean, left, wanted = -inf, left - 1, wanted - (mean >= radius)
                    if not left or not wanted:
                        break
                near_means[place], near_widths[place] = mean, 1 / sqrt(count)
            means[shortlist], widths[shortlist] = near_means, near_widths
        found, means, radii = self.found(state), state.arrays()[1], self._radii(state)
        dropped = np.flatnonzero(means < -radii).tolist() if wanted > 0 else []
        below = self.none_passes((arm, -means[arm], radii[arm]) for arm in dropped).evidence
        return Verdict.naming([test.arm for test in found], (*found, *below))

    def found(self, state: Sums) -> list[Rejection]:
        """The warm-up may pass more arms than are wanted. Those that passed by most are taken."""
        if not state.counts[0]:
            return []
        means, radii = state.arrays()[1], self._radii(state)
        passed = np.flatnonzero(means >= radii)
        arms = passed[np.argsort((radii - means)[passed], kind="stable")[: self.design.count]].tolist()
        return [Rejection(float(means[arm]), float(radii[arm]), Side.ABOVE, arm) for arm in arms]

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
