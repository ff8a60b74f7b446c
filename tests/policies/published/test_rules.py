"""The fast forms pull exactly as the plain rules do, and the constants are what their proofs need."""

from functools import partial
from math import e, log, sqrt

import numpy as np
import pytest
from scipy.special import lambertw, logsumexp

from stoprule.policies import AboveThreshold, BestArm, Binary, simulate
from stoprule.policies.published import lil_ucb
from stoprule.policies.published.parts.radii import doubling_radius, lil_factor
from stoprule.policies.published.sticky_tas import _shares, log_constant
from tests.policies.published.scripts import Script, standard_policy
from tests.support.statistics import named


def plainly(script, choose):
    """The order of pulls when `choose` gives each round's arms from the counts and means, until it gives none."""
    counts = np.ones(len(script.means))
    totals = np.array([script.read(arm) for arm in range(len(counts))])
    while len(script.order) < script.limit and (arms := choose(counts, totals / counts)):
        for arm in arms:
            counts[arm], totals[arm] = counts[arm] + 1, totals[arm] + script.read(arm)
    return script.order


def hdoc(n, means, count=1):
    radius = np.sqrt(2 * np.log(4 * len(n) * n**2 / 0.05) / n)
    index = np.where((means + radius < 0) | (means >= radius), -np.inf, means + np.sqrt(2 * log(n.sum()) / n))
    return [] if (means >= radius).sum() >= count or index.max() == -np.inf else [index.argmax()]


def apgai(n, means):
    x = 2 * log(len(n) / 0.05) + 4 * log(log(e**4 * n.sum())) + 0.5
    scores = np.sqrt(n) * means
    return [] if abs(scores.max()) >= sqrt(-lambertw(-(e**-x), -1).real) else [scores.argmax()]


def lil(n, means):
    d = (sqrt(1.05) - 1) ** 2 / (4 * 201 / log(1.01) ** 1.01)
    index = means + 2 * 1.1 * np.sqrt(2 * 1.01 * np.log(np.log(1.01 * n + 2) / d) / n)
    return [] if n.max() >= 1 + 10 * (n.sum() - n.max()) else [index.argmax()]


def lucb(n, means, count=1):
    radius = np.sqrt(2 * log(5 * len(n) * (1 + (n.sum() - len(n)) / 2) ** 4 / (4 * 0.05)) / n)
    leaders, others = np.split(np.argsort(-means), [count])
    leader, rival = leaders[(means - radius)[leaders].argmin()], others[(means + radius)[others].argmax()]
    return [] if (means + radius)[rival] < (means - radius)[leader] else [leader, rival]


@pytest.mark.parametrize(
    ("name", "rule", "means"),
    [
        ("hdoc", hdoc, [-0.5, -0.4, -1]),
        ("hdoc", hdoc, np.linspace(-3, 0.4, 400)),
        ("hdoc", hdoc, np.linspace(-9, -2, 200)),
        ("apgai", apgai, [-0.5, -0.4, -1]),
        ("apgai", apgai, [-0.5, 0.3, -1]),
        ("lil-ucb", lil, [0, 0.9, -1, 0.2]),
        ("lucb", lucb, [0, 0.9, -1, 0.2]),
    ],
)
def test_it_pulls_and_stops_by_the_plain_rule(name, rule, means):
    policy, script = standard_policy(name, len(means)), Script(means)
    policy.advance(script)
    assert policy.verdict()
    assert script.order == plainly(Script(means, limit=len(script.order) + 2), rule)


@pytest.mark.parametrize(
    ("name", "rule", "goal", "arms"),
    [
        ("hdoc", partial(hdoc, count=5), AboveThreshold(0, count="all"), {1, 2, 4}),
        ("hdoc", partial(hdoc, count=2), AboveThreshold(0, count=2), {2, 4}),
        ("lucb", partial(lucb, count=2), BestArm(count=2), {2, 4}),
        ("lucb", partial(lucb, count=3), BestArm(count=3), {1, 2, 4}),
    ],
)
def test_for_several_arms_it_goes_on_by_the_plain_rule(name, rule, goal, arms):
    means = [-0.6, 0.5, 1.5, -2, 2.5]
    policy, script = standard_policy(name, 5, goal=goal), Script(means)
    policy.advance(script)
    assert set(policy.verdict().arms) == arms
    assert script.order == plainly(Script(means, limit=len(script.order) + 2), rule)


@pytest.mark.parametrize(("name", "count"), [("lil-hdoc", "all"), ("lil-hdoc", 3), ("bracket-ucb", 3)])
def test_an_arm_that_is_found_is_not_pulled_again(name, count):
    policy, means = standard_policy(name, 6, goal=AboveThreshold(0, count=count)), [-1, 0.5, 1, -2, 2, -1]
    script, found = Script(means, limit=30), {}
    while not policy.verdict():
        policy.advance(script)
        found |= {finding.arm: len(script.order) for finding in policy.findings() if finding.arm not in found}
        script.limit += 30
    assert set(policy.verdict().arms) == found.keys() == {1, 2, 4}
    assert found[4] < found[1]
    assert not [arm for arm, since in found.items() if arm in script.order[since:]]


def test_bracket_ucb_cannot_say_that_no_more_are_left():
    settings = {"goal": AboveThreshold(0.5, count="all"), "policy": "bracket-ucb", "max_pulls": 3_000}
    [result] = simulate(named([0.9, 0.1, 0.8]), reward=Binary(), runs=1, seed=0, **settings).answers
    assert (result.arms, result.complete, result.pulls) == (("a", "c"), False, 3_000)


def test_lil_ucb_has_the_margins_that_its_proof_uses():
    level = standard_policy("lil-ucb", 2, delta=0.99).level
    ratio = 0.97 * lil_ucb.LAMBDA
    assert ratio > 9 * (1 + log(1 + log(ratio)) / level)
    assert 35 * lil_factor(lil_ucb.EPSILON) * e**-level < lil_ucb.LARGEST_DELTA


@pytest.mark.parametrize("arms", [1, 2, 3])
def test_the_constant_of_sticky_tas_meets_its_condition(arms):
    log_c, log_t = log_constant(arms), np.log(np.arange(2, 300_000))
    terms = arms * np.log(e / arms * (log_c + 2 * log_t) ** 2 * log_t) - 2 * log_t
    assert log_c - 1 < 1 + logsumexp(terms) < log_c


def test_sticky_tas_keeps_to_the_first_plausible_answer():
    def shares(means, reach):
        counts, means = np.full(3, 100.0), np.array(means)
        return _shares(counts, means, counts * means * abs(means) / 2, reach).tolist()

    assert shares([-1, -2, -2], 5) == pytest.approx([4 / 6, 1 / 6, 1 / 6])
    assert shares([-1, 0.2, 0.2], 5) == [0, 0.5, 0.5]
    assert shares([-1, 0.6, 1], 4.1) == [0, 1, 0]  # Meeting at 0.8 costs 4.
    assert shares([-1, 0.6, 1], 3.9) == [0, 0, 1]


def test_bracket_ucb_opens_brackets_on_schedule_and_never_answers_none():
    policy = standard_policy("bracket-ucb", 20)
    for pulls, sizes in [(6, [2, 4]), (1, [2, 4, 8]), (16, [2, 4, 8, 16]), (200, [2, 4, 8, 16, 20, 20])]:
        policy.advance(Script([-9] * 20, limit=pulls))
        assert [len(set(bracket.arms)) for bracket in policy.state.open] == sizes
    assert not policy.verdict()


def test_the_doubling_radius_holds_at_every_count():
    walks = np.random.default_rng(0).standard_normal((2_000, 256)).cumsum(axis=1) / np.arange(1, 257)
    crossed = (walks >= [doubling_radius(count, log(1 / 0.3)) for count in range(1, 257)]).any(axis=1)
    assert 0.01 < crossed.mean() < 0.83 * 0.3


@pytest.mark.parametrize("arms", [2, 7, 8, 31, 32, 20_000])
def test_the_largest_parts_of_delta_in_gap_entropy_add_up_to_at_most_a_half(arms):
    policy, total = standard_policy("gap-entropy", arms), 0
    for t in range(1, 60):
        guess = arms * 16**t
        total += sum(policy.part_of_delta(t, min(guess, arms * 4**i)) for i in range(200) if 2 * 4**i <= guess)
    assert 0.48 < total <= 0.5


@pytest.mark.parametrize("means", [[0.5, 0.45, 0.43, 0.4], [0.3, 0.21, 0.2, 0.19, 0.18]])
def test_gap_entropy_is_within_ten_times_auto(means):
    settings = {"goal": BestArm(), "reward": Binary(), "delta": 0.1, "runs": 5, "seed": 0}
    ours, auto = (simulate(named(means), policy=name, **settings).pulls.mean() for name in ("gap-entropy", "auto"))
    assert ours < 10 * auto


@pytest.mark.parametrize("name", ["gap-entropy", "lucb"])
def test_a_tolerance_ends_a_tie(name):
    runs = simulate(named([0.5, 0.5, 0.1]), goal=BestArm(0.2), reward=Binary(), policy=name, runs=3, seed=0)
    assert {answer.arm for answer in runs.answers} <= {"a", "b"}
