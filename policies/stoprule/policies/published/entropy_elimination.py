"""The parallel simulation of Complexity-Guessing, from the proof of Theorem 1.11 in Chen, Li and Qiao 2017.

Copy k = 0, 1, ... runs at delta / 2^(k + 1) and gets one pull in every iteration that 2^k divides. The first to end
gives the answer. Copies share nothing, so serving whole requests in the order they would be completed gives the same
answer. The others then get the pulls that they would have had by that time, which keeps the count true.
"""

from msgspec import Struct

from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.published.parts.guesses import Guessing
from stoprule.policies.published.parts.rounds import UnitGaps
from stoprule.policies.published.tapes.sources import Request, Source


class Runner(Struct):
    guessing: Guessing
    pulls: int = 0
    steps: int = 0


class Parallel(Struct):
    copies: list[Runner]
    winner: int | None = None


class EntropyElimination(UnitGaps[Parallel]):
    name = "entropy-elimination"
    version = 1
    advice = "For simulation: its order is nearly optimal for every instance, and it takes billions of pulls."

    def start(self) -> Parallel:
        return Parallel([self._copy(0)])

    def run(self, state: Parallel, source: Source) -> Verdict:
        copies = state.copies
        requests = [self._request(k, copy) for k, copy in enumerate(copies)]
        while state.winner is None:
            iteration, k = min(((copy.pulls + requests[k].pulls) << k, k) for k, copy in enumerate(copies))
            if iteration >> len(copies):
                copies.append(self._copy(len(copies)))
                requests.append(self._request(len(copies) - 1, copies[-1]))
                continue
            copy = copies[k]
            copy.guessing.take(source.serve(requests[k]))
            copy.pulls, copy.steps = copy.pulls + requests[k].pulls, copy.steps + 1
            if copy.guessing.answer is None:
                requests[k] = self._request(k, copy)
            else:
                state.winner = k
        last, winner = copies[state.winner].pulls << state.winner, copies[state.winner].guessing
        for k, copy in enumerate(copies):
            # In the last iteration the copies after the winner get no turn.
            if owed := ((last - (k > state.winner)) >> k) - copy.pulls:
                source.serve(requests[k].part(owed))
                copy.pulls += owed
        return self.outlasts(int(winner.round.arms[0]), winner.guess.shortfalls)

    def fewest_pulls(self) -> int:
        return self._copy(0).guessing.round.fewest_pulls()

    def _copy(self, k: int) -> Runner:
        return Runner(Guessing.begin(self.arms, self.delta / 2 ** (k + 1)))

    def _request(self, k: int, copy: Runner) -> Request:
        return copy.guessing.round.request(self.rng(k, copy.steps))
