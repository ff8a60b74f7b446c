import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary
from stoprule.policies.checks.drift_check import LEVEL, DriftCheck
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from tests.support.statistics import within


def warnings_on(goal, days, rng):
    design = Design(arms=("a", "b"), goal=goal, reward=Binary())
    check, count = DriftCheck.start(design), np.full(2, 10_000)
    for rates in days:
        mean = rng.binomial(count, rates) / count
        check.fold(design, Tally(count, mean, count * mean * (1 - mean)))
    return [warning.message for warning in check.warnings(design)]


@pytest.mark.error_rate(delta=LEVEL, quick=20)
@pytest.mark.parametrize(
    ("goal", "days"),
    [
        (AboveThreshold(0.05), [(0.05, 0.06)] * 10),
        (BestArm(), [(0.05, 0.06)] * 10),
        (BeatsControl("a"), [(0.1, 0.12), (0.05, 0.06)] * 5),
        (BeatsControl("a"), [(0.1, 0.11), (0.05, 0.06)] * 5),
    ],
    ids=["threshold", "steady", "a steady ratio", "a steady difference"],
)
def test_a_steady_effect_is_not_said_to_drift_whatever_the_level_does(goal, days, runs):
    assert within(sum(bool(warnings_on(goal, days, rng)) for rng in np.random.default_rng(0).spawn(runs)), runs, LEVEL)


@pytest.mark.parametrize(
    ("goal", "later", "words"),
    [
        (BestArm(), (0.05, 0.035), "'a' and 'b' seem to have changed places"),
        (BeatsControl("a"), (0.05, 0.12), "The difference between 'b' and 'a' has changed"),
        (AboveThreshold(0.06), (0.05, 0.035), "seems to have crossed the bar"),
    ],
)
def test_a_change_is_named(goal, later, words):
    [message] = warnings_on(goal, [(0.05, 0.07)] * 3 + [later] * 4, np.random.default_rng(0))
    assert words in message
