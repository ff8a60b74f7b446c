"""Known-Complexity (Chen, Li and Qiao 2017, Algorithm 1). The option `h` is H, the sum of 1 / gap^2 over the rivals."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.errors import LARGEST, InvalidArgumentError
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.published.parts.rounds import Round, UnitGaps
from stoprule.policies.published.tapes.serial import BEST
from stoprule.policies.published.tapes.sources import Source


class Known(Struct):
    round: Round
    r: int = 1
    steps: int = 0
    shortfalls: dict[int, float] = {}


class KnownComplexity(UnitGaps[Known]):
    name = "known-complexity"
    version = 1
    scope = replace(BEST, options=("h",))
    assumes = f"{UnitGaps.assumes} The option h is the true H."
    advice = "For simulation: it takes billions of pulls, and needs the true H."

    def start(self) -> Known:
        self.complexity = self.design.options.get("h", 0) * self.unit**2
        if not (self.arms - 1) * (1 - 1e-9) <= self.complexity <= 1e100:
            least = (self.arms - 1) / self.unit**2
            problem = f"is required: the sum of 1 / gap^2 over all arms but the best, at least {least:g} here"
            raise InvalidArgumentError("options.h", problem)
        return Known(self._round(np.arange(self.arms), 1))

    def run(self, state: Known, source: Source) -> Verdict:
        while True:
            if state.round.done:
                if len(state.round.arms) == 1:
                    return self.outlasts(int(state.round.arms[0]), state.shortfalls)
                state.round, state.r = self._round(state.round.arms, state.r + 1), state.r + 1
            state.shortfalls |= state.round.take(source.serve(state.round.request(self.rng(state.steps))))
            state.steps += 1

    def fewest_pulls(self) -> int:
        return self.start().round.fewest_pulls()

    def assumptions(self) -> tuple[str, ...]:
        return (*super().assumptions(), f"The sum of 1 / gap^2 over the other arms is {self.design.options['h']:g}.")

    def _round(self, arms: Ints, r: int) -> Round:
        share = min(1, len(arms) * 4**r / (4096 * self.complexity))  # Only a wrong H takes it past 1.
        return Round.begin(arms, r, self.delta / (10 * r * r), (0.3, 0.5), share * self.delta)


def told_complexity(design: Design, means: Floats) -> Design:
    """For a simulation, whose means are known: a design of this policy that lacks `h` gets theirs."""
    if design.policy != KnownComplexity.name or "h" in design.options or design.goal.contest is Contest.BAR:
        return design
    best, *others = np.sort(design.goal.sign * means)[::-1].tolist()
    if best in others:
        raise InvalidArgumentError("policy", f"{design.policy!r} needs one arm to be the best, and these means tie")
    return replace(
        design, options={**design.options, "h": sum(max(best - other, 1 / LARGEST) ** -2 for other in others)}
    )
