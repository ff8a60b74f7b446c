from datetime import timedelta

import numpy as np
import pytest

from stoprule.policies import BeatsControl, Binary
from stoprule.policies.core.epochs import Epoch, Periods, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.monitor import Monitor
from stoprule.policies.registry import create_policy

TOLERANCE = 0.005


def certified_lifts(lift, runs, pulls, period=None):
    """The lift and the expected lift of each run that certifies the arm, with a look every so many pulls."""
    goal, rng, found = BeatsControl("a", tolerance=TOLERANCE), np.random.default_rng(0), []
    design = Design(arms=("a", "b"), goal=goal, reward=Binary(), policy="fixed", period=period)
    for _ in range(runs):
        monitor = Monitor(policy := create_policy(design))
        while not (verdict := policy.verdict()):
            count = rng.multinomial(pulls, shares := np.array([0.5, 0.5]))
            mean = rng.binomial(count, [0.05, 0.05 + lift]) / count
            tally = Tally(count, mean, count * mean * (1 - mean))
            monitor.fold(Epoch(shares, tally, 0 * count, closes=Periods() if period else None))
        if verdict.arm == 1:
            means = monitor.main.means()
            found.append((monitor.main.lifts(means)[1], monitor.main.expected_lift(means, 1)))
    return np.array(found)


@pytest.mark.parametrize(
    ("lift", "pulls", "period"),
    [(TOLERANCE, 5_000, None), (0.01, 1_500, None), (0.025, 400, None), (TOLERANCE, 35_000, timedelta(days=7))],
    ids=str,
)
def test_the_expected_lift_averages_near_the_truth(lift, pulls, period):
    raw, expected = certified_lifts(lift, 100, pulls, period).mean(axis=0) / lift
    assert expected == pytest.approx(1, abs=0.12)
    assert raw > expected + 0.08
