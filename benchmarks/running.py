"""Seeded runs, spread over processes. The figures do not depend on how many processes there are."""

import math
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from benchmarks.cases import Case, numbered
from stoprule.policies import Result
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.tracks import MAIN
from stoprule.policies.design.truth import names_wrongly
from stoprule.policies.simulation.distributions import World
from stoprule.policies.simulation.simulator import results

T = TypeVar("T")
CHUNK = 50
"""The runs that a process takes at a time."""


@dataclass(frozen=True)
class Ending:
    pulls: int
    answered: bool
    """Whether the answer is complete."""
    arm: str | None = None
    arms: tuple[str, ...] = ()
    """All that it names, if it may name several."""


@dataclass(frozen=True)
class Sample:
    """Many runs of one method on one case. A run that the budget cut off counts with the pulls that it used."""

    pulls: Floats
    wrong: int
    unanswered: int

    @property
    def mean(self) -> float:
        return float(self.pulls.mean())

    @property
    def error(self) -> float:
        return float(self.pulls.std(ddof=1)) / math.sqrt(len(self.pulls))


Method: TypeAlias = Callable[[Case, int, int], Iterable[Ending]]
"""From a case, a number of runs and a seed to how each run ended."""


@dataclass(frozen=True)
class Runner:
    pool: Executor
    seed: int = 0
    scale: float = 1
    """A factor on every number of runs."""

    def runs(self, usual: int) -> int:
        return max(2, round(usual * self.scale))

    def measure(self, case: Case, method: Method, runs: int) -> Sample:
        [sample] = self.measure_each([case], method, runs)
        return sample

    def measure_each(self, cases: Iterable[Case], method: Method, runs: int) -> list[Sample]:
        """Every method gets the same seeds on a case, and no two cases share one."""
        jobs = []
        for case in cases:
            chunks = self._chunks(f"{case.name} {len(case.means)} {case.delta}", runs)
            jobs.append((case, [self.pool.submit(_ends, method, case, *chunk) for chunk in chunks]))
        return [judge(case, [end for chunk in chunks for end in chunk.result()]) for case, chunks in jobs]

    def repeat(self, name: str, run: Callable[[np.random.Generator], T], runs: int) -> list[T]:
        """For a run that judges itself. The seeds follow from the name."""
        chunks = [self.pool.submit(_repeated, run, *chunk) for chunk in self._chunks(name, runs)]
        return [end for chunk in chunks for end in chunk.result()]

    def _chunks(self, name: str, usual: int) -> list[tuple[int, int]]:
        """The runs and the seed of each."""
        runs, key = self.runs(usual), f"{self.seed} {name}"
        return [(min(CHUNK, runs - done), zlib.crc32(f"{key} {done}".encode())) for done in range(0, runs, CHUNK)]


def _repeated(run: Callable[[np.random.Generator], T], runs: int, seed: int) -> list[T]:
    return list(map(run, np.random.default_rng(seed).spawn(runs)))


def _ends(method: Method, case: Case, runs: int, seed: int) -> list[Ending]:
    return list(method(case, runs, seed))


def judge(case: Case, ends: list[Ending]) -> Sample:
    design = case.design()
    means = World(design, numbered(case.means)).means
    if design.wants_several:
        wrong = sum(names_wrongly(design, {MAIN: means}, end.arms, complete=end.answered) for end in ends)
    else:
        wrong = sum(end.answered and design.is_wrong(means, end.arm) for end in ends)
    return Sample(np.array([end.pulls for end in ends], dtype=float), wrong, sum(not end.answered for end in ends))


def ending(result: Result) -> Ending:
    return Ending(result.pulls, result.complete, result.arm, result.arms)


def simulated(policy: str) -> Method:
    return partial(_simulate, policy)


def _simulate(policy: str, case: Case, runs: int, seed: int) -> Iterable[Ending]:
    return map(ending, results(case.design(policy), numbered(case.means), runs, seed, case.delay, case.period))
