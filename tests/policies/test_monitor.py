import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Bounded, Continuous, Spread, SubGaussian
from stoprule.policies.checks.sample_ratio import SampleRatio
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design
from stoprule.policies.monitor import Monitor
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.distributions import World
from tests.support.statistics import named, within

DELTA = 0.2


def watch(means, goal, reward, rng, lengths):
    """The policy and its estimates after each epoch."""
    policy = create_policy(Design(arms=tuple(named(means)), goal=goal, reward=reward, delta=DELTA))
    monitor, world = Monitor(policy), World(policy.design, named(means))
    for length in lengths:
        shares = rng.dirichlet([5, 5])
        monitor.fold(Epoch(shares, world.tally(rng.multinomial(length, shares), rng), np.zeros(2, dtype=int)))
        yield policy, *monitor.main.estimates()


@pytest.mark.error_rate(delta=DELTA, quick=12)
@pytest.mark.parametrize(
    ("goal", "reward", "lift"),
    [
        (AboveThreshold(0.25), Binary(), None),
        (AboveThreshold(0.9, minimize=True), Bounded(0, 1), None),
        (BestArm(), SubGaussian(0.5), None),
        (BeatsControl("a"), Binary(), 0.1),
        (BeatsControl("a", margin=0.2, relative=True, minimize=True), Bounded(0, 1), 0.5),
        (BeatsControl("a", margin=0.3), Continuous(), 0.1),
    ],
    ids=str,
)
def test_intervals_hold_at_every_look_and_shrink(goal, reward, lift, runs):
    rng, misses = np.random.default_rng(0), np.zeros(2)
    arms = [0.2, 0.3] if reward == Binary() else [Spread(0.2, 0.2), Spread(0.3, 0.3)]
    for _ in range(runs):
        looks = [
            (means if lift is None else lifts)[:, 1]
            for _, means, lifts in watch(arms, goal, reward, rng, [300, 500, 1_000, 3_000, 30_000])
        ]
        (low, _, high), truth = np.array(looks).T, lift or 0.3
        misses += (low > truth).any(), (high < truth).any()
        assert high[-1] - low[-1] < 0.45 * truth
    assert all(within(int(count), runs, DELTA) for count in misses)


@pytest.mark.parametrize("reward", [Binary(), SubGaussian(0.5)], ids=str)
@pytest.mark.parametrize("mean", [0.3, 0.42])
def test_an_interval_clears_the_bar_exactly_when_the_answer_comes(mean, reward):
    goal = BeatsControl("a", margin=0.02, tolerance=0.05)
    for policy, _, lifts in watch([0.3, mean], goal, reward, np.random.default_rng(1), [60] * 200):
        verdict, (low, _, high) = policy.verdict(), lifts[:, 1]
        assert (low >= 0.02) == bool(verdict and verdict.arm == 1)
        assert (high <= 0.02 + 0.05) == bool(verdict and verdict.arm is None)
        if verdict:
            break
    assert verdict


def test_healthy_traffic_under_moving_shares_raises_no_alarm():
    rng = np.random.default_rng(0)
    for _ in range(20):
        check = SampleRatio.start(3)
        for shares in rng.dirichlet([0.5] * 3, 150):
            check.fold(shares, rng.multinomial(500, shares))
        assert not check.warnings(("a", "b", "c"))


def test_a_loss_that_starts_late_is_found_soon_and_blamed_on_its_arm():
    rng, check, shares = np.random.default_rng(0), SampleRatio.start(4), np.full(4, 0.25)
    for _ in range(200):
        check.fold(shares, rng.multinomial(5_000, shares))
    check.fold(shares, rng.binomial(rng.multinomial(10_000, shares), [1, 1, 0.8, 1]))
    assert "'c' has fewer" in check.warnings(tuple("abcd"))[0].message
