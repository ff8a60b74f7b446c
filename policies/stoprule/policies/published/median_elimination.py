"""Median elimination (Even-Dar, Mannor and Mansour 2002): each phase samples anew and drops the worse half."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.published.parts.blocks import MedElim
from stoprule.policies.published.tapes.serial import BEST, Serial
from stoprule.policies.published.tapes.sources import Source


class Halving(Struct):
    phases: MedElim
    shortfalls: dict[int, float] = {}


class MedianElimination(Serial[Halving]):
    name = "median-elimination"
    version = 1
    scope = replace(BEST, tolerance=True)
    source = "Even-Dar et al. 2002"
    advice = "The cost must be known in advance, and may be large. It needs a tolerance."
    bulk = True

    def start(self) -> Halving:
        if not self.design.goal.tolerance:
            raise InvalidArgumentError("goal.tolerance", f"must be above 0 for {self.name!r}, which sizes by it")
        return Halving(MedElim(np.arange(self.arms), self.design.goal.tolerance / self.unit, self.design.delta))

    def run(self, state: Halving, source: Source) -> Verdict:
        while not state.phases.done:
            state.shortfalls |= state.phases.take(source.serve(state.phases.request()))
        return self.outlasts(int(state.phases.arms[0]), state.shortfalls)

    def fewest_pulls(self) -> int:
        phases, pulls = self.start().phases, 0
        while not phases.done:
            pulls += phases.request().pulls
            phases.take(np.zeros(len(phases.arms)))
        return pulls
