"""Interrupting a period or starting again gains nothing, however the rewards prompt it. The expectations are exact."""

import itertools
import math
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BeatsControl, Binary, SubGaussian
from stoprule.policies.core.epochs import Epoch, Periods, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from tests.support.policies import restored

SHARES, NOTHING = np.array([0.6, 0.4]), Epoch.empty(np.array([0.6, 0.4]))
DESIGN = Design(arms=("a", "b"), goal=BeatsControl("a"), reward=Binary(), period=timedelta(days=7))
RESTART, SKIPPED, CLOSING = (
    replace(NOTHING, restarts=True),
    replace(NOTHING, closes=Periods(skipped=1)),
    replace(NOTHING, closes=Periods()),
)


def pull(arm, reward):
    return replace(NOTHING, tally=Tally.of(2, np.array([arm]), np.array([float(reward)])))


def wealth(policy):
    return math.exp(policy.evidence.so_far.main.tests.wealths.now[0, 1])


def expected_wealth(interruption, rates):
    """Over every way that one pull at each pair of rates can go. A period is interrupted whenever it looks bad."""
    total = 0
    for way in itertools.product(itertools.product((0, 1), (0, 1)), repeat=len(rates)):
        policy, chance = create_policy(DESIGN), 1
        for (arm, reward), rate in zip(way, rates, strict=True):
            before = wealth(policy)
            policy.fold(pull(arm, reward))
            chance *= SHARES[arm] * (rate[arm] if reward else 1 - rate[arm])
            policy.fold(interruption if wealth(policy) < before else CLOSING)
        total += chance * wealth(restored(policy))
    return total


@pytest.mark.parametrize("interruption", [RESTART, SKIPPED], ids=["restart", "skipped"])
def test_the_wealth_stays_fair_when_every_bad_start_is_taken_back(interruption):
    assert 0.95 < expected_wealth(interruption, [(0.5, 0.5), (0.2, 0.2), (0.7, 0.7)]) <= 1 + 1e-12


@pytest.mark.parametrize("small", [0.3, 0.01, 0.001], ids=["steered", "at the floor", "below the floor"])
def test_it_is_fair_when_the_rewards_steer_the_shares_and_the_excess_is_0_only_on_average(small):
    """A bad start sends the arm to a small share. Below the floor, the period does not count."""
    rates = [(0.6, 0.2), (0.3, 0.7), (0.5, 0.5)] if small < 0.01 else [(0.2, 0.8), (0.5, 0.2), (0.7, 0.4)]
    total = 0
    for way in itertools.product(itertools.product((0, 1), (0, 1)), repeat=len(rates)):
        policy, chance, shares = create_policy(DESIGN), 1, SHARES
        for (arm, reward), rate in zip(way, rates, strict=True):
            policy.fold(replace(pull(arm, reward), shares=shares))
            chance *= shares[arm] * (rate[arm] if reward else 1 - rate[arm])
            shares = np.array([1 - small, small]) if wealth(policy) < 1 else SHARES
        policy.fold(CLOSING)
        total += chance * wealth(policy)
    assert 0.5 < total <= 1 + 1e-12


@pytest.mark.parametrize("interruption", [RESTART, SKIPPED], ids=["restart", "skipped"])
def test_so_is_that_of_sub_gaussian_rewards_when_every_bad_start_is_taken_back(interruption):
    """Each arm's mean in an epoch is one standard error up or down, which is sub-Gaussian."""
    design, count = replace(DESIGN, goal=AboveThreshold(0), reward=SubGaussian(1)), np.array([25, 25])
    wealths = []
    for way in itertools.product((-0.2, 0.2), repeat=5):
        policy = create_policy(design)
        for mean in way:
            policy.fold(replace(Epoch.empty(np.full(2, 0.5)), tally=Tally(count, np.full(2, mean), np.full(2, 24.0))))
            policy.fold(interruption if mean < 0 else CLOSING)
        wealths.append(wealth(policy))
    assert 0.8 < np.mean(wealths) <= 1 + 1e-12


def test_a_period_that_does_not_count_cannot_raise_the_wealth():
    policy = create_policy(DESIGN)
    for epoch in (*[pull(1, 1), pull(0, 0)] * 20, SKIPPED):
        policy.fold(epoch)
    assert 0.99 < wealth(policy) <= 1


def test_a_restart_spreads_what_is_left_over_all_the_stakes():
    policy = create_policy(DESIGN)
    policy.fold(replace(pull(1, 0), shares=np.array([0.98, 0.02])))
    parts, before = policy.evidence.so_far.main.tests.wealths.parts[0, 1], wealth(policy)
    assert np.exp(parts[-1]) == 0, "the largest stake is lost"
    policy.fold(RESTART)
    assert np.exp(policy.evidence.main.tests.wealths.parts[0, 1]) == pytest.approx(before)
    assert before < 1


def test_a_reading_leaves_no_trace_once_the_next_epoch_has_folded():
    read, unread = create_policy(DESIGN), create_policy(DESIGN)
    count = np.array([600, 400])
    epoch = replace(NOTHING, tally=Tally(count, np.array([0.1, 0.6]), count * np.array([0.09, 0.24])))
    read.fold(replace(epoch, closes=Periods(0)))
    unread.fold(epoch)
    assert (restored(read).verdict().arm, unread.verdict()) == (1, None)
    for policy in read, unread:
        policy.fold(NOTHING)
    assert read.save() == unread.save()
