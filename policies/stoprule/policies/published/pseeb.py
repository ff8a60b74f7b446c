"""PSEEB (Li and Cheung 2026, Algorithm 1): copies of SEE on nested random brackets take one pull each in turn.

Bracket b has min(2^(b - 1), K) arms, as in the pseudocode. A phase that would make no pull is skipped.
"""

from dataclasses import replace

from msgspec import Struct

from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.published.parts.see_copy import DEFAULTS, Copy, CopyState, Schedule
from stoprule.policies.published.tapes.serial import THRESHOLD, Serial
from stoprule.policies.published.tapes.sources import Source


class Copies(Struct):
    states: list[CopyState]
    turn: int = 0


class Pseeb(Serial[Copies]):
    name = "pseeb"
    version = 1
    scope = replace(THRESHOLD, options=tuple(DEFAULTS))
    source = "Li and Cheung 2026"
    advice = "Hundreds of arms or more, many of them good."

    def draw_brackets(self) -> list[list[int]]:
        order = self.rng().permutation(self.arms).tolist()
        return [order[: 2**b] for b in range((self.arms - 1).bit_length() + 1)]

    def start(self) -> Copies:
        self.brackets = self.draw_brackets()
        self.schedule = Schedule.of(self.design, self.design.delta / len(self.brackets))
        return Copies([CopyState.empty(len(bracket)) for bracket in self.brackets])

    def run(self, state: Copies, source: Source) -> Verdict:
        copies = [Copy(self.schedule, each) for each in state.states]
        while True:
            copy, bracket = copies[state.turn], self.brackets[state.turn]
            if (place := copy.wanted) is not None:
                copy.feed(place, source.read(bracket[place]))
            if copy.good:
                place, mean, radius = copy.good
                return self.passes(bracket[place], mean, radius)
            if copy.none_good:
                bounds = ((arm, *copy.bounds(place, copy.level)) for place, arm in enumerate(bracket))
                return self.none_passes(sorted((arm, -mean, radius) for arm, mean, radius in bounds))
            state.turn = (state.turn + 1) % len(copies)
