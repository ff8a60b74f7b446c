"""The bracket algorithm of Katz-Samuels and Jamieson 2020 for the family-wise error rate.

Bracket r is a new random set of min(2^r, K) arms, opened when t reaches (r - 1) 2^(r - 1). Open brackets take turns
and share no rewards. Each pulls its highest upper bound at its part of delta, and announces an arm whose lower
bound, with that part divided among its arms, reaches the threshold. That arm then leaves every bracket.

Bracket r has the part delta / (r (r + 1)). Those add up to delta, and the radius, which is that of Li and Cheung's
equation 21, fails with chance below 0.83 of its part. The second stream of pulls of the paper's FWER-FWPD is left out.
"""

import heapq
from math import inf, log

from msgspec import Struct

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.verdicts import Rejection, Side, Verdict
from stoprule.policies.published.parts.arm_sums import Sums
from stoprule.policies.published.parts.radii import doubling_radius
from stoprule.policies.published.tapes.serial import GOOD_ARMS, Serial
from stoprule.policies.published.tapes.sources import Source


class Bracket(Struct):
    arms: list[int]
    sums: Sums
    level: float

    def key(self, place: int) -> tuple[float, int]:
        count = self.sums.counts[place]
        return -self.sums.totals[place] / count - doubling_radius(count, self.level) if count else -inf, place


class Brackets(Struct):
    open: list[Bracket] = []
    turn: int = 0
    pulls: int = 0
    found: list[Rejection] = []


class BracketUcb(Serial[Brackets]):
    name = "bracket-ucb"
    version = 1
    scope = GOOD_ARMS
    source = "Katz-Samuels and Jamieson 2020"
    advice = 'Very many arms, surely with many good ones. It never answers "none", so it needs max_pulls.'

    def start(self) -> Brackets:
        if self.design.max_pulls is None:
            raise InvalidArgumentError("max_pulls", f'is required by {self.name!r}, which cannot answer "none"')
        return Brackets()

    def run(self, state: Brackets, source: Source) -> Verdict:
        heaps: list[list[tuple[float, int]]] = []
        found = {test.arm for test in state.found}
        while len(found) < self.design.count:
            while len(heaps) < len(state.open):
                bracket = state.open[len(heaps)]
                heaps.append(sorted(bracket.key(place) for place, arm in enumerate(bracket.arms) if arm not in found))
            if state.pulls + 1 >= len(state.open) << len(state.open) or not any(heaps):
                state.open.append(self._open(len(state.open) + 1))
                continue
            turn = state.turn % len(heaps)
            while not heaps[turn]:  # All its arms are found.
                turn = (turn + 1) % len(heaps)
            bracket, place = state.open[turn], heaps[turn][0][1]
            count, mean = bracket.sums.add(place, source.read(bracket.arms[place]))
            state.turn, state.pulls = turn + 1, state.pulls + 1
            heapq.heapreplace(heaps[turn], bracket.key(place))
            if mean >= (radius := doubling_radius(count, bracket.level + log(len(bracket.arms)))):
                state.found.append(Rejection(float(mean), float(radius), Side.ABOVE, bracket.arms[place]))
                found.add(bracket.arms[place])
                heaps.clear()
        return Verdict.naming([test.arm for test in state.found], state.found)

    def found(self, state: Brackets) -> list[Rejection]:
        return state.found

    def _open(self, r: int) -> Bracket:
        arms = self.rng(r).choice(self.arms, min(2**r, self.arms), replace=False).tolist()
        return Bracket(arms, Sums.zeros(len(arms)), log(r * (r + 1) / self.design.delta))
