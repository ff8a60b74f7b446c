"""How often the forecast's range holds the pulls that a run really had left."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from benchmarks import cases, report
from benchmarks.cases import Case, numbered
from benchmarks.running import Runner
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Situation
from stoprule.policies.core.readings import NO_ARM
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.distributions import World
from stoprule.policies.simulation.simulator import GIVE_UP, play

LOOKS, RUNS = 8, 50


def looks(policy: str, case: Case, seed: int) -> Floats:
    """At moments spread evenly over one run's pulls: the pulls left, three percentiles, and the answer's chance."""
    design, nothing, rng = case.design(policy), np.zeros(len(case.means)), np.random.default_rng(seed)
    world, running = World(design, numbered(case.means)), create_policy(design)
    situation, states, pulls = Situation(rng, nothing, GIVE_UP, nothing > 0), [], [0]
    while not (verdict := running.verdict()) and (plan := running.plan(situation)):
        states.append(running.save())
        running.fold(play(plan, world, rng))
        pulls.append(pulls[-1] + plan.length)
    assert verdict, "no arm is retired"
    rows = []
    for moment in (np.arange(LOOKS) + rng.random()) / LOOKS * pulls[-1]:
        folded = int(np.searchsorted(pulls, moment, side="right")) - 1
        running.restore(states[folded])
        if prospects := running.prospects(situation):
            chance = np.mean(prospects.answers == (NO_ARM if verdict.arm is None else verdict.arm))
            percentiles = np.percentile(prospects.pulls, (10, 50, 90), method="nearest")
            rows.append([pulls[-1] - pulls[folded], *percentiles, chance])
    return np.array(rows).reshape(-1, 5)


def _rows(runner: Runner) -> Iterator[list[str]]:
    everything = []
    for policy in ("auto", "fixed"):
        for place, case in enumerate(case for case in cases.STEADY if policy == "auto" or len(case.means) < 20):
            seeds = np.random.default_rng([runner.seed, place]).integers(2**32, size=runner.runs(RUNS)).tolist()
            everything.append(np.concatenate([*runner.pool.map(looks, repeat(policy), repeat(case), seeds)]))
            yield [case.name, f"`{policy}`", *_figures(everything[-1])]
    yield ["All", "", *_figures(np.concatenate(everything))]


def _figures(rows: Floats) -> list[str]:
    left, low, middle, high, chance = rows.T
    shares = (left < low, (low <= left) & (left <= high), left > high, np.abs(np.log(middle / left)) > np.log(3))
    return [*(f"{share.mean():.0%}" for share in shares), f"{np.median(high / low):.0f}", f"{chance.mean():.0%}"]


def coverage(runner: Runner) -> None:
    headers = ["Sooner", "Within", "Later", "Median 3 times off", "High / low", "Chance given to the answer"]
    report.table("The forecast, at looks spread over each run", ["Instance", "Policy", *headers], _rows(runner))
