"""LUCB1 (Kalyanakrishnan, Tewari, Auer and Stone 2012), for one arm.

Round t pulls the arm with the highest mean, and the rival with the highest upper bound. It stops when that bound is
within the tolerance of the leader's lower bound. The radius is sqrt(2 log(5 K t^4 / (4 delta)) / N).
"""

from dataclasses import replace
from math import inf, log, sqrt

import numpy as np
from msgspec import Struct

from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.tapes.serial import BEST, Serial
from stoprule.policies.published.tapes.sources import Source


class Rounds(Struct):
    sums: Sums
    t: int = 0
    due: list[int] = []
    """The arms that this round has still to pull."""


class Lucb(Serial[Rounds]):
    name = "lucb"
    version = 1
    scope = replace(BEST, tolerance=True)
    source = "Kalyanakrishnan et al. 2012"
    advice = "The usual baseline for the best arm within a tolerance."

    def start(self) -> Rounds:
        return Rounds(Sums.zeros(self.arms))

    def run(self, state: Rounds, source: Source) -> Verdict:
        state.sums.warm_up(source)
        counts, means = state.sums.arrays()
        widths = 1 / np.sqrt(counts)
        level, tolerance = log(1.25 * self.arms / self.design.delta), self.design.goal.tolerance / self.unit
        while True:
            while state.due:
                arm = state.due[0]
                count, means[arm] = state.sums.add(arm, source.read(arm))
                widths[arm] = 1 / sqrt(count)
                del state.due[0]
            state.t += 1
            scale = sqrt(2 * (level + 4 * log(state.t)))
            leader, upper = int(means.argmax()), widths * scale + means
            upper[leader] = -inf
            rival, lower = int(upper.argmax()), means[leader] - scale * widths[leader]
            if upper[rival] < lower + tolerance:
                return self.wins(leader, ((arm, lower + tolerance, bound) for arm, bound in enumerate(upper)))
            state.due = [leader, rival]
