from itertools import accumulate

import numpy as np
import pytest
from scipy.stats import norm

from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    NoWorseThan,
    SubGaussian,
)
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from stoprule.policies.replay.cohort_log import replay_cohorts
from stoprule.policies.replay.logs import Cohort
from stoprule.policies.replay.snapshot_log import judge_snapshots
from tests.support.statistics import within


def snapshot(means, count=2_500, variance=2.5, time="1"):
    return Cohort.plain(
        time, Tally(np.full(len(means), count), np.array(means, float), np.full(len(means), variance * (count - 1)))
    )


def judge(goal, periods, reward=None):
    arms = tuple("abcd"[: len(periods[0].tally.count)])
    return judge_snapshots(Design(arms=arms, goal=goal, reward=reward or Continuous()), periods)


def test_snapshot_k_is_tested_at_delta_over_k_times_k_plus_1():
    periods = [snapshot([1, 9], variance=np.nan), snapshot([1, 1.1], time="2"), snapshot([1, 1.12], time="3")]
    finding = judge(BeatsControl("a"), periods)
    certificate = finding.result.certificate
    assert (finding.result.arm, finding.stop.time, finding.missing_variances) == ("b", "3", 1)
    assert certificate.evidence[0].threshold == pytest.approx(norm.isf(0.05 / 12))
    assert certificate.evidence[0].statistic == pytest.approx(0.12 / np.sqrt(2 / 1000))
    assert (certificate.guarantee, "delta / (k (k+1))" in finding.rule) == ("asymptotic", True)


@pytest.mark.parametrize(
    ("goal", "means", "outcome", "arm", "level"),
    [
        (BestArm(), [1, 2, 1], "arm", "b", 1 / 2),
        (BestArm(0.5, minimize=True), [1.01, 1, 3], "arm", "b", 1 / 2),
        (AboveThreshold(2), [1, 3, 1], "arm", "b", 1 / 4),
        (AboveThreshold(2, minimize=True), [3, 3, 3], "none", None, 1 / 2),
        (BeatsControl("a", tolerance=0.5), [1, 1], "none", None, 1),
        (NoWorseThan("a", 0.5), [1, 0.9, 0], "arm", "b", 1 / 2),
        (BeatsControl("a", 0.5, relative=True, minimize=True), [10, 7], "none", None, 1),
    ],
)
def test_each_goal_has_its_answer_and_its_level(goal, means, outcome, arm, level):
    result = judge(goal, [snapshot(means)]).result
    assert (result.outcome, result.arm) == (outcome, arm)
    assert result.certificate.evidence[0].threshold == pytest.approx(norm.isf(0.025 * level))


def test_too_few_rewards_or_no_variation_certify_nothing():
    assert judge(BestArm(), [snapshot([0, 9], count=20), snapshot([0, 9], variance=0)]).result.outcome == "inconclusive"


def test_a_snapshot_too_small_to_have_shown_a_rare_reward_certifies_nothing():
    assert judge(BestArm(), [snapshot([1, 9], count=1_844)]).result.outcome == "inconclusive"
    assert "less than once in 500 pulls" in judge(BestArm(), [snapshot([1, 9], count=1_845)]).result.certificate.claim


def test_a_rare_event_that_came_up_short_does_not_pass_for_a_steady_one():
    # At the threshold, 3 events or fewer where 8 are expected have a chance of 4%, which is above this snapshot's 2.5%.
    assert judge(AboveThreshold(0.008), [snapshot([0.003], 1_000)], Binary()).result.outcome == "inconclusive"
    assert judge(AboveThreshold(0.02), [snapshot([0.003], 1_000)], Binary()).result.outcome == "none"


@pytest.mark.error_rate(delta=0.05, quick=100)
def test_users_who_keep_spending_break_differences_but_not_snapshots(runs):
    """Each user spends at a rate of their own from the day they arrive. The arms are alike."""
    rng, days, daily = np.random.default_rng(1), 10, 200
    design = Design(arms=("a", "b"), goal=BeatsControl("a"), reward=SubGaussian(1))
    errors = {"snapshots": 0, "differences": 0}
    for _ in range(runs):
        rates, snapshots = rng.normal(size=(2, days * daily)), []
        for day in range(1, days + 1):
            spent = rates[:, : day * daily] * (day - np.arange(day * daily) // daily)
            snapshots.append(snapshot(spent.mean(axis=1), day * daily, spent.var(ddof=1), str(day)))
        sums = np.diff([period.tally.mean * period.tally.count for period in snapshots], axis=0, prepend=0)
        errors["snapshots"] += judge(design.goal, snapshots).result.outcome == "arm"
        cohorts = [snapshot(total / daily, daily) for total in sums]
        errors["differences"] += replay_cohorts(design, cohorts, 0).result.outcome == "arm"
    assert within(errors["snapshots"], runs, 0.05)
    assert not within(errors["differences"], runs, 0.05)


@pytest.mark.error_rate(delta=0.05, quick=100)
@pytest.mark.parametrize("reward", [Bounded(0, 500), Continuous()], ids=str)
@pytest.mark.parametrize(("goal", "wrong"), [(BeatsControl("a"), "arm"), (AboveThreshold(0.98), "none")], ids=str)
def test_skewed_revenue_with_a_small_control_stays_within_delta(goal, wrong, reward, runs):
    """2% of users buy, and the mean is 1. An arm that came up short seems to vary less too."""
    rng, pulled, errors = np.random.default_rng(0), np.repeat([0, 1], [200, 1_800] if wrong == "arm" else 200), 0
    for _ in range(runs):
        spend = np.minimum(rng.exponential(50, (5, len(pulled))), 500) * (rng.random((5, len(pulled))) < 0.02)
        totals = accumulate(Tally.of(2, pulled, day) for day in spend)
        errors += judge(goal, [Cohort.plain("", tally) for tally in totals], reward).result.outcome == wrong
    assert within(errors, runs, 0.05)


def test_a_ratio_to_a_negative_mean_is_not_certified():
    result = judge(BeatsControl("a", 0.05, relative=True), [snapshot([-10, -10.3])]).result
    assert (result.outcome, "needs positive means" in result.certificate.claim) == ("inconclusive", True)
