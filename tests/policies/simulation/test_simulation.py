import numpy as np
import pytest

from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    InvalidArgumentError,
    Resample,
    Spread,
    simulate,
)
from stoprule.policies.design.design import Design
from stoprule.policies.simulation.distributions import World

CLEAR = {"means": {"a": 0.3, "b": 0.6}, "goal": BestArm(), "reward": Binary(), "runs": 3, "seed": 1}


def test_one_seed_gives_one_outcome():
    assert simulate(**CLEAR).answers == simulate(**CLEAR).answers != simulate(**CLEAR | {"seed": 2}).answers


def test_a_budget_ends_a_tie_inconclusive():
    runs = simulate(**CLEAR | {"means": {"a": 0.5, "b": 0.5}, "max_pulls": 333, "delta": 1e-6})
    assert runs.pulls.tolist() == [333] * 3
    assert runs.answers[0].certificate.claim == "Nothing is certified: the budget of 333 pulls ran out."


def test_pulls_in_flight_are_counted():
    [result] = simulate(**CLEAR | {"runs": 1, "delay": 500, "concurrency": 32}).answers
    assert result.pulls == sum(arm.count for arm in result.certificate.counts) + 531


def test_a_policy_that_needs_the_complexity_is_told_that_of_the_means():
    assert simulate(**CLEAR | {"policy": "known-complexity", "runs": 1}).answers[0].arm == "b"


def test_weights_set_the_split():
    [result] = simulate(**CLEAR | {"runs": 1, "policy": "fixed", "weights": {"a": 9, "b": 1}, "delta": 1e-9}).answers
    assert result.certificate.counts[0].count / result.pulls == pytest.approx(0.9, abs=0.04)


def test_means_may_change_with_the_pulls():
    runs = simulate(
        lambda pulls: {"a": 0.5 + 0.4 * (pulls > 900)},
        goal=AboveThreshold(0.5),
        reward=Binary(),
        seed=0,
        runs=2,
        delta=1e-4,
    )
    assert (runs.pulls > 900).all()
    assert [answer.arm for answer in runs.answers] == ["a", "a"]


@pytest.mark.parametrize(
    ("given", "reward", "mean", "variance"),
    [
        (0.3, Binary(), 0.3, 0.21),
        (Spread(2, 0.5), Bounded(1, 5), 2, 0.25),
        (Spread(-7, 3), Continuous(), -7, 9),
        ([1, 1, 4], Continuous(), 2, 2),
        (Resample([0, 100], [99, 1]), Continuous(), 1, 99),
    ],
)
def test_rewards_have_the_mean_and_variance_asked_for(given, reward, mean, variance):
    design = Design(arms=("a", "b"), goal=BestArm(minimize=True), reward=reward)
    tally = World(design, {"a": given, "b": 1}).tally(np.array([10**8, 0]), np.random.default_rng(0))
    assert (tally.mean[0], tally.squares[0] / 10**8) == pytest.approx((mean, variance), rel=0.01)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"means": {"a": 1.5, "b": 0.5}}, "means"),
        ({"means": {"a": float("nan"), "b": 0.5}}, "means"),
        ({"means": {"a": [0, 0.5], "b": 0.5}}, "means"),
        ({"means": {"a": "high", "b": 0.5}}, "means"),
        ({"means": {"a": [], "b": 0.5}}, "means"),
        ({"means": [0.1, 0.2]}, "means"),
        ({"means": {"a": 0.5}}, "arms"),
        ({"goal": BeatsControl("z")}, "goal.control"),
        ({"goal": AboveThreshold(5)}, "goal.threshold"),
        ({"delta": 1}, "delta"),
        ({"runs": 0}, "runs"),
        ({"policy": "thompson"}, "policy"),
        ({"weights": {"a": 1, "b": 1}}, "weights"),
    ],
)
def test_bad_input_names_its_field(change, field):
    with pytest.raises(InvalidArgumentError) as error:
        simulate(**CLEAR | change)
    assert error.value.field == field
