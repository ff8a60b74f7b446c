import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BeatsControl, Binary, SubGaussian
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from stoprule.policies.replay.cohort_log import replay_cohorts
from stoprule.policies.replay.findings import Cohort, Pulls
from stoprule.policies.replay.pull_log import replay_pulls
from tests.support.statistics import within

CONTROL = BeatsControl("a", tolerance=0.05)


def design(goal=CONTROL, reward=None, **options):
    return Design(arms=("a", "b"), goal=goal, reward=reward or Binary(), policy="fixed", **options)


def log(rates, size=1500, seed=1):
    rng = np.random.default_rng(seed)
    arms = rng.integers(2, size=size)
    return arms, (rng.random(size) < np.array(rates)[arms]).astype(float)


def days(count):
    return tuple(f"day {day}" for day in range(count))


def test_an_ordered_log_is_judged_whole_and_dates_its_answer_by_the_end_of_a_time():
    arms, rewards = log([0.2, 0.4])
    finding = replay_pulls(design(), Pulls(arms, rewards, np.arange(1500) // 100, days(15)), 0)
    assert (finding.result.arm, finding.warnings) == ("b", ())
    assert finding.stop.pulls < sum(count.count for count in finding.result.certificate.counts) == 1500
    assert finding.stop.time == f"day {finding.stop.pulls // 100 - 1}"


@pytest.mark.parametrize("goal", [CONTROL, AboveThreshold(0.5)])
@pytest.mark.parametrize("keys", [lambda a, r: [a], lambda a, r: [-r], lambda a, r: [r], lambda a, r: [-r, -a]])
def test_a_sorted_log_is_shuffled_and_has_no_stopping_time(goal, keys):
    arms, rewards = log([0.2, 0.35], 700)
    clean, order = replay_pulls(design(goal), Pulls(arms, rewards), 0), np.lexsort(keys(arms, rewards))
    assert (clean.result.outcome, clean.stop) == ("arm" if goal is CONTROL else "none", None)
    assert replay_pulls(design(goal), Pulls(arms[order], rewards[order]), 0).result == clean.result
    declared = replay_pulls(design(goal), Pulls(arms[order], rewards[order], np.arange(700)), 0)
    assert (declared.result.certificate.evidence, declared.stop) == (clean.result.certificate.evidence, None)
    assert "no order of assignment" in declared.warnings[0].text


def test_a_sort_within_each_time_changes_nothing():
    (arms, rewards), moments = log([0.2, 0.2]), np.arange(1500) // 500
    order = np.lexsort((-rewards, -arms, moments))
    clean = replay_pulls(design(AboveThreshold(0.5)), Pulls(arms, rewards, moments, days(3)), 0)
    again = replay_pulls(design(AboveThreshold(0.5)), Pulls(arms[order], rewards[order], moments, days(3)), 0)
    assert (again.result, again.stop, again.warnings) == (clean.result, clean.stop, ())
    assert clean.result.outcome == "none"


def test_arms_that_ran_at_different_times_are_not_compared():
    arms, rewards = log([0.2, 0.6])
    finding = replay_pulls(design(), Pulls(arms, rewards, arms, days(2)), 0)
    assert (finding.result.outcome, "from day 0 on are not used" in finding.warnings[0].text) == ("inconclusive", True)
    periods = [Cohort(f"day {arm}", Tally.of(2, arms[arms == arm], rewards[arms == arm])) for arm in (0, 1)]
    assert replay_cohorts(design(), periods, 0).result.outcome == "inconclusive"


def test_counts_that_do_not_fit_the_weights_are_on_the_certificate():
    finding = replay_pulls(design(weights={"a": 60, "b": 40}), Pulls(*log([0.1, 0.9])), 0)
    assert "do not fit the weights" in finding.warnings[0].text
    assert finding.warnings[0].text in finding.result.certificate.warnings


@pytest.mark.error_rate(delta=0.05, quick=100)
def test_the_design_weights_keep_the_error_rate_of_short_sorted_logs(runs):
    rng, errors = np.random.default_rng(5), 0
    uneven = design(BeatsControl("a"), weights={"a": 9, "b": 1})
    for seed in range(runs):
        arms, rewards = np.sort(rng.random(120) < 0.1).astype(int), (rng.random(120) < 0.5).astype(float)
        order = np.argsort(-rewards, kind="stable")
        errors += replay_pulls(uneven, Pulls(arms[order], rewards[order]), seed).result.outcome == "arm"
    assert within(errors, runs, 0.05)


def test_cohorts_end_at_a_missing_variance():
    def period(day, squares):
        return Cohort(day, Tally(np.array([100, 100]), np.array([0.0, day == "2"]), np.full(2, squares)))

    known = replay_cohorts(design(reward=SubGaussian(1)), [period("1", 99), period("2", 99)], 0)
    assert (known.result.arm, known.stop.time) == ("b", "2")
    unknown = replay_cohorts(design(reward=SubGaussian(1)), [period("1", np.nan), period("2", 99)], 0)
    assert (unknown.result.outcome, unknown.missing_variances) == ("inconclusive", 1)
