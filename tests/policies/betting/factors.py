"""Working out the expectation of a wealth factor exactly."""

import itertools
import math

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy

PAIR, ONE = np.array([[[0]], [[1]]]), np.array([[[0]]])
NONE_MISSING = np.zeros(2, dtype=np.int64)
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)


def bets_after(*arguments, **design):
    return warmed_tests(*arguments, **design).bets


def warmed_tests(rewards, reward, goal, rng, version=1, **design):
    tests = create_policy(
        Design(arms=("a", "b"), goal=goal, reward=reward, **design), version=version
    ).evidence.main.tests
    tests.bets.learn(Past.empty(2).plus(Tally.of(2, rng.integers(2, size=len(rewards)), rewards)))
    return tests


def tight_nulls(legs, means, rng):
    """An "at most" and an "at least" null that these means only just keep."""
    weights = np.array([[1, -1], np.array([-1, 1]) * rng.uniform(0.5, 2)])[:legs, :, None]
    return Nulls(weights, (weights * means[:legs, None, None]).sum(axis=0))


def expected_factor(bets, nulls, arms, shares, pulls):
    """Exactly, over every way that the pulls can go. Each pull is a list of (arm, reward or None, chance)."""
    total = 0
    for outcome in itertools.product(*pulls):
        seen = np.array([(arm, reward) for arm, reward, _ in outcome if reward is not None]).reshape(-1, 2)
        missing = np.bincount([arm for arm, reward, _ in outcome if reward is None], minlength=2)
        epoch = Epoch(shares, Tally.of(2, seen[:, 0].astype(int), seen[:, 1]), missing)
        total += math.prod(chance for *_, chance in outcome) * np.exp(bets.gains(nulls, arms, epoch))
    return total
