"""On instances at the boundary, where an answer is only just wrong, wrong answers stay within delta.

In `make test` these catch only gross faults, and the guard is the exact tests of each wealth factor and of the levels.
In `make test-error-rates` each fails a true error rate of twice delta nine times in ten.
"""

import pytest
from scipy.stats import binom

from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    NoWorseThan,
    Spread,
    SubGaussian,
    simulate,
)
from tests.support.statistics import named, runs_for_power, within

DELTA, HAIR = 0.15, 1e-9
MODELS = {
    "binary": (Binary(), float),
    "bounded": (Bounded(0, 1), lambda mean: Spread(mean, 0.3)),
    "sub-gaussian": (SubGaussian(0.4), float),
    "continuous": (Continuous(), lambda mean: Spread(mean, mean)),
}
# The goal, the true means, and the wrong answers.
BOUNDARIES = {
    "one arm at the threshold": (AboveThreshold(0.4, tolerance=0.1), [0.4], {"a"}),
    "one arm just good": (AboveThreshold(0.4, tolerance=0.1), [0.5 + HAIR, 0.2], {"none", "b"}),
    "arms equal to the control": (BeatsControl("a", tolerance=0.2), [0.4, 0.4, 0.4], {"b", "c"}),
    "just lower by a ratio": (BeatsControl("a", 0.1, 0.3, True, True), [0.6, 0.36 - HAIR], {"none"}),
    "just too much worse": (NoWorseThan("a", by=0.1, tolerance=0.2), [0.5, 0.4], {"b"}),
    "best by just the tolerance": (BestArm(tolerance=0.1), [0.4, 0.4, 0.5 + HAIR], {"a", "b"}),
}


def count_errors(boundary, model, delta, runs):
    (goal, means, wrong), (reward, shape) = BOUNDARIES[boundary], MODELS[model]
    budget = 20_000 if model == "continuous" else 5_000  # Its gate waits for 1,500 rewards of each arm.
    runs = simulate(
        named(map(shape, means)), goal=goal, reward=reward, delta=delta, runs=runs, seed=7, max_pulls=budget
    )
    answers = [answer.arm or answer.outcome for answer in runs.answers]
    assert answers.count("inconclusive") < len(answers) / 5, "too few runs ended for this to show anything"
    return sum(answer in wrong for answer in answers)


@pytest.mark.error_rate(delta=DELTA, quick=12)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_errors_stay_within_delta(boundary, model, runs):
    assert within(count_errors(boundary, model, DELTA, runs), runs, DELTA)


def test_the_check_fails_when_the_level_is_loosened():
    assert not within(count_errors("best by just the tolerance", "binary", 0.8, runs=150), 150, DELTA)


@pytest.mark.parametrize("power", [0.9, 0.99])
@pytest.mark.parametrize("delta", [0.05, 0.1, DELTA])
def test_with_enough_runs_the_check_fails_twice_delta_and_passes_delta(delta, power):
    runs = runs_for_power(delta, power)
    fewest_refused = next(errors for errors in range(runs) if not within(errors, runs, delta))
    assert binom.sf(fewest_refused - 1, runs, 2 * delta) >= power
    assert binom.sf(fewest_refused - 1, runs, delta) <= 0.001
