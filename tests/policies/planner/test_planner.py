import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    InvalidArgumentError,
    Lift,
    NoWorseThan,
    Spread,
    SubGaussian,
    plan,
    simulate,
)
from tests.support.statistics import named

UNIT = SubGaussian(1)


def bounds(means, goal, reward=UNIT, **options):
    return plan(named(means), goal=goal, reward=reward, policies=(), **options)


def measures(*arguments, **options):
    return {measure.name: measure.value for measure in bounds(*arguments, **options).measures}


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def test_the_bound_is_the_characteristic_time_times_kl():
    bound = bounds([0.5, 0.45, 0.43, 0.4], BestArm(), Binary(), delta=0.1, daily_traffic=100).bound
    assert (bound.pulls, bound.days, bound.arm) == (pytest.approx(1740, abs=1), pytest.approx(17.4, abs=0.01), "a")
    assert bound.shares == pytest.approx(named([0.417, 0.390, 0.136, 0.057]), abs=0.001)


@pytest.mark.parametrize(
    ("means", "goal", "time", "shares", "arm"),
    [
        ([0.4, 0.7, 0.6], AboveThreshold(0.5), 2 / 0.2**2, [0, 1, 0], "b"),
        ([0.4, 0.7, 0.6], AboveThreshold(0.5, minimize=True), 2 / 0.1**2, [1, 0, 0], "a"),
        ([0.4, 0.5], AboveThreshold(0.5, 0.1), 50 + 200, [0.2, 0.8], None),
        ([0.51], AboveThreshold(0.5, 0.1), 2 / 0.09**2, [1], None),
        ([0, 0.3, 0.1], BeatsControl("a", margin=0.1), 8 / 0.2**2, [0.5, 0.5, 0], "b"),
        ([0, 0, 0, 0, 0], BeatsControl("a", tolerance=0.1), 18 / 0.1**2, [1 / 3, *[1 / 6] * 4], None),
        ([1, 1], NoWorseThan("a", by=0.1), 8 / 0.1**2, [0.5, 0.5], "b"),
        ([1, 0.4], BeatsControl("a", 0.5, relative=True, minimize=True), 2 * 1.5**2 / 0.1**2, [1 / 3, 2 / 3], "b"),
        ([1, 1.1], BestArm(0.1, minimize=True), 8 / 0.2**2, [0.5, 0.5], "a"),
    ],
)
def test_each_goal_has_its_gaussian_closed_form(means, goal, time, shares, arm):
    bound = bounds(means, goal).bound
    assert (bound.characteristic_time, bound.arm) == (pytest.approx(time), arm)
    assert bound.shares == pytest.approx(named(shares))


def test_unequal_deviations_get_shares_in_their_proportion():
    bound = bounds([Spread(0, 1), Spread(1, 3)], BestArm(), Continuous()).bound
    assert (bound.characteristic_time, bound.shares["b"]) == pytest.approx((32, 0.75))


@pytest.mark.parametrize(
    ("means", "goal", "ratio", "shift"),
    [
        ([0.05, 0.048, 0.03], BestArm(0.01), 1, 0.01),
        ([0.05, 0.048, 0.03], BeatsControl("a", tolerance=0.2, relative=True), 1.2, 0),
        ([0.02, 0.3, 0.5], BestArm(0.1, minimize=True), 1, -0.1),
    ],
)
def test_binary_bounds_with_a_tolerance_agree_with_a_search(means, goal, ratio, shift):
    hub = np.linspace(0, 1, 20001)
    hub = hub[(hub > 0) & (hub < 1) & (ratio * hub + shift > 0) & (ratio * hub + shift < 1)]
    own, others = kl(means[0], hub), kl(np.array(means[1:])[:, None], ratio * hub + shift)

    def time(logs):
        pulls = np.exp(logs)
        return (1 + pulls.sum()) / (own + pulls[:, None] * others).min()

    bound = bounds(means, goal, Binary()).bound
    logs = np.log([bound.shares["b"], bound.shares["c"]]) - np.log(bound.shares["a"])
    assert time(logs) == pytest.approx(bound.characteristic_time, rel=0.001)
    assert minimize(time, logs + 0.3, method="Nelder-Mead").fun >= 0.999 * bound.characteristic_time


def test_bounded_rewards_are_binary_ones_on_another_scale():
    binary = bounds([0.3, 0.2], BestArm(0.05), Binary()).bound
    assert bounds([13, 12], BestArm(0.5), Bounded(10, 20)).bound.pulls == pytest.approx(binary.pulls)


def test_an_answer_that_cannot_be_wrong_is_free():
    assert bounds([0.3, 0.2], BestArm(1), Binary()).bound.pulls == 0


@pytest.mark.parametrize("goal", [BestArm(), AboveThreshold(0.3), BeatsControl("b")])
def test_a_tie_is_infinite_and_simulated_only_with_a_budget(goal):
    tie = {"means": named([0.1 + 0.2, 0.3]), "goal": goal, "reward": Binary(), "delta": 1e-6, "runs": 2}
    forecast = plan(**tie)
    assert (forecast.bound.pulls, forecast.bound.shares, forecast.costs) == (math.inf, {}, ())
    [cost] = plan(**tie, max_pulls=50).costs
    assert (cost.median_pulls, cost.finish_chance) == (math.inf, 0)


def test_the_measures_against_a_threshold():
    found = measures([0.3, 0.9, 0.7], AboveThreshold(0.5), delta=0.01)
    first, second = 1 / 0.4**2 + 1 / 0.2**2 + 1 / 0.6**2, (1 / 0.4**2 + 1 / 0.2**2 + 1 / 0.4**2) / 2
    lower = min(math.log(100) / gap**2 + h / math.log(3) ** 2 for gap, h in [(0.4, first), (0.2, second)])
    del found["program"]
    assert found == pytest.approx({"H": 12.5, "H(1)": first, "H(2)": second, "H1-neg": None, "lower bound": lower})
    negative = measures([0.3, 0.4], AboveThreshold(0.5), SubGaussian(2))
    assert (negative["H"], negative["H1-neg"]) == (None, pytest.approx(4 * (50 + 200)))


def test_the_program_agrees_with_a_search_over_its_chances():
    lead = np.array([0.4, 0.3, *[-0.01] * 20])
    sums = np.array([(1 / np.maximum((lead[j] - lead) ** 2, lead**2)).sum() for j in (0, 1)])
    first = np.linspace(1e-6, 0.5 - 1e-6, 50001)
    chances = np.stack([first, 0.5 - first], axis=1)
    costs = [chances @ (math.log(20) / lead[:2] ** 2), *(chances * sums / (1 - np.log(chances))).T]
    assert measures(lead.tolist(), AboveThreshold(0))["program"] == pytest.approx(np.max(costs, axis=0).min(), rel=1e-3)


def test_gap_groups_and_their_entropy():
    forecast = bounds([0.55, 0.3, 0.05, 0.05, 0.05, 0.05], BestArm())
    assert [(group.k, group.arms, group.share) for group in forecast.gap_groups] == [
        (1, tuple("cdef"), pytest.approx(0.5)),
        (2, ("b",), pytest.approx(0.5)),
    ]
    assert [(measure.value, measure.up_to_constant) for measure in forecast.measures] == [
        (pytest.approx(32), False),
        (pytest.approx(math.log(2)), False),
        (pytest.approx(32 * math.log(40)), True),
    ]


def test_costs_are_the_percentiles_of_a_simulation():
    settings = {"goal": AboveThreshold(0.5), "reward": Binary(), "runs": 20, "seed": 3, "max_pulls": 80}
    [cost] = plan({"a": 0.7}, policies=["fixed"], daily_traffic=10, steady=True, **settings).costs
    runs = simulate({"a": 0.7}, policy="fixed", **settings)
    pulls = sorted(run.pulls for run in runs.answers if run.outcome != "inconclusive")
    assert 10 <= len(pulls) < 18
    assert (cost.median_pulls, cost.median_days, cost.p90_pulls) == (pulls[9], pulls[9] / 10, math.inf)
    assert cost.finish_chance == len(pulls) / 20


def test_a_policy_that_needs_h_is_told_it():
    [cost] = plan(named([0.9, 0.1]), goal=BestArm(), reward=UNIT, policies=["known-complexity"], runs=1).costs
    assert cost.finish_chance == 1


def test_a_lift_makes_the_last_arm_better():
    goal = BeatsControl("arm 1", minimize=True)
    forecast = plan(Lift(0.5, 0.1, arms=3, relative=True), goal=goal, reward=Binary(), policies=())
    assert forecast.means == pytest.approx({"arm 1": 0.5, "arm 2": 0.5, "arm 3": 0.45})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"means": {"a": 5, "b": 0.1}}, "means: 5 is outside"),
        ({"means": {"a": "high", "b": 0.1}}, "means: that of 'a'"),
        ({"reward": Continuous()}, "needs a deviation"),
        ({"means": {"a": 0, "b": 0.1}, "goal": BestArm(0.1, relative=True)}, "means: must be positive"),
        ({"policies": ["magic"]}, "policy: 'magic' is not one of"),
        ({"policies": "auto"}, "policies: must be a list"),
        ({"daily_traffic": 0}, "daily_traffic"),
    ],
)
def test_bad_guesses_are_refused(change, message):
    with pytest.raises(InvalidArgumentError, match=message):
        plan(**{"means": {"a": 0.5, "b": 0.1}, "goal": BestArm(), "reward": Binary()} | change)


def test_importing_the_policies_loads_no_scipy():
    subprocess.run(
        [sys.executable, "-c", "import sys, stoprule.policies; sys.exit('scipy' in sys.modules)"], check=True
    )
