"""The wealths behind a segment's intervals are fair, by exact sums over every way that some pulls can go."""

import itertools
import math
from copy import deepcopy
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given

from stoprule.policies import BeatsControl, Bounded, NoWorseThan, SegmentGuess, simulate
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import Binary
from stoprule.policies.segments.breakdown import Breakdown
from stoprule.policies.segments.monitor import SegmentMonitor
from stoprule.policies.segments.sample_ratio import SegmentRatio
from stoprule.policies.summaries import with_segment_sums
from tests.policies.betting.factors import seeded, seeds

REWARD, WEEK = Bounded(2, 5), timedelta(days=7)


def design_of(period=WEEK):
    return Design(arms=("a", "b", "c"), goal=BeatsControl("a"), reward=REWARD, period=period, segments={"x": ["y"]})


def epoch_of(design, shares, places, arms, rewards):
    return with_segment_sums(
        design, Epoch.empty(shares), None, np.array([places]), np.array(arms), np.array(rewards), None
    )


@pytest.mark.parametrize("period", [WEEK, None])
@seeded
@given(seed=seeds)
def test_every_stake_is_fair_when_means_and_shares_move_and_rewards_go_missing(period, seed):
    rng, design = np.random.default_rng(seed), design_of(period)
    start, shares = Breakdown.start(design, REWARD), rng.dirichlet([3, 3, 3], size=3)
    past = epoch_of(design, shares[0], rng.integers(2, size=30), rng.integers(3, size=30), rng.uniform(2, 5, 30))
    start.fold(design, REWARD, shares[0], past.segments[None])
    values, chances = np.array([2, rng.uniform(2, 5), 5, np.nan]), rng.dirichlet([1, 1, 1, 0.3], size=3)
    means = (chances[:, :3] @ values[:3] + chances[:, 3] * rng.uniform(2, 5, 3) - 2) / 3

    def wealths(breakdown):
        """By contrast, side, arm and stake, as if all the pulls had these means."""
        for contrast, truth in ((breakdown.own, means), (breakdown.lift, means - means[0])):
            bets = breakdown.bets(design, REWARD, contrast)
            surplus = np.array([[1], [-1]]) * (bets.totals[:, 0] - bets.pulls[0] * truth)
            yield (surplus[..., None] * bets.stakes - bets.costs[:, 0])[:, 1:]

    before, expected = np.array(list(wealths(start))), 0
    for arm, outcome in itertools.product(range(3), range(4)):
        after = deepcopy(start)
        after.fold(design, REWARD, shares[1], epoch_of(design, shares[1], [0], [arm], [values[outcome]]).segments[None])
        expected += shares[1, arm] * chances[arm, outcome] * np.exp(np.array(list(wealths(after))) - before)
    assert (expected <= 1 + 1e-9).all()
    assert expected[..., 0].min() > 0.99


def test_an_epoch_counts_as_its_pulls_would_one_by_one_at_its_centres():
    rng, design, shares = np.random.default_rng(0), design_of(), np.array([0.5, 0.3, 0.2])
    pulls = rng.integers(2, size=9), rng.integers(3, size=9), np.append(rng.uniform(2, 5, 8), np.nan)
    whole, parts = Breakdown.start(design, REWARD), []
    whole.fold(design, REWARD, shares, epoch_of(design, shares, *pulls).segments[None])
    for pull in zip(*pulls, strict=True):
        parts.append(part := Breakdown.start(design, REWARD))
        part.fold(design, REWARD, shares, epoch_of(design, shares, *([own] for own in pull)).segments[None])
    assert whole.lift.spread == pytest.approx(sum(part.lift.spread for part in parts))


def test_harm_is_said_just_when_the_interval_leaves_out_zero():
    design, shares, rng, said = design_of(), np.full(3, 1 / 3), np.random.default_rng(1), set()
    for gap in np.linspace(0, 0.5, 40):
        monitor, arms = SegmentMonitor(design), rng.integers(3, size=3_000)
        rewards = 2 + 3 * (rng.random(3_000) < 0.3 * (1 - gap * (arms == 1)))
        monitor.fold(epoch_of(design, shares, np.zeros(3_000, dtype=int), arms, rewards), [None])
        assert monitor.harmed[0, 1] == (monitor.estimates(None)[1][2, 0, 1] < 0)
        said.add(bool(monitor.harmed[0, 1]))
    assert said == {True, False}


@pytest.mark.parametrize("share", [0.5, 0.02])
def test_the_sample_ratio_of_a_segment_seldom_fails_by_chance(share):
    """The alarm stays on, so the chance of every path of counts is carried forward until it does."""
    shares, alive = np.array([share, 1 - share]), np.array([1.0])
    for pulls in range(1, 201):
        alive = np.convolve(alive, shares[::-1])
        alarm = SegmentRatio.start(pulls + 1, 2)
        alarm.fold(shares, np.array([np.arange(pulls + 1), np.arange(pulls, -1, -1)]).T)
        alive[alarm.failed] = 0
    assert 0 < 1 - math.fsum(alive) < 0.001 / 20


@pytest.mark.parametrize(("mobile", "arm"), [(0.06, None), (0.12, "new")])
def test_a_simulation_draws_the_guarded_segments(mobile, arm):
    runs = simulate(
        {"old": 0.1, "new": 0.12},
        goal=BeatsControl("old"),
        reward=Binary(),
        guardrail=NoWorseThan("old", 0.01, each="device"),
        segments={"device": ["mobile", "desktop"]},
        segment_guesses=[SegmentGuess("device", "mobile", 0.25, {"old": 0.1, "new": mobile})],
        daily_traffic=10_000,
        runs=2,
        seed=1,
    )
    assert [(result.arm, result.certificate.claim_parts.reason) for result in runs.answers] == [(arm, None)] * 2
