from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    InvalidArgumentError,
    Metric,
    NoWorseThan,
    Spread,
    simulate,
)
from stoprule.policies.betting.policy import Betting
from stoprule.policies.betting.tests.levels import joint_levels
from stoprule.policies.core.epochs import Epoch, Periods, Tally, TrackSums
from stoprule.policies.core.tracks import Track
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from tests.support.policies import claim_of, restored
from tests.support.statistics import named, situation, within

REFUNDS = Metric(Binary(), NoWorseThan("a", by=0.15, tolerance=0.1, minimize=True))
BEATS, BEST = BeatsControl("a", tolerance=0.1), BestArm(0.1)


def run(rates, refunds, goal=BEATS, runs=1, metric=REFUNDS, **settings):
    metrics = {"metrics": {"refund": metric}, "metric_means": {"refund": named(refunds)}}
    settings = {"delta": 0.01, "seed": 0, "runs": runs, **metrics, **settings}
    return simulate(named(rates), goal=goal, reward=Binary(), **settings).answers


def exactly(rates, refunds, pulls=600):
    count = np.full(len(rates), pulls // len(rates))
    main, refund = (Tally(count, mean, count * mean * (1 - mean)) for mean in map(np.array, (rates, refunds)))
    return Epoch(count / count.sum(), main, 0 * count, tracks={Track("refund"): TrackSums(refund, 0 * count)})


def new(goal, arms="abc"):
    return create_policy(Design(arms=tuple(arms), goal=goal, reward=Binary(), metrics={"refund": REFUNDS}))


def levels_for(goal, arms, guardrails):
    metrics = {str(place): Metric(Binary(), AboveThreshold(0.5)) for place in range(guardrails)}
    return joint_levels(Design(arms=tuple(map(str, range(arms))), goal=goal, reward=Binary(), metrics=metrics), 0.05)


@pytest.mark.parametrize(("candidates", "bars"), [(1, 1), (1, 6), (2, 2), (10, 6), (1_000, 21)])
def test_against_a_bar_the_levels_add_up_to_delta_whether_or_not_an_arm_qualifies(candidates, bars):
    levels = levels_for(AboveThreshold(0.5), candidates, bars - 1)
    assert candidates * levels.above <= 0.05 * (1 + 1e-12)
    assert 0.04 < (candidates - 1) * levels.above + bars * levels.below <= 0.05 * (1 + 1e-12)


def test_for_the_best_arm_the_three_ways_to_err_add_up_to_delta():
    levels = levels_for(BEST, 7, 3)
    assert 7 * levels.above + 3 * levels.below + 6 * levels.beaten == pytest.approx(0.05)


@pytest.mark.parametrize("period", [{}, {"period": timedelta(days=1), "daily_traffic": 500}], ids=["", "period"])
@pytest.mark.parametrize("policy", ["auto", "fixed"])
@pytest.mark.parametrize("goal", [BEATS, BEST, AboveThreshold(0.4)], ids=str)
def test_the_arm_that_converts_best_is_passed_over_if_it_fails_its_guardrail(goal, policy, period):
    [result] = run([0.3, 0.8, 0.6], [0.1, 0.6, 0.1], goal, policy=policy, **period)
    assert result.arm == "c"
    assert "On 'refund', the mean of 'c' is below that of 'a' plus 0.15." in result.certificate.claim
    assert all(test.statistic >= test.threshold for test in result.certificate.evidence)


def test_none_says_what_put_each_arm_out():
    [result] = run([0.3, 0.8, 0.1], [0.1, 0.6, 0.1])
    assert result.certificate.claim == (
        "No other arm clears the goal and every guardrail by more than the tolerance."
        " Put out: 'b' by 'refund', 'c' by the main reward."
    )
    assert [test.null[:22] for test in result.certificate.evidence] == [
        "On 'refund', the mean ",
        "The mean of 'c' is at ",
    ]


def test_the_control_is_the_best_arm_untested_when_the_others_are_unsafe():
    [result] = run([0.3, 0.8], [0.1, 0.6], BEST)
    assert (result.arm, "On 'refund'" in result.certificate.claim) == ("a", False)


@pytest.mark.parametrize(("rates", "answer"), [([0.3, 0.5, 0.8], "c"), ([0.6, 0.3, 0.3], None)])
def test_a_guardrail_on_the_main_reward_asks_for_the_best_arm_if_it_beats_the_control(rates, answer):
    [result] = simulate(named(rates), goal=BEST, reward=Binary(), guardrail=BEATS, delta=0.01, runs=1, seed=0).answers
    assert (result.arm, result.outcome) == (answer, "arm" if answer else "none")


@pytest.mark.error_rate(delta=0.1, quick=15)
@pytest.mark.parametrize("goal", [BEATS, BEST], ids=str)
def test_an_arm_at_its_guardrails_limit_is_certified_within_delta(goal, runs):
    answers = run([0.3, 0.8], [0.1, 0.25], goal, runs, delta=0.1)
    assert within([result.arm for result in answers].count("b"), runs, 0.1)


@pytest.mark.parametrize("goal", [BEATS, BEST], ids=str)
def test_an_arm_that_is_out_loses_its_traffic_and_the_control_keeps_its_own(goal):
    policy = new(goal)
    policy.fold(exactly([0.1, 0.8, 0.6], [0.1, 0.6, 0.2]))
    policy = restored(policy)
    control, out, open_ = policy.plan(situation(policy, np.random.default_rng(0))).shares
    assert (policy.verdict(), out) == (None, 0)
    assert min(control, open_) > 0.3


@pytest.mark.parametrize(("goal", "retired"), [(BEATS, "a"), (BEATS, "c"), (BEST, "a")], ids=str)
def test_nothing_is_planned_when_only_retired_arms_could_settle_it(goal, retired):
    policy = new(goal)
    policy.fold(exactly([0.1, 0.8, 0.6], [0.1, 0.6, 0.2]))
    assert policy.plan(situation(policy, np.random.default_rng(0), retired=[retired])) is None


def test_the_certificate_carries_each_guardrails_model_and_the_weakest_guarantee():
    latency = Metric(Continuous(), AboveThreshold(2, minimize=True))
    [result] = run([0.3, 0.8], [Spread(1, 1)] * 2, metric=latency)
    assert result.certificate.guarantee == "asymptotic"
    assert result.certificate.assumptions[-1].startswith("On 'refund', each arm's variance is finite")


def test_a_relative_guardrail_on_a_negative_mean_certifies_nothing():
    metric = Metric(Continuous(), NoWorseThan("a", by=0.1, relative=True))
    [result] = run([0.3, 0.8], [Spread(-10, 1), Spread(-5, 1)], metric=metric)
    assert (result.outcome, "needs positive means" in result.certificate.claim) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": Metric(Binary(), BeatsControl("b"))}, r"metrics\['refund'\].guardrail.control: must be 'a'"),
        ({"metric": Metric(Binary(), BeatsControl("z"))}, r"metrics\['refund'\].guardrail.control: 'z' is not one"),
        ({"metric": Metric(Bounded(1, 5), missing=0)}, r"metrics\['refund'\].missing: must be between 1 and 5"),
        ({"metric_means": {"other": {}}}, "metric_means: 'other' is not one of the metrics"),
        ({"metric_means": {}}, "metric_means: must give 'refund' a mean"),
        ({"metrics": dict.fromkeys(map(str, range(21)), REFUNDS)}, "metrics: must map at most 20"),
        ({"guardrail": BEST}, "guardrail: must be an AboveThreshold"),
        ({"goal": BestArm(), "policy": "lucb"}, "metrics: 'lucb' does not support further metrics"),
    ],
)
def test_what_cannot_be_decided_is_refused_by_field(settings, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run([0.3, 0.8], [0.1, 0.1], **settings)


def after_passing_its_tests_at_different_times():
    policy = new(BeatsControl("a"), "ab")
    policy.fold(exactly([0.3, 0.9], [0.1, 0.26], 400))
    assert not policy.verdict()
    policy.fold(exactly([0.3, 0.3], [0.1, 0.1], 1_200))
    return policy


def test_an_arm_that_clearly_lost_its_lead_before_it_passed_its_guardrail_is_no_answer():
    assert not after_passing_its_tests_at_different_times().verdict()


def test_the_certificate_owns_that_an_arm_may_pass_its_tests_at_different_times(monkeypatch):
    monkeypatch.setattr(Betting, "version", 2)
    policy = after_passing_its_tests_at_different_times()
    assert policy.verdict().arm == 1
    assert any("never all at once" in sentence for sentence in policy.assumptions())


def test_the_certificate_names_an_arm_whose_guardrail_covers_fewer_periods():
    metrics = {"refund": Metric(Binary(), AboveThreshold(0.5))}
    policy = create_policy(Design(arms=("a", "b"), goal=BEST, reward=Binary(), metrics=metrics, period=timedelta(1)))
    policy.fold(replace(exactly([0.5, 0.5], [0.1, 0.5]), closes=Periods()))
    count, alone = np.array([0, 2_000]), np.array([0.0, 1.0])
    tally = Tally(count, 0.1 * alone, 0.09 * count)
    policy.fold(Epoch(alone, tally, 0 * count, closes=Periods(), tracks={Track("refund"): TrackSums(tally, 0 * count)}))
    assert policy.verdict().arm is None
    assert claim_of(policy).endswith("cover fewer: 'a' 1.")
