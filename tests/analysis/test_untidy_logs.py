"""Logs that would mislead if they were read naively."""

from datetime import date, timedelta

import numpy as np
import pytest

from tests.support.statistics import within

CONTROL = "--weights even --control old"


def daily(days, rng, users=10_000):
    rows = [
        f"{date(2026, 3, 2) + timedelta(days=day)},{arm},{users},{rng.binomial(users, rate)}"
        for day, rates in enumerate(days)
        for arm, rate in zip(("old", "new"), rates, strict=True)
    ]
    return "\n".join(["date,variant,visitors,conversions", *rows])


def totals(analysis):
    return {each["arm"]: (each["count"], each["mean"]) for each in analysis["totals"]}


def test_an_effect_that_faded_by_the_end_of_the_log_is_no_answer(analyze):
    log = daily([(0.05, 0.07)] + [(0.05, 0.045)] * 6, np.random.default_rng(0))
    found = analyze(log, f"{CONTROL} --no-cumulative --steady")
    assert (found["outcome"], "the effect faded" in found["certificate"]["claim"]) == ("inconclusive", True)
    assert "evidence_faded" in [warning["code"] for warning in found["warning_details"]]


def test_a_period_judges_whole_weeks_and_names_them(analyze):
    log = daily([(0.05, 0.07), *[(0.05, 0.056)] * 8], np.random.default_rng(0))
    found = analyze(log, f"{CONTROL} --no-cumulative --period 7d")
    assert found["certificate"]["claim"].endswith("the whole period from 2026-03-02 00:00 to 2026-03-09 00:00 UTC.")
    assert [warning["code"] for warning in found["warning_details"]] == ["partial_period"]


def test_a_mismatch_withholds_the_answer_unless_it_is_only_to_warn(analyze):
    log = "variant,count,sum\nold,5000,500\nnew,4000,800"
    assert analyze(log, CONTROL)["outcome"] == "inconclusive"
    assert analyze(log, f"{CONTROL} --on-mismatch warn")["arm"] == "new"


@pytest.mark.error_rate(delta=0.05, quick=8)
def test_bounded_rewards_with_lost_exposures_certify_nothing(analyze, runs):
    answers = 0
    for rng in np.random.default_rng(0).spawn(runs):
        counts = rng.binomial(rng.multinomial(400_000, [0.5, 0.5]), [1, 0.99])
        rows = [
            f"{arm},{n},{10 * k},{100 * k}"
            for arm, n, k in zip(("old", "new"), counts, rng.binomial(counts, 0.02), strict=True)
        ]
        found = analyze(
            "\n".join(["variant,count,sum,squares", *rows]), f"{CONTROL} --reward bounded:0:10 --on-mismatch warn"
        )
        answers += found["arm"] is not None
    assert within(answers, runs, 0.05)


@pytest.mark.error_rate(delta=0.05, quick=8)
def test_skewed_snapshots_against_a_threshold_do_not_certify_none(analyze, runs):
    answers, mean = 0, 0.05 * np.exp(2)
    for rng in np.random.default_rng(0).spawn(runs):
        days = [rng.lognormal(0, 2, rng.binomial(25_000, 0.05)) for _ in range(7)]
        sums = np.cumsum([(25_000, day.sum(), day @ day) for day in days], axis=0)
        rows = [f"{day},new,{n:.0f},{total},{squares}" for day, (n, total, squares) in enumerate(sums)]
        flags = f"--weights even --cumulative --reward continuous --threshold {mean * 0.999}"
        answers += analyze("\n".join(["day,variant,count,sum,squares", *rows]), flags)["outcome"] == "none"
    assert within(answers, runs, 0.05)


def test_arms_that_never_vary_say_why_there_is_no_answer(analyze):
    found = analyze(
        "variant,count,mean,sd\nold,50000,5,0\nnew,50000,6,0", f"{CONTROL} --reward continuous --cumulative"
    )
    assert (found["outcome"], "Bounded" in found["warnings"][0]) == ("inconclusive", True)


def test_a_column_whose_values_repeat_in_one_arm_is_asked_about(analyze):
    rows = [f"u{user},{('old', 'new')[user % 2]},{user % 3 == 0}" for user in range(60) for _ in range(4)]
    log = "\n".join(["distinct_id,variant,converted", *rows])
    assert "unit=distinct_id" in analyze.error(log, CONTROL)
    assert totals(analyze(log, f"{CONTROL} --column unit=distinct_id --combine max"))["old"][0] == 30


def test_rewards_are_combined_before_any_is_imputed(analyze):
    log = "user_id,timestamp,variant,converted\n1,10,old,\n1,15,old,1\n2,20,new,\n2,25,new,1\n3,30,new,"
    assert totals(analyze(log, f"{CONTROL} --combine first --missing 0")) == {"old": (1, 1), "new": (2, 0.5)}


def test_units_in_two_arms_are_counted_and_can_be_kept_or_dropped(analyze):
    log, flags = "user_id,variant,converted\n1,old,0\n1,new,1\n2,old,0\n3,new,1", f"{CONTROL} --combine first"
    assert "more than one arm: 1 of 3" in analyze.error(log, flags)
    assert totals(analyze(log, f"{flags} --conflicts first")) == {"old": (2, 0), "new": (1, 1)}
    assert totals(analyze(log, f"{flags} --conflicts drop")) == {"old": (1, 0), "new": (1, 1)}


def test_rounded_squares_of_equal_rewards_mean_no_variance(analyze):
    log = "date,variant,count,sum,squares\n2026-03-01,old,1030,20589.70,411588.1\n2026-03-01,new,1030,20589.70,411588.1"
    assert totals(analyze(log, f"{CONTROL} --reward bounded:0:50"))["old"] == (1_030, pytest.approx(19.99))


def test_a_zone_after_a_space_is_read(analyze):
    rows = "1,2026-10-25 02:30:00.000 +0200,old,0\n2,2026-10-25 00:10:00.000 +0000,new,1"
    assert "in order of assignment" in analyze(f"user_id,timestamp,variant,converted\n{rows}", CONTROL)["rule"]


def test_ids_and_arms_that_became_floats_are_the_same_ones(analyze):
    assert "more than one arm: 1 of 2" in analyze.error(
        "user_id,variant,converted\n42,old,0\n42.0,new,1\n7,old,0", CONTROL
    )
    assert totals(analyze("variant,converted\n0.0,0\n1.0,1", "--weights 0=1,1=1 --control 0")).keys() == {"0", "1"}


def test_totals_and_empty_counts_are_named_and_weights_may_be_percentages(analyze):
    log = "variant,count,sum\nold,950,90\nnew,50,6"
    assert "a row of totals" in analyze.error(f"{log}\nTotal,1000,96", "--weights old=95,new=5")
    assert "needs its count" in analyze.error(log.replace("new,50", "new,"), "--weights old=95,new=5")
    assert analyze(log, "--weights old=95%,new=5%")["warnings"] == []


@pytest.mark.parametrize("figures", ["--no-cumulative", "--cumulative"])
def test_a_guardrail_puts_out_the_arm_that_converts_best(analyze, figures):
    log = "variant,count,sum,refund\nold,20000,1000,400\nnew,20000,1300,400\nbold,20000,1600,900"
    found = analyze(log, f"{CONTROL} {figures} --metric refund=binary,no-worse-by=0.01,minimize")
    assert (found["arm"], "On 'refund'" in found["certificate"]["claim"]) == ("new", True)
    assert [each["mean"] for each in found["metrics"]["refund"]] == pytest.approx([0.045, 0.02, 0.02])
