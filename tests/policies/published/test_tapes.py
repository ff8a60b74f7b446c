"""Whatever the callers do, an algorithm sees a serial run."""

from collections import deque
from contextlib import suppress

import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BestArm, Binary, Bounded, Spread, SubGaussian, simulate
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.published.tapes.lookahead import LONGEST_RUN, Forecast
from stoprule.policies.published.tapes.sources import Request, Starved, Tapes
from stoprule.policies.registry import POLICIES, create_policy
from stoprule.policies.simulation.distributions import World
from tests.policies.published.scripts import Script, fitting
from tests.support.statistics import named, situation

ENDLESS = ("entropy-elimination", "known-complexity")
FINISHING = [name for name, kind in POLICIES.items() if kind.reads_tapes and name not in ENDLESS]
MEANS = [0.2, 0.85, 0.3]


def serve(policy, script, rng, open_epochs, kept=1.0):
    """Run to the verdict, with each pull released unless it is `kept`. Gives the size of the largest state."""
    queue, arms, largest = deque(), len(script.means), 0
    while not policy.verdict():
        while len(queue) < open_epochs:
            pending = sum((plan.shares * plan.length for plan in queue), np.zeros(arms))
            queue.append(policy.plan(situation(policy, rng, pending=pending)))
        plan = queue.popleft()
        pulled = plan.order[rng.random(plan.length) < kept]
        rewards = np.array([script.read(arm) for arm in pulled.tolist()])
        policy.fold(Epoch(plan.shares, Tally.of(arms, pulled, rewards), np.zeros(arms), True, pulled, rewards))
        largest = max(largest, len(policy.save()))
    return largest


@pytest.mark.parametrize("name", FINISHING)
def test_callers_cannot_change_the_run_and_a_lone_one_wastes_little(name):
    design, rng = Design(arms=tuple("abc"), **fitting(name)), np.random.default_rng(0)
    serial, read = create_policy(design, 1), Script(MEANS, coins=True, form=lambda heads: 2.0 * heads - 1)
    serial.advance(read)
    lone, crowded, issued = create_policy(design, 1), create_policy(design, 1), Script(MEANS, coins=True)
    assert serve(lone, issued, rng, open_epochs=1) < 1_500
    serve(crowded, Script(MEANS, coins=True), rng, open_epochs=4, kept=0.7)
    assert lone.verdict() == crowded.verdict() == serial.verdict()
    assert len(read.order) <= len(issued.order) <= 1.05 * len(read.order)


def test_a_request_reads_its_groups_as_they_come():
    request, tapes = Request(np.array([2, 0]), np.array([3, 1]), size=2, cut=0.0), Tapes({})
    for arm, reward in [(2, 1), (2, -2), (0, 3), (2, 5), (2, -4), (0, -1), (2, -1)]:
        tapes.write(np.array([arm]), np.array([float(reward)]))
        with pytest.raises(Starved):
            tapes.serve(request)
        assert not tapes.contents()
    forecast = Forecast(tapes, np.zeros(3), np.zeros(3, dtype=int), seen=7, limit=100)
    with pytest.raises(Starved):
        forecast.serve(request)
    assert forecast.order().tolist() == [2]
    tapes.write(np.array([2, 2]), np.array([0.5, 9]))
    assert tapes.serve(request).tolist() == [2, 0]
    assert tapes.contents() == {2: [9]}


@pytest.mark.parametrize(
    ("given", "reward"), [(0.3, Binary()), (0.3, SubGaussian(0.5)), (Spread(0.3, 0.4), Bounded(0, 1))]
)
@pytest.mark.parametrize("minimize", [False, True])
def test_the_closed_form_agrees_with_drawing_each_reward(given, reward, minimize):
    world = World(Design(arms=("a", "b"), goal=BestArm(minimize=minimize), reward=reward), {"a": given, "b": 0})
    means = world.rewards(0, 200_000, np.random.default_rng(0)).reshape(-1, 50).mean(axis=1)
    worse = means > 0.261 if minimize else means < 0.261
    assert world.chance_worse(0, 50, 0.261) == pytest.approx(worse.mean(), abs=0.025)


@pytest.mark.parametrize("name", ["gap-entropy", "lucb", "lil-ucb"])
def test_rewards_far_from_zero_keep_their_precision(name):
    settings = {"goal": BestArm(), "reward": SubGaussian(1), "policy": name, "runs": 1, "seed": 0}
    near, far = (simulate(named([base, base + 0.5]), **settings) for base in (0, 1e13))
    assert far.pulls == pytest.approx(near.pulls, rel=0.05)


@pytest.mark.parametrize("name", ["pseeb", "hdoc", "apgai", "sticky-tas"])
def test_arms_countless_sigmas_below_do_not_stall_it(name):
    means = named([-1e90, -1e90, -1e40, 1])
    runs = simulate(means, goal=AboveThreshold(0), reward=SubGaussian(1), policy=name, runs=2, seed=0)
    assert [answer.arm for answer in runs.answers] == ["d", "d"]


@pytest.mark.parametrize("name", ["pseeb", "see", "hdoc", "lil-hdoc", "apgai", "sticky-tas"])
@pytest.mark.parametrize("arms", [1, 3])
def test_none_is_certified_arm_by_arm(name, arms):
    [answer] = simulate(named([0.1] * arms), **fitting(name), runs=1, seed=0).answers
    assert answer.outcome == "none"
    assert [test.statistic >= test.threshold for test in answer.certificate.evidence] == [True] * arms


def test_a_policy_that_traffic_cannot_finish_says_so_with_a_true_figure():
    for name in (*ENDLESS, "median-elimination"):
        settings = fitting(name, **{"goal": BestArm(0.001)} if name == "median-elimination" else {})
        policy = create_policy(Design(arms=tuple("abc"), **settings))
        [caution] = policy.cautions()
        assert f"{policy.fewest_pulls():,} pulls here, and real traffic will not finish it" in caution
        assert policy.fewest_pulls() <= simulate(named([0, 1, 0]), **settings, runs=1, seed=0).pulls[0]
    [caution] = create_policy(Design(arms=tuple("abc"), **fitting("lil-hdoc", max_pulls=14))).cautions()
    assert "15 pulls here, and the budget is 14" in caution
    assert not create_policy(Design(arms=tuple("abc"), **fitting("gap-entropy"))).cautions()


def test_a_forecast_behind_a_long_backlog_stops_early_and_still_fills_its_epoch():
    forecast, reads = Forecast(Tapes({}), np.zeros(2), np.array([30_000, 10_000]), 0, 50_000), 0
    with suppress(Starved):
        while True:
            forecast.read(int(reads % 4 == 0))
            reads += 1
    assert reads == LONGEST_RUN
    assert np.bincount(forecast.order()).tolist() == [7_501, 2_500]
