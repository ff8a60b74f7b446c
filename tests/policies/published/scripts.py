"""Rewards that are fixed in advance, and a design that fits each policy."""

import numpy as np

from stoprule.policies import AboveThreshold, BestArm, Binary, SubGaussian
from stoprule.policies.design.design import Design
from stoprule.policies.published.tapes.sources import Starved
from stoprule.policies.registry import POLICIES, create_policy

NEEDS = {
    "bracket-ucb": {"max_pulls": 10**6},
    "known-complexity": {"options": {"h": 100}},
    "lil-hdoc": {"options": {"warm_up": 5}},
}


def fitting(name, **changes):
    """Settings that the policy supports. A threshold is 0.5."""
    best = AboveThreshold not in POLICIES[name].scope.goals
    goal = BestArm(0.6 if name == "median-elimination" else 0) if best else AboveThreshold(0.5)
    return {"policy": name, "goal": goal, "reward": Binary(), **NEEDS.get(name, {}), **changes}


def standard_policy(name, arms, seed=0, **changes):
    """A policy for which rewards are in standard form as they are."""
    goal = AboveThreshold(0) if AboveThreshold in POLICIES[name].scope.goals else BestArm()
    settings = fitting(name, **{"goal": goal, "reward": SubGaussian(1)} | changes)
    return create_policy(Design(arms=tuple(map(str, range(arms))), **settings), seed)


class Script:
    """A source whose n-th reward of an arm depends only on the seed. They are normal, or 0 and 1 with `coins`."""

    def __init__(self, means, seed=0, limit=10**6, coins=False, form=float):
        self.means, self.limit, self.coins, self.form = means, limit, coins, form
        self.rngs = [np.random.default_rng([seed, arm]) for arm in range(len(means))]
        self.order = []

    def read(self, arm):
        if len(self.order) == self.limit:
            raise Starved
        self.order.append(arm)
        rng, mean = self.rngs[arm], self.means[arm]
        return self.form(rng.random() < mean if self.coins else mean + rng.standard_normal())

    def serve(self, request):
        pairs = zip(request.arms.tolist(), request.counts.tolist(), strict=True)
        return np.array([sum(self.read(arm) for _ in range(count)) / count for arm, count in pairs])
