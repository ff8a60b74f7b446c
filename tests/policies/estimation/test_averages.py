"""With a period, the figures are about the average over all the traffic, however the means and the shares move."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from stoprule.policies import BeatsControl, BestArm, Binary, Continuous, Metric, SubGaussian
from stoprule.policies.core import codec
from stoprule.policies.core.epochs import Epoch, Periods, Tally
from stoprule.policies.core.tracks import Track
from stoprule.policies.design.design import Design
from stoprule.policies.estimation.averages import Averages
from stoprule.policies.monitor import Monitor
from stoprule.policies.registry import create_policy
from tests.support.statistics import within

DELTA = 0.05
RAMP = [(0.05, -0.005)] * 5 + [(0.5, 0.0125)] * 2
"""For each day: the new arm's share, and its lift."""


def design_of(arms="ab", goal=None, reward=None, **more):
    goal, reward = goal or BeatsControl("a"), reward or Binary()
    return Design(arms=tuple(arms), goal=goal, reward=reward, period=timedelta(days=7), policy="fixed", **more)


def day(shares, count, means, *, closes=False):
    count, means = np.array(count), np.array(means, dtype=float)
    tally = Tally(count, means, count * means * (1 - means))
    return replace(Epoch.empty(np.array(shares)), tally=tally, closes=Periods() if closes else None)


@pytest.mark.filterwarnings("error")
@pytest.mark.error_rate(delta=DELTA, quick=25)
@pytest.mark.parametrize("reward", [Binary(), SubGaussian(0.5), Continuous()], ids=str)
@pytest.mark.parametrize("weekend", [0, 0.03])
def test_intervals_hold_for_the_weeks_average_through_a_ramp(reward, weekend, runs):
    rng, misses = np.random.default_rng(0), np.zeros((2, 6), dtype=int)
    for _ in range(runs):
        monitor = Monitor(create_policy(design_of(reward=reward, metrics={"same": Metric(reward)})))
        for number, (share, lift) in enumerate(RAMP):
            count, level = rng.multinomial(40_000, shares := [1 - share, share]), 0.05 + weekend * (number > 4)
            epoch = day(shares, count, rng.binomial(count, [level, level + lift]) / count, closes=number == 6)
            monitor.fold(epoch.with_sums(Track("same"), epoch.tally, epoch.missing))
        found = [own.estimates() for own in (monitor.main, monitor.measured[Track("same")])]
        low, _, high = np.column_stack([np.column_stack([means, lifts[:, 1]]) for means, lifts in found])
        truth = np.tile([0.05 + weekend * 2 / 7] * 2 + [0], 2)
        misses += [low > truth, high < truth]
        assert (high - low).max() < 0.04
    assert all(within(count, runs, DELTA) for count in misses.ravel().tolist())


@pytest.mark.parametrize("share", [0.01, 0.5])
@pytest.mark.parametrize("past", [0, 0.3, 1])
def test_no_stake_on_a_bound_gains_on_average(share, past):
    """One pull has four outcomes. The wealth at the true means must average at most 1 over them."""
    design, truth, shares = design_of(), np.array([0.2, 0.7]), np.array([1 - share, share])
    start = Averages.start(design)
    start.fold(design, day([0.5, 0.5], [10, 10], [past, past]), np.zeros(2))
    stakes, singly, paired = np.geomspace(1e-4, 3, 16) / 2, 0, 0
    for arm, reward in np.ndindex(2, 2):
        averages, count = codec.decode(codec.encode(start), Averages), np.eye(2, dtype=int)[arm]
        averages.fold(design, day(shares, count, reward * count), np.zeros(2))
        logs = averages.own.gains - start.own.gains - stakes * np.array([truth, 1 - truth])[..., None]
        chance = shares[arm] * (truth[arm] if reward else 1 - truth[arm])
        singly, paired = singly + chance * np.exp(logs), paired + chance * np.exp(logs[:, 1] + logs[::-1, 0])
    for wealth in (singly, paired):
        assert 1 - 1e-7 < wealth.max() <= 1 + 1e-12


def test_an_arm_that_was_dropped_is_not_flattered_by_a_level_that_fell_since():
    monitor = Monitor(create_policy(design_of("abc", BestArm())))
    monitor.fold(day([1 / 3] * 3, [1_000] * 3, [0.5, 0.5, 0.4], closes=True))
    monitor.fold(day([0.5, 0.5, 0], [1_500, 1_500, 0], [0.1, 0.1, 0], closes=True))
    assert monitor.main.means() == pytest.approx([0.3, 0.3, 0.2])


def test_after_a_restart_the_figures_cover_only_the_later_epochs():
    monitor = Monitor(create_policy(design := design_of()))
    monitor.fold(day([0.5, 0.5], [9_000, 9_000], [0.6, 0.2]))
    monitor.main.restart()
    monitor = Monitor(create_policy(design)).restore(monitor.save())
    monitor.fold(day([0.5, 0.5], [5_000, 5_000], [0.1, 0.15]))
    means, lifts = monitor.main.estimates()
    assert (*means[1], lifts[1, 1]) == pytest.approx((0.1, 0.15, 0.05))
    assert means[2, 0] < means[0, 1]
    assert (monitor.main.covered.count.tolist(), monitor.totals.count.tolist()) == ([5_000] * 2, [14_000] * 2)
