"""Binary rewards that are drawn ahead, so that an arm's n-th reward is the same whichever method asks for it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from benchmarks.cases import Case
from benchmarks.running import Ending, Method
from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.epochs import Situation, Tally
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.simulator import GIVE_UP, play

BLOCK = 2_048


class Tapes:
    def __init__(self, rates: Sequence[Any], rng: np.random.Generator) -> None:
        self._rates, self._streams = rates, rng.spawn(len(rates))
        self._places = [np.zeros(1, dtype=np.int64) for _ in rates]  # Of each arm's ones, after a place 0.
        self.count, self.hits = np.zeros((2, len(rates)), dtype=np.int64)

    @property
    def pulls(self) -> int:
        return int(self.count.sum())

    def read(self, count: Ints) -> Ints:
        """The ones among each arm's next rewards."""
        before, self.count = self.hits, self.count + count
        self.hits = np.array([self._hits(arm, upto) for arm, upto in enumerate(self.count.tolist())])
        return self.hits - before

    def next(self, arm: int) -> int:
        """The arm's next reward."""
        self.count[arm] += 1
        before, self.hits[arm] = self.hits[arm], self._hits(arm, int(self.count[arm]))
        return int(self.hits[arm] - before)

    def tally(self, count: Ints, _: np.random.Generator) -> Tally:
        """As `World.tally`."""
        hits = self.read(count)
        mean = hits / np.maximum(count, 1)
        return Tally(count, mean, hits * (1 - mean))

    def _hits(self, arm: int, upto: int) -> int:
        while (places := self._places[arm])[-1] < upto:
            gaps = self._streams[arm].geometric(self._rates[arm], max(BLOCK, len(places)))
            self._places[arm] = np.append(places, places[-1] + gaps.cumsum())
        return int(places.searchsorted(upto, side="right")) - 1


Player: TypeAlias = Callable[[Case, Tapes, np.random.Generator], Ending]


def on_tapes(player: Player) -> Method:
    return partial(_runs, player)


def _runs(player: Player, case: Case, runs: int, seed: int) -> Iterator[Ending]:
    return (player(case, tapes, rng) for tapes, rng in draws(case, runs, seed))


def draws(case: Case, runs: int, seed: int) -> Iterator[tuple[Tapes, np.random.Generator]]:
    """Each run's rewards, and the randomness for all else in it."""
    return ((Tapes(case.means, rng), rng) for rng in np.random.default_rng(seed).spawn(runs))


def drive(name: str, case: Case, world: Any, rng: np.random.Generator, length: int | None = None) -> Ending:
    """Run a policy on a `World` or on `Tapes`. With `length`, every epoch is that long, whatever it planned."""
    policy, pulls, budget = create_policy(case.design(name)), 0, case.max_pulls or GIVE_UP
    nothing, epochs = np.zeros(len(case.means)), 0
    while not (verdict := policy.verdict()) and pulls < budget:
        plan = policy.plan(Situation(rng, nothing, budget - pulls, nothing > 0))
        assert plan, "no arm is retired"
        plan = replace(plan, length=length) if length else plan
        policy.fold(play(plan, world, rng))
        pulls, epochs = pulls + plan.length, epochs + 1
        policy.announce_all(epochs, pulls)
    arms = tuple(map(str, verdict.arms if verdict else (each.arm for each in policy.announced)))
    return Ending(pulls, bool(verdict), arms[0] if arms else None, arms)
