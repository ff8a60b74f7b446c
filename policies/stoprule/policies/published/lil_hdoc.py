"""lil'HDoC (Tsai et al. 2024): a warm-up, then HDoC's sampling with the radius of the iterated logarithm.

The radius is that of Jamieson et al.'s Lemma 3, at delta / (c K). When epsilon is chosen, K + 1 and 1 / delta count as
at least 3. That is safe, because the lemma holds for any epsilon between 0 and 1.
"""

from dataclasses import replace
from math import ceil, log, sqrt

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.published.hdoc import Hdoc
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.parts.radii import lil_factor, lil_radius
from stoprule.policies.published.tapes.serial import GOOD_ARMS


class LilHdoc(Hdoc):
    name = "lil-hdoc"
    scope = replace(GOOD_ARMS, options=("warm_up",))
    source = "Tsai et al. 2024"
    advice = "Gaps so small that thousands of warm-up pulls for each arm do not matter."

    def start(self) -> Sums:
        arms, delta = self.arms, self.design.delta
        r = 1 + min(log(log(x)) / log(x) for x in (max(arms + 1, 3), max(1 / delta, 3)))
        self.epsilon = 0.0
        for halvings in range(1, 50):  # The largest epsilon whose widening of the radius stays within r.
            trial = self.epsilon + 0.5**halvings
            if (1 + sqrt(trial)) ** 2 * (1 + trial) <= r:
                self.epsilon = trial
        factor = lil_factor(self.epsilon)
        self.level = log(factor * arms / delta)
        # The warm-up T solves T^2 / log((1 + epsilon) T)^r = (K / delta)^(r - 1) c^r / 4.
        pulls = root = sqrt((arms / delta) ** (r - 1) * factor**r / 4)
        for _ in range(20):
            pulls = root * log((1 + self.epsilon) * pulls) ** (r / 2)
        warm_up = self.design.options.get("warm_up", ceil(pulls))
        if not 1 <= warm_up <= 10**12 or warm_up % 1:
            raise InvalidArgumentError("options.warm_up", f"must be a whole number from 1 to 1e12, not {warm_up!r}")
        self.warm_up = int(warm_up)
        return Sums.zeros(arms)

    def radius(self, count: int) -> float:
        return lil_radius(count, self.level, self.epsilon)

    def fewest_pulls(self) -> int:
        return self.arms * self.warm_up
