"""Two versions of the evidence on the very same epochs, so that even a small difference in pulls shows."""

from collections.abc import Iterator

import numpy as np

from benchmarks.cases import Case, numbered
from stoprule.policies.core.epochs import Situation
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.distributions import World
from stoprule.policies.simulation.simulator import GIVE_UP, play


def side_by_side(policy: str, case: Case, runs: int, seed: int) -> Iterator[tuple[int, int]]:
    """The pulls that version 1 and the latest take in each run. The latest plans, for as long as it runs."""
    design, nothing = case.design(policy), np.zeros(len(case.means))
    world = World(design, numbered(case.means))
    for rng in np.random.default_rng(seed).spawn(runs):
        running, pulls = (
            {place: create_policy(design, version=version) for place, version in enumerate((1, None))},
            [0, 0],
        )
        while running:
            plan = running[max(running)].plan(Situation(rng, nothing, GIVE_UP, nothing > 0))
            assert plan, "no arm is retired"
            epoch = play(plan, world, rng)
            for place, each in list(running.items()):
                each.fold(epoch)
                pulls[place] += plan.length
                if each.verdict():
                    del running[place]
        yield pulls[0], pulls[1]
