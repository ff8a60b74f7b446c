import numpy as np
import pytest

from stoprule.policies import BeatsControl, Binary, SubGaussian
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.tracks import MAIN
from stoprule.policies.design.design import Design
from stoprule.policies.replay.cohort_log import replay_cohorts
from stoprule.policies.replay.logs import Cohort, Pulls
from stoprule.policies.replay.pull_log import replay_shuffled
from tests.support.statistics import within

CONTROL = BeatsControl("a", tolerance=0.05)


def design(goal=CONTROL, reward=None, **options):
    return Design(arms=("a", "b"), goal=goal, reward=reward or Binary(), policy="fixed", **options)


@pytest.mark.error_rate(delta=0.05, quick=100)
def test_the_design_weights_keep_the_error_rate_of_short_sorted_logs(runs):
    rng, errors = np.random.default_rng(5), 0
    uneven = design(BeatsControl("a"), weights={"a": 9, "b": 1})
    for seed in range(runs):
        arms, rewards = np.sort(rng.random(120) < 0.1).astype(int), (rng.random(120) < 0.5).astype(float)
        pulls = Pulls(arms, {MAIN: rewards}, np.full(120, np.nan)).rows(np.lexsort((rewards, arms)))
        errors += replay_shuffled(uneven, pulls, seed).result.outcome == "arm"
    assert within(errors, runs, 0.05)


def test_arms_that_ran_in_different_periods_are_not_compared():
    periods = [
        Cohort.plain(f"day {arm}", Tally.of(2, np.full(700, arm), 1.0 * (np.arange(700) < 150 + 300 * arm)))
        for arm in (0, 1)
    ]
    assert replay_cohorts(design(), periods, 0).result.outcome == "inconclusive"


def test_cohorts_end_at_a_missing_variance():
    def period(day, squares):
        return Cohort.plain(day, Tally(np.array([100, 100]), np.array([0.0, day == "2"]), np.full(2, squares)))

    known = replay_cohorts(design(reward=SubGaussian(1)), [period("1", 99), period("2", 99)], 0)
    assert (known.result.arm, known.stop.time) == ("b", "2")
    unknown = replay_cohorts(design(reward=SubGaussian(1)), [period("1", np.nan), period("2", 99)], 0)
    assert (unknown.result.outcome, unknown.missing_variances) == ("inconclusive", 1)
