import re
import shlex
from pathlib import Path

import numpy as np
import pytest

EVENTS = "user,time,arm,value\nu1,2,a,5\nu1,1,a,2\nu2,1,b,\nu3,3,b,4\n"


def csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def evidence(analysis):
    return [test["statistic"] for test in analysis["certificate"]["evidence"]]


def test_the_weights_are_never_guessed(analyze):
    assert "--weights: give the split as it was designed" in analyze.error("arm,reward\na,1\nb,0", "")


def test_rows_have_a_stopping_time_only_with_an_order(analyze):
    arms = np.random.default_rng(1).integers(2, size=400)
    wins = np.random.default_rng(2).random(400) < 0.2 + 0.4 * arms
    rows = [("ab"[arm], str(win).upper(), place) for place, (arm, win) in enumerate(zip(arms, wins, strict=True))]
    unordered = analyze(csv("variant,converted,other", rows))
    declared = analyze(csv("variant,converted,other", rows), "--weights even --in-order")
    timed = analyze(csv("variant,converted,timestamp", sorted(rows)), "--weights even --steady")
    assert (unordered["arm"], unordered["stop"]) == ("b", None)
    assert timed["stop"] == {"pulls": declared["stop"]["pulls"], "time": str(declared["stop"]["pulls"] - 1)}
    assert timed["stop"]["pulls"] < 400


@pytest.mark.parametrize(
    ("flags", "totals"),
    [
        ("--combine first --missing 0", [(1, 2), (2, 2)]),
        ("--combine sum --missing discard", [(1, 7), (1, 4)]),
        ("--combine max --missing discard", [(1, 5), (1, 4)]),
    ],
)
def test_a_unit_counts_once(analyze, flags, totals):
    analysis = analyze(EVENTS, f"--weights even --reward bounded:0:9 {flags}")
    assert [(total["count"], total["mean"]) for total in analysis["totals"]] == totals


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (EVENTS, "--missing 1", "line 2: 'user' is 'u1': that unit is also on line 3, and counts once"),
        (EVENTS + "u1,4,b,1", "--combine max", "line 6: 'user' is 'u1': that unit is also on line 3, in another arm"),
        (EVENTS, "--combine first --column time=", "no time says which came first"),
        (EVENTS + "u1,4,a,3", "--combine sum", "the sum of this unit's rewards must be between 0 and 9"),
    ],
)
def test_repeated_units_are_never_guessed_at(analyze, content, flags, message):
    assert message in analyze.error(content, f"--weights even --reward bounded:0:9 --missing 0 {flags}")


def test_every_form_of_the_same_cohorts_gives_the_same_evidence(analyze):
    rng, flags = np.random.default_rng(1), "--weights even --reward bounded:0:10"
    rewards = {arm: rng.uniform(0, high, (4, 150)) for arm, high in (("a", 8), ("b", 10))}
    days = [(day, arm, values[day]) for day in range(4) for arm, values in rewards.items()]
    sums = csv("day,arm,n,sum,sum of squares", [(day, arm, 150, x.sum(), x @ x) for day, arm, x in days])
    means = csv("day,arm,n,mean,sd", [(day, arm, 150, x.mean(), x.std(ddof=1)) for day, arm, x in days])
    so_far = [(day, arm, rewards[arm][: day + 1]) for day, arm, _ in days]
    running = csv("day,arm,n,mean,variance", [(day, arm, x.size, x.mean(), x.var(ddof=1)) for day, arm, x in so_far])
    first = analyze(sums, f"{flags} --no-cumulative")
    assert (first["arm"], first["certificate"]["guarantee"]) == ("b", "exact")
    assert evidence(analyze(means, f"{flags} --no-cumulative")) == pytest.approx(evidence(first))
    assert evidence(analyze(running, f"{flags} --cumulative --closed-cohorts")) == pytest.approx(evidence(first))
    assert "delta / (k (k+1))" in analyze(running, f"{flags} --cumulative")["rule"]
    assert "give --cumulative or --no-cumulative" in analyze.error(running, flags)


def test_cohorts_that_cannot_be_closed_are_refused(analyze):
    content = "day,arm,visitors,conversions\n1,a,100,5\n1,b,100,5\n2,a,101,20\n2,b,110,6"
    assert "line 4: new users alone" in analyze.error(content, "--weights even --cumulative --closed-cohorts")


def test_the_wide_layout_is_judged_for_each_experiment_and_metric(analyze):
    header = "experiment_id,variant_id,metric_id,time_since_start,count_c,count_t,mean_c,mean_t,variance_c,variance_t"
    rows = [
        ("012e34", variant, metric, day, 1500 * day, 1500 * day, 1, 1 + 0.1 * (variant - 1), variance, variance)
        for metric, variance in ((1, 1), (2, ""))
        for variant in (1, 2)
        for day in (1, 2)
    ]
    rows.append(("b", 1, 1, 1, 2000, 2000, 1, 0.5, 1, 1))
    flags = "--weights even --control control --reward continuous"
    report = analyze.all(csv(header, rows), flags)
    assert [
        (a["experiment"], a["metric"], a["outcome"], a["arm"], a["missing_variances"]) for a in report["analyses"]
    ] == [
        ("012e34", "1", "arm", "2", 0),
        ("012e34", "2", "inconclusive", None, 2),
        ("b", "1", "none", None, 0),
    ]
    assert report["analyses"][0]["stop"] == {"pulls": 9000, "time": "2"}
    text = analyze.run(csv(header, rows), flags).stdout
    assert "3 analyses: 1 arm, 1 none, 1 inconclusive. 1 have missing variances." in text
    assert "delta / (k (k+1))" in text


def test_the_example_in_the_docs_gives_its_answer(analyze):
    page = (Path(__file__).parents[2] / "docs" / "analyze.md").read_text()
    content, command, shown = re.findall(r"```\w*\n(.*?)```", page, re.DOTALL)[:3]
    text = analyze.run(content, " ".join(shlex.split(command)[3:])).stdout
    assert [line for line in shown.splitlines() if line not in text] == []


def test_the_python_in_the_docs_prints_what_its_comments_say(capsys):
    [code] = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / "analyze.md").read_text(), re.DOTALL
    )
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", code)


SEGMENTS = """date,variant,device,users,conversions
2026-03-02,old,mobile,100,5
2026-03-02,old,desktop,100,6
2026-03-02,new,mobile,100,9
2026-03-02,new,desktop,100,8
"""


def test_the_rows_of_an_attributes_values_are_added_up(analyze):
    found = analyze(SEGMENTS)
    assert [(total["count"], total["mean"]) for total in found["totals"]] == [
        (200, pytest.approx(0.085)),
        (200, pytest.approx(0.055)),
    ]
    assert "'device' hold other users" in found["certificate"]["assumptions"][-1]


@pytest.mark.parametrize(("old", "new"), [("desktop", "All"), ("desktop", ""), ("device", "event_type")])
def test_rows_that_may_hold_the_same_users_are_not_added_up(analyze, old, new):
    assert "line 3: line 2 also has arm 'old'" in analyze.error(SEGMENTS.replace(old, new))


@pytest.mark.parametrize("timed", [False, True])
def test_each_users_clicks_and_impressions_are_a_ratio(analyze, timed):
    rng = np.random.default_rng(0)
    new, shown = rng.integers(2, size=6_000), rng.integers(1, 20, 6_000)
    clicks = rng.binomial(shown, 0.1 + 0.03 * new)
    rows = zip(range(6_000), np.array(["old", "new"])[new], shown, clicks, range(6_000), strict=True)
    log = csv(f"user_id,variant,impressions,clicks,{'time' if timed else 'other'}", rows)
    found = analyze(log, "--weights even --control old")
    assert (found["arm"], "'clicks' over its mean of 'impressions'" in str(found["certificate"])) == ("new", True)
    rates = [clicks[new == arm].sum() / shown[new == arm].sum() for arm in (1, 0)]
    assert [total["mean"] for total in found["totals"]] == pytest.approx(rates)
    assert found["arms"][1]["lift"]["low"] < 0.03 < found["arms"][1]["lift"]["high"]
    assert analyze(log, "--weights even --control old --reward ratio:clicks:impressions") == found


def test_a_snapshots_interval_is_its_test(analyze):
    found = analyze(
        "arm,n,mean,sd\na,4000,1,1\nb,4000,1.1,1", "--weights even --control a --reward continuous --cumulative"
    )
    lift, [test] = found["arms"][1]["lift"], found["certificate"]["evidence"]
    assert lift["low"] == pytest.approx(0.1 * (1 - test["threshold"] / test["statistic"]))
