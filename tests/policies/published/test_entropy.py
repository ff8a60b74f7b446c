"""Chen, Li and Qiao 2017: Facts 5.1 to 5.4, Observations A.1 and A.2, and the parallel simulation."""

from math import ceil, log

import numpy as np
import pytest

from stoprule.policies import BestArm, Binary, simulate
from stoprule.policies.published.parts.blocks import Elimination, FracTest, MedElim, unif_sampl
from stoprule.policies.published.parts.guesses import C, Guess, Guessing
from stoprule.policies.published.tapes.sources import MOST_PULLS, Starved
from stoprule.policies.simulation.distributions import World
from stoprule.policies.simulation.instant_source import _Instant, run_instantly
from tests.policies.published.scripts import standard_policy
from tests.support.policies import restored
from tests.support.statistics import named, within

DELTA = 0.1


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def world_of(policy, means):
    world = World(policy.design, dict(zip(policy.design.arms, map(float, means), strict=True)))
    policy.origin = 0.0
    return lambda _: world


def normal(means, rng):
    """A source of rewards with unit variance."""
    policy = standard_policy("entropy-elimination", len(means))
    return _Instant(policy, world_of(policy, means), rng, 0, MOST_PULLS)


@pytest.mark.error_rate(delta=DELTA, quick=300)
def test_fact_5_1_unif_sampl_is_accurate(rng, runs):
    request = unif_sampl(range(runs), 0.2, DELTA)
    assert request.pulls == runs * ceil(2 * log(2 / DELTA) / 0.2**2)
    assert within(int((abs(normal([0.5] * runs, rng).serve(request) - 0.5) > 0.2).sum()), runs, DELTA)


@pytest.mark.error_rate(delta=DELTA, quick=60)
def test_fact_5_2_med_elim_finds_a_good_arm_at_a_cost_linear_in_the_arms(rng, runs):
    def run(source, arms):
        search, pulls = MedElim(np.arange(arms), 0.1, DELTA), 0
        while not search.done:
            pulls += search.request().pulls
            search.take(source.serve(search.request()))
        return search.arms[0], pulls

    source = normal([0.399] * 8 + [0.5], rng)
    assert within(sum(run(source, 9)[0] != 8 for _ in range(runs)), runs, DELTA)
    # Phase j has a 2^-j part of the arms, and (16/9)^j times the pulls of the first.
    per_arm = sum((8 / 9) ** j * 128 * log(6 * 2**j / DELTA) / 0.1**2 + 1 for j in range(200))
    assert all(run(normal([0] * arms, rng), arms)[1] < per_arm * arms for arms in (2, 32, 1024))


@pytest.mark.error_rate(delta=DELTA, quick=60)
@pytest.mark.parametrize(
    ("means", "right"), [([0.399] * 5 + [0.9] * 5, True), ([0] * 3 + [0.5] * 7, False)], ids=["many low", "few low"]
)
def test_fact_5_3_frac_test_is_right_at_both_edges_at_a_cost_free_of_the_arms(means, right, rng, runs):
    test, source = FracTest(np.arange(10), 0.4, 0.5, 0.3, 0.5, DELTA), normal(means, rng)
    assert within(sum(test.judge(source.serve(test.request(rng))) != right for _ in range(runs)), runs, DELTA)
    cost = ceil(log(2 / DELTA) * 30**2) * ceil(2 * log(60) / 0.05**2)
    assert test.request(rng).pulls == FracTest(np.arange(999), 0.4, 0.5, 0.3, 0.5, DELTA).request(rng).pulls == cost


@pytest.mark.error_rate(delta=DELTA / 2, quick=60)
def test_fact_5_4_elimination_keeps_high_arms_and_few_low_ones(rng, runs):
    means = np.array([0.399] * 8 + [0.45, 0.5, 0.9])
    source, crowded, lost = normal(means, rng), 0, 0
    for _ in range(runs):
        elimination = Elimination(np.arange(11), 0.4, 0.5, DELTA)
        while not elimination.done:
            elimination.take(source.serve(elimination.request(rng)))
        crowded, lost = crowded + ((means[elimination.arms] < 0.4).mean() > 0.1), lost + (9 not in elimination.arms)
    assert within(int(crowded), runs, DELTA / 2)
    assert within(lost, runs, DELTA / 2)


def test_elimination_never_leaves_no_arm(rng):
    elimination, source = Elimination(np.arange(2), 0.4, 0.5, DELTA), normal([0, 0], rng)
    while not elimination.done:
        assert not elimination.take(source.serve(elimination.request(rng)))
    assert elimination.arms.tolist() == [0, 1]


@pytest.mark.parametrize("t", range(1, 13))
def test_observations_a_1_and_a_2_bound_the_rounds_and_the_fractions(t):
    guess, fractions = Guess(t), [0.3]
    while started := guess.next_round(np.arange(2), 0.009):  # Two arms and no elimination last longest.
        assert started.thetas[0] == fractions[-1] < started.thetas[1] <= 0.5
        fractions.append(started.thetas[1])
    assert C * t - 3 < guess.r <= C * t


def test_a_guess_that_is_too_small_is_rejected(rng):
    guessing, source = Guessing.begin(3, 0.009), normal([0.5, 0.49, 0], rng)
    while guessing.answer is None:
        guessing.take(source.serve(guessing.round.request(rng)))
    assert guessing.answer == 0
    assert 100**guessing.guess.t > 1 / 0.01**2


def test_copy_k_gets_one_pull_in_two_to_the_k_iterations(rng):
    policy = standard_policy("entropy-elimination", 5)
    totals = run_instantly(policy, world_of(policy, [0.3, 0.21, 0.2, 0.19, 0.18]), rng, 0, MOST_PULLS)
    copies = policy.state.copies
    assert (policy.verdict().arm, policy.state.winner) == (0, 0)
    assert [copy.pulls for copy in copies[1:]] == [(copies[0].pulls - 1) >> k for k in range(1, len(copies))]
    assert len(copies) == copies[0].pulls.bit_length()
    assert totals.count.sum() == sum(copy.pulls for copy in copies) > 10**11
    assert [copy.guessing.delta for copy in copies[:3]] == [0.009 / 2, 0.009 / 4, 0.009 / 8]


@pytest.mark.parametrize(("name", "every"), [("known-complexity", 1), ("entropy-elimination", 13)])
def test_a_restart_at_any_stage_changes_nothing(name, every):
    class Pausing:
        def __init__(self, every):
            self.source, self.every, self.calls = normal([0.1, 0.9, 0.6], np.random.default_rng(0)), every, 0

        def serve(self, request):
            self.calls += 1
            if self.calls % (self.every + 1) == 0:
                raise Starved
            return self.source.serve(request)

    steady, restarted, pausing = standard_policy(name, 3), standard_policy(name, 3), Pausing(every)
    steady.advance(Pausing(10**9))
    while not restarted.verdict():
        restarted = restored(restarted)
        restarted.advance(pausing)
    assert restarted.save() == steady.save()


def test_a_tie_runs_out_of_countable_pulls():
    settings = {"goal": BestArm(), "reward": Binary(), "policy": "known-complexity", "options": {"h": 9}}
    runs = simulate(named([0.5, 0.5]), **settings, runs=1, seed=0)
    assert (runs.answers[0].outcome, runs.pulls[0]) == ("inconclusive", MOST_PULLS)
