"""Track-and-Stop with D-tracking (Garivier and Kaufmann 2016), for Bernoulli rewards.

It pulls an arm with N < sqrt(t) - K / 2 if there is one, and otherwise the highest t w* - N, where w* is the optimal
split for the means seen. It stops when the leader's likelihood ratio against each rival passes a threshold.

The threshold is log(2 t (K - 1) / delta), which holds for any sampling rule.
"""

from dataclasses import replace
from math import inf, log, sqrt

import numpy as np
from msgspec import Struct

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.design.rewards import Binary
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.parts.optimum import EDGE, bernoulli_best_arm, bernoulli_divergences
from stoprule.policies.published.tapes.serial import BEST, Serial
from stoprule.policies.published.tapes.sources import Source

REFRESH = 0.02
"""w* is solved again each time the pulls grow by this part. The guarantee does not rest on it."""


class Tracked(Struct):
    sums: Sums
    shares: Floats
    refresh_at: int = 0


class TrackAndStop(Serial[Tracked]):
    name = "track-and-stop"
    version = 1
    scope = replace(BEST, rewards=(Binary,), unproven=("unproven_threshold",))
    source = "Garivier and Kaufmann 2016"
    advice = "A few binary arms and a tiny delta, where it is optimal."

    def start(self) -> Tracked:
        self.unproven = self.design.options.get("unproven_threshold", 0)
        if self.unproven not in (0, 1):
            raise InvalidArgumentError("options.unproven_threshold", f"must be 0 or 1, not {self.unproven!r}")
        return Tracked(Sums.zeros(self.arms), np.zeros(self.arms))

    def threshold(self, t: int) -> float:
        return log((log(t) + 1 if self.unproven else 2 * t * (self.arms - 1)) / self.design.delta)

    def run(self, state: Tracked, source: Source) -> Verdict:
        state.sums.warm_up(source)
        (counts, means), t = state.sums.arrays(), sum(state.sums.counts)
        while True:
            rates = means * (0.5 - EDGE) + 0.5
            leader, bar = int(rates.argmax()), self.threshold(t)
            of_leader, of_rivals = bernoulli_divergences(rates[leader], rates)(counts / counts[leader])
            ratios = counts[leader] * of_leader + counts * of_rivals
            ratios[leader] = inf
            if ratios.min() > bar:
                return self.wins(leader, ((arm, ratio, bar) for arm, ratio in enumerate(ratios)))
            if t >= state.refresh_at:
                state.shares, state.refresh_at = bernoulli_best_arm(rates).shares, t + 1 + int(REFRESH * t)
            arm = int(counts.argmin())
            if counts[arm] >= sqrt(t) - self.arms / 2:
                arm = int((t * state.shares - counts).argmax())
            counts[arm], means[arm] = state.sums.add(arm, source.read(arm))
            t += 1

    def assumptions(self) -> tuple[str, ...]:
        unproven = ("The threshold log((log t + 1) / delta) keeps the error rate, which is not proved.",)
        return super().assumptions() + (unproven if self.unproven else ())
