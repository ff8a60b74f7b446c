"""The building blocks of Chen, Li and Qiao 2017, section 5.1.

Those that take several steps are states: `request` gives the rewards needed next, and `take` moves on with the reply.
"""

from dataclasses import dataclass
from math import ceil, log

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.published.tapes.sources import Request


def unif_sampl(arms: ArrayLike, epsilon: float, delta: float) -> Request:
    """Each mean of the reply is within epsilon, with chance 1 - delta (Fact 5.1)."""
    return Request.each(arms, _samples(2 * log(2 / delta), epsilon))


def _samples(scale: float, epsilon: float) -> int:
    return ceil(scale / max(epsilon * epsilon, 1e-60))  # The floor is far beyond what can be drawn.


class MedElim(Struct):
    """Median elimination (Even-Dar et al. 2002). The last arm is within epsilon of the best (Fact 5.2)."""

    arms: Ints
    epsilon: float
    delta: float
    phase: int = 0

    @property
    def done(self) -> bool:
        return len(self.arms) == 1

    def request(self) -> Request:
        epsilon, delta = self.epsilon / 4 * 0.75**self.phase, self.delta / 2 ** (self.phase + 1)
        return Request.each(self.arms, _samples(8 * log(3 / delta), epsilon))

    def take(self, means: Floats) -> dict[int, float]:
        """Gives the arms that it drops, each with its distance below the median."""
        order = np.argsort(-means, kind="stable")
        kept, dropped = np.split(order, [(len(order) + 1) // 2])
        shortfalls = dict(zip(self.arms[dropped].tolist(), (means[kept[-1]] - means[dropped]).tolist(), strict=True))
        self.arms, self.phase = self.arms[np.sort(kept)], self.phase + 1
        return shortfalls


@dataclass(frozen=True)
class FracTest:
    """Algorithm 2. True: over theta_low of the arms are below `high`. False: under theta_high are below `low`."""

    arms: Ints
    low: float
    high: float
    theta_low: float
    theta_high: float
    delta: float

    @property
    def groups(self) -> int:
        return _samples(log(2 / self.delta), (self.theta_high - self.theta_low) / 6)

    @property
    def size(self) -> int:
        return unif_sampl([0], (self.high - self.low) / 2, (self.theta_high - self.theta_low) / 6).size

    def request(self, rng: np.random.Generator) -> Request:
        """Each group picks an arm at random. Only how often each arm is picked matters."""
        picks = rng.multinomial(self.groups, np.full(len(self.arms), 1 / len(self.arms)))
        return Request(self.arms[picks > 0], picks[picks > 0], self.size, (self.low + self.high) / 2)

    def judge(self, below: Floats) -> bool:
        return bool(below.sum() / self.groups > (self.theta_low + self.theta_high) / 2)


class Elimination(Struct):
    """Algorithm 3. It keeps arms above `high`, and leaves at most a tenth of the rest below `low` (Fact 5.4)."""

    arms: Ints
    low: float
    high: float
    delta: float
    r: int = 1
    testing: bool = True
    done: bool = False

    @property
    def test(self) -> FracTest:
        return FracTest(self.arms, self.low, (self.low + self.high) / 2, 0.05, 0.1, self.delta / (10 * 2**self.r))

    def request(self, rng: np.random.Generator) -> Request:
        test = self.test
        return test.request(rng) if self.testing else unif_sampl(self.arms, (self.high - test.high) / 2, test.delta)

    def take(self, reply: Floats) -> dict[int, float]:
        """Gives the arms that it drops, each with its distance below the cut."""
        if self.testing:
            self.testing, self.done = False, not self.test.judge(reply)
            return {}
        shortfalls = (self.test.high + self.high) / 2 - reply
        dropped = shortfalls >= 0
        if dropped.all():  # An earlier step has failed. The paper leaves this open, and no arm must win by it.
            self.done = True
            return {}
        gone = dict(zip(self.arms[dropped].tolist(), shortfalls[dropped].tolist(), strict=True))
        self.arms, self.r, self.testing = self.arms[~dropped], self.r + 1, True
        return gone
