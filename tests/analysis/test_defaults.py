"""With no flag but the goal's, an answer is true of the dates that it names."""

from datetime import date, timedelta

import numpy as np
import pytest

CONTROL = "--weights even --control old"


def daily(rates, *, days=None, users=10_000):
    rng = np.random.default_rng(0)
    rows = [
        f"{date(2026, 3, 7) + timedelta(days=day)},{arm},{users},{rng.binomial(users, rate)}"
        for day, new in zip(days or range(len(rates)), rates, strict=True)
        for arm, rate in (("old", 0.05), ("new", new))
    ]
    return "\n".join(["date,variant,visitors,conversions", *rows])


def codes(analysis):
    return [warning["code"] for warning in analysis["warning_details"]]


def test_an_effect_that_lasts_a_weekend_is_not_certified(analyze):
    found = analyze(daily([0.07, 0.07, *[0.042] * 5] * 2), f"{CONTROL} --tolerance 0.005 --no-cumulative")
    assert found["outcome"] == "none"
    assert found["certificate"]["claim"].endswith("the 2 whole weeks from 2026-03-07 00:00 to 2026-03-21 00:00 UTC.")


@pytest.mark.parametrize(("days", "end"), [([0], "08"), ([0, 1], "09"), ([0, 1, 2, 6, 7, 8, 9, 10], "18")])
def test_dates_that_make_no_whole_week_are_averaged_and_named(analyze, days, end):
    found = analyze(daily([0.07] * len(days), days=days), f"{CONTROL} --no-cumulative")
    assert (found["arm"], codes(found)) == ("new", ["no_whole_week"])
    assert (
        f"from 2026-03-07 00:00 to 2026-03-{end} 00:00 UTC, which make no whole week" in found["certificate"]["claim"]
    )


def test_a_steady_answer_names_its_dates_and_what_it_assumes(analyze):
    found = analyze(daily([0.07] * 2), f"{CONTROL} --no-cumulative --steady")
    assert found["certificate"]["claim"] == (
        "The mean of 'new' is above that of 'old'. It rests on the traffic from 2026-03-07 00:00 to 2026-03-09 00:00"
        " UTC, and assumes that the means are steady."
    )


def test_a_period_that_was_asked_for_must_be_whole(analyze):
    found = analyze(daily([0.07] * 2), f"{CONTROL} --no-cumulative --period 7d")
    assert found["certificate"]["claim_parts"]["reason"] == "no_whole_period"


def test_a_split_that_changes_in_the_first_period_is_the_reason_given(analyze):
    log = daily([0.05] * 7).replace("-10,new,10000", "-10,new,30000")
    for period in ("", "--period 7d"):
        found = analyze(log, f"{CONTROL} --no-cumulative {period}")
        assert "the split changes over time" in found["certificate"]["claim"]


def refunds():
    """The new arm sells more, and refunds nearly all of it. Orders and refunds are on each user's second row."""
    rng, rows = np.random.default_rng(0), ["user_id,timestamp,variant,converted,refund"]
    for user, arm in enumerate(rng.choice(["old", "new"], 400)):
        rows.append(f"u{user},2026-03-02T{user // 60:02}:{user % 60:02},{arm},0,0")
        if rng.random() < (0.8 if arm == "new" else 0.2):
            rows.append(f"u{user},2026-03-03T12:00,{arm},1,{int(arm == 'new')}")
    return "\n".join(rows)


def test_a_metrics_later_rows_are_dropped_only_if_that_is_asked(analyze):
    flags = f"{CONTROL} --combine max --metric refund=%s,no-worse-by=0.2,minimize"
    assert analyze(refunds(), flags % "binary")["outcome"] == "none"
    assert analyze(refunds(), flags % "binary,combine=first")["arm"] == "new"
    assert "another value of 'refund'" in analyze.error(refunds(), flags % "bounded:0:5")


def test_second_orders_are_added_up(analyze):
    log = "user,time,arm,value\nu1,2,a,5\nu1,1,a,2\nu2,1,b,"
    found = analyze(log, "--weights even --reward bounded:0:9 --missing 0")
    assert [total["mean"] for total in found["totals"]] == [7, 0]


def test_a_latency_that_nobody_reported_is_not_zero(analyze):
    log, flags = "arm,reward,ms\na,1,80\nb,,90\nb,0,", "--weights even --missing 0 --metric ms=bounded:0:999"
    assert "line 4: 'ms' is empty" in analyze.error(log, flags)
    assert analyze(log, f"{flags},missing=discard")["metrics"]["ms"][1]["mean"] == 90


@pytest.mark.parametrize("placeholder", ["NULL", "undefined", "[object Object]"])
def test_a_placeholder_is_no_id(analyze, placeholder):
    log = f"user_id,variant,converted\nu1,old,0\nu2,new,1\n{placeholder},old,1"
    assert f"line 4: 'user_id' is {placeholder!r}: that is a placeholder" in analyze.error(log)
