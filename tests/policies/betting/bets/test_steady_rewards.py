from itertools import product

import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BeatsControl, Bounded, Continuous, Resample, Spread, SubGaussian, simulate
from stoprule.policies.core.epochs import Epoch, Plan, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.distributions import World
from stoprule.policies.simulation.simulator import play

VALUES = np.array([0.05, 0.48, 0.5, 0.53])
SHARES = np.array([0.3, 0.7])


def warmed(goal, version=2):
    """A policy that has seen steady rewards, so that its stakes are bold."""
    policy, rng = (
        create_policy(Design(arms=("a", "b"), goal=goal, reward=Bounded(0, 1)), version=version),
        np.random.default_rng(0),
    )
    policy.fold(epoch_of(rng.integers(2, size=60), rng.normal(0.5, 0.03, 60)))
    return policy


def epoch_of(pulled, rewards, missing=(0, 0)):
    return Epoch(SHARES, Tally.of(2, np.array(pulled), np.array(rewards)), np.array(missing))


def gains(policy, epoch):
    return policy.evidence.main.bets.gains(
        policy.evidence.main.tests.nulls, policy.evidence.main.tests.legs(np.array([1])), epoch
    )


@pytest.mark.parametrize("threshold", [True, False])
def test_a_steady_bet_s_factor_has_an_expectation_of_at_most_one_at_the_null(threshold):
    chances = np.array([0.02, 0.28, 0.3, 0.4])
    policy, expected = warmed(AboveThreshold(float(chances @ VALUES)) if threshold else BeatsControl("a")), 0
    for pulls in product(product(range(2), range(4)), repeat=3):
        arms, places = np.transpose(pulls)
        expected += np.prod(SHARES[arms] * chances[places]) * np.exp(gains(policy, epoch_of(arms, VALUES[places])))
    assert 0.999 < expected.max() <= 1 + 1e-12


@pytest.mark.parametrize("spread", [0, 0.01, 0.1, 1])
def test_the_sums_never_give_more_than_the_pulls_one_by_one_and_little_less_when_steady(spread):
    policy, rewards = warmed(AboveThreshold(0.5)), np.random.default_rng(1).normal(0.52, spread, 12).clip(0, 1)
    exact = sum(gains(policy, epoch_of([1], [reward])) for reward in rewards) + 2 * gains(
        policy, epoch_of([0], [0.5], (0, 1))
    )
    bound = gains(policy, epoch_of([1] * 12, rewards, (0, 2)))
    assert (bound <= exact + 1e-9).all()
    assert spread > 0.01 or (bound > exact - 1e-3).all()


def test_steady_rewards_and_a_large_effect_among_bad_arms_take_few_pulls():
    steady = simulate({"a": Resample([0.47, 0.57])}, goal=AboveThreshold(0.5), reward=Bounded(0, 1), runs=20, seed=1)
    assert steady.pulls.mean() < 150
    means = {str(arm): 0.6 if arm == 7 else -0.3 for arm in range(30)}
    search = simulate(means, goal=AboveThreshold(0), reward=SubGaussian(1), delta=0.01, runs=25, seed=1)
    assert search.pulls.mean() < 200


def cohorts_needed(goal, means, shares, seed, *, most=12):
    design, rng = Design(arms=("a", "b"), goal=goal, reward=Continuous(), policy="fixed"), np.random.default_rng(seed)
    world, state = World(design, dict(zip("ab", means, strict=True))), None
    for cohort in range(1, most + 1):
        policy = create_policy(design)
        if state:
            policy.restore(state)
        policy.fold(play(Plan(np.array(shares), 10_000), world, rng))
        if verdict := policy.verdict():
            return cohort, verdict.arm
        state = policy.save()
    return most, "no answer"


def test_even_cohorts_need_not_wait_for_their_variance_but_uneven_ones_do():
    def needed(shares):
        return np.mean([cohorts_needed(BeatsControl("a"), (0, 0.06), shares, seed)[0] for seed in range(20)])

    assert needed([0.5, 0.5]) < 2.3
    assert needed([0.4, 0.6]) > 4


@pytest.mark.parametrize("other", [Spread(1, 1), Spread(1, 14), Resample([0, 10], [9, 1])])
def test_cohorts_of_equal_means_and_unlike_skews_stay_within_delta(other):
    rare = Resample([0, 200], [199, 1])
    ends = [cohorts_needed(BeatsControl("a"), (rare, other), [0.5, 0.5], seed, most=4)[1] for seed in range(60)]
    assert ends.count(1) <= 5
