"""LUCB1 (Kalyanakrishnan, Tewari, Auer and Stone 2012).

The leaders are the k arms with the highest means. Round t pulls the leader with the lowest lower bound, and the other
arm with the highest upper bound. It stops when those two bounds are within the tolerance. The radius is
sqrt(2 log(5 K t^4 / (4 delta)) / N).

An arm's count N is at most t, so the sides that could make the answer wrong fail with chance below 0.97 delta.
"""

from dataclasses import replace
from math import inf, log, sqrt

import numpy as np
from msgspec import Struct

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.verdicts import Rejection, Side, Verdict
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
    scope = replace(BEST, tolerance=True, several=True)
    source = "Kalyanakrishnan et al. 2012"
    advice = "The usual baseline for the best arm within a tolerance."

    def start(self) -> Rounds:
        return Rounds(Sums.zeros(self.arms))

    def run(self, state: Rounds, source: Source) -> Verdict:
        state.sums.warm_up(source)
        counts, means = state.sums.arrays()
        widths, wanted = 1 / np.sqrt(counts), self.design.count
        level, tolerance = log(1.25 * self.arms / self.design.delta), self.design.goal.tolerance / self.unit
        while True:
            while state.due:
                arm = state.due[0]
                count, means[arm] = state.sums.add(arm, source.read(arm))
                widths[arm] = 1 / sqrt(count)
                del state.due[0]
            state.t += 1
            scale = sqrt(2 * (level + 4 * log(state.t)))
            leaders = means.argmax(axis=0, keepdims=True) if wanted == 1 else (-means).argsort(kind="stable")[:wanted]
            radii = widths * scale
            upper, lower = means + radii, means - radii
            upper[leaders] = -inf
            weakest, rival = int(leaders[lower[leaders].argmin()]), int(upper.argmax())
            if upper[rival] < lower[weakest] + tolerance:
                return self._top(leaders.tolist(), lower + tolerance, upper)
            state.due = [weakest, rival]

    def _top(self, leaders: list[int], lower: Floats, upper: Floats) -> Verdict:
        others = np.flatnonzero(upper > -inf).tolist()
        tests = ((leader, arm) for leader in leaders for arm in others)
        evidence = (Rejection(float(lower[a]), float(upper[b]), Side.BEATEN, b, rival=a) for a, b in tests)
        return Verdict.naming(leaders, evidence)
