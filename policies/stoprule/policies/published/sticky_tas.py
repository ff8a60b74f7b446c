"""Sticky Track-and-Stop (Degenne and Koolen 2019), with the Gaussian divergence.

Of the answers that some plausible means would give, it takes the first in a fixed order: "none", then the arms. It
tracks that answer's optimal shares, and stops when an answer's evidence passes log(C t^2 / delta).

C is from Li and Cheung's Appendix A.1.1. Means are plausible within the divergence log(C t^10), and the shares are
mixed with the even split to force exploration. The threshold alone gives the guarantee: no arm's count exceeds t, so
the error rate is at most 1.65 K delta / C, and C is above 1.65 K.
"""

from functools import lru_cache
from math import ceil, log, sqrt

import numpy as np
from msgspec import Struct

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.design.rewards import Tails
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.tapes.serial import THRESHOLD, Serial
from stoprule.policies.published.tapes.sources import Source


class Tracking(Struct):
    sums: Sums
    owed: Floats
    """Each arm's shares so far, added up."""


class StickyTas(Serial[Tracking]):
    name = "sticky-tas"
    version = 1
    scope = THRESHOLD
    source = "Degenne and Koolen 2019"
    advice = "For study: it is optimal as delta tends to 0, and its constant is large."

    def start(self) -> Tracking:
        self.log_c = log_constant(self.arms)
        return Tracking(Sums.zeros(self.arms), np.ones(self.arms))

    def run(self, state: Tracking, source: Source) -> Verdict:
        state.sums.warm_up(source)
        (counts, means), t = state.sums.arrays(), sum(state.sums.counts)
        while True:
            evidence = counts * means * np.abs(means) / 2  # It is negative below the threshold.
            arm, bar = int(evidence.argmax()), self.log_c + log(t * t / self.design.delta)
            if evidence[arm] > bar:
                return self.passes(arm, evidence[arm], bar)
            if evidence[arm] < -bar:
                return self.none_passes((arm, -each, bar) for arm, each in enumerate(evidence))
            floor = 0.5 / sqrt(self.arms**2 + t)  # C-tracking's forced exploration.
            shares = _shares(counts, means, evidence, self.log_c + 10 * log(t))
            owed = state.owed + shares * (1 - self.arms * floor) + floor
            arm = int((owed - counts).argmax())
            counts[arm], means[arm] = state.sums.add(arm, source.read(arm))
            state.owed, t = owed, t + 1

    def fewest_pulls(self) -> int:
        # A bounded mean is at most two units from the threshold, which yields 2 nats a pull.
        return 0 if self.design.reward.tails is Tails.SUB_GAUSSIAN else ceil((self.log_c - log(self.design.delta)) / 2)


def _shares(counts: Floats, means: Floats, evidence: Floats, reach: float) -> Floats:
    """The optimal shares of the first answer for means within the divergence `reach` of those seen."""
    above = means >= 0
    if evidence[above].sum() <= reach:
        # "None" gives each arm 1 / gap^2, which in the limit is everything to those that are not below.
        weights = above if above.any() else (means.max() / means) ** 2
        return np.asarray(weights / weights.sum())
    order = np.argsort(-means)
    pulls, sums = counts[order].cumsum(), (counts * means)[order].cumsum()

    def cost_to_lead(arm: int) -> float:
        """It meets the arms ahead of it at a common mean, which is not below the threshold."""
        ahead = int((means > means[arm]).sum())
        pooled = (sums[:ahead] + counts[arm] * means[arm]) / (pulls[:ahead] + counts[arm])
        meeting = pooled.max(initial=max(means[arm], 0))
        return float(counts @ np.maximum(means - meeting, 0) ** 2 + counts[arm] * (meeting - means[arm]) ** 2) / 2

    first = next(arm for arm in range(len(means)) if cost_to_lead(arm) <= reach)
    return np.eye(1, len(means), first).ravel()


@lru_cache(maxsize=64)
def log_constant(arms: int) -> float:
    """The logarithm of a C that is at least e times the sum over t of (e / K)^K (log^2(C t^2) log t)^K / t^2.

    The terms rise and then fall, so their sum is at most their integral plus the largest. Here u is log t.
    """
    u, step = np.linspace(0, 6 * arms + 60, 4_001, retstep=True)
    u, log_c = u[1:], 1.0
    for _ in range(30):
        terms = arms * (1 - log(arms) + 2 * np.log(log_c + 2 * u) + np.log(u)) - 2 * u
        log_c = 1 + float(np.logaddexp(np.logaddexp.reduce(terms + u) + log(step), terms.max()))
    return log_c + 0.01
