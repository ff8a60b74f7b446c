"""A log can be asked for several arms."""

import numpy as np
import pandas as pd
import pytest

from stoprule.analysis import analyze
from stoprule.policies import BeatsControl, BestArm, Binary

RATES = {"old": 0.1, "good": 0.16, "best": 0.2, "bad": 0.05, "same": 0.1}


@pytest.fixture(scope="module")
def users():
    rng, size = np.random.default_rng(0), 21_000
    arms = rng.choice(list(RATES), size)
    dates = pd.Timestamp("2026-03-02") + pd.to_timedelta(np.arange(size) * 7 // size, "D")
    return pd.DataFrame({"arm": arms, "date": dates, "reward": 1 * (rng.random(size) < pd.Series(arms).map(RATES))})


def daily(users):
    return users.groupby(["date", "arm"]).reward.agg(users="size", conversions="sum").reset_index()


def cumulative(users):
    days = daily(users)
    return days.assign(**days.groupby("arm")[["users", "conversions"]].cumsum())


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (pd.DataFrame, {}),
        (pd.DataFrame, {"steady": True}),
        (daily, {"cumulative": False}),
        (cumulative, {"cumulative": True}),
    ],
    ids=["users", "steady", "cohorts", "snapshots"],
)
@pytest.mark.parametrize(
    ("goal", "complete"),
    [
        (BeatsControl("old", tolerance=0.05, count="all"), True),
        (BeatsControl("old", count=2), True),
        (BeatsControl("old", count=3), False),
        (BestArm(count=2), True),
    ],
    ids=str,
)
def test_each_layout_names_the_arms_and_says_whether_that_is_all(users, log, options, goal, complete):
    found = analyze(log(users), weights="even", goal=goal, reward=Binary(), **options)
    assert (found.certified, found.arm, found.result.complete) == (("best", "good"), "best", complete)
    assert (found.stop is not None, "same" in found.certificate.claim_parts.undecided) == (complete, not complete)


def test_each_certified_arm_has_an_expected_lift(users):
    found = analyze(users, weights="even", goal=BeatsControl("old", count=2), reward=Binary())
    assert {arm.arm for arm in found.arms if arm.expected_lift and arm.expected_lift < arm.lift.value} == {
        "best",
        "good",
    }
    assert "Lift of 'good': +" in repr(found)


def test_the_command_takes_a_count(users, analyze):
    log, asked = users.to_csv(index=False), "--weights even --control old"
    assert "Answer: arms 'best' and 'good' (incomplete)." in analyze.run(log, f"{asked} --count all").stdout
    found = analyze(log, f"{asked} --count 2")
    assert (found["certified"], found["complete"]) == (["best", "good"], True)
    assert "goal.count: is 5, and these arms allow at most 4" in analyze.error(log, f"{asked} --count 5")
