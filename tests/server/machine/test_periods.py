"""Whole periods and the minimum duration, on traffic whose effect changes by the day."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stoprule.client import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    FailedPreconditionError,
    InvalidArgumentError,
    NoWorseThan,
    SubGaussian,
    Sums,
)
from stoprule.policies.betting.policy import Betting
from tests.release.checks import verified
from tests.support.driver import Driver
from tests.support.statistics import within

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(days=7)
USUAL = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.05), "reward": Binary(), "seed": 1}
EVEN = {"old": 1, "new": 1}
BETTER, WORSE = {"old": 0.2, "new": 0.7}, {"old": 0.5, "new": 0.2}
GOALS = AboveThreshold(0.5, 0.05), BeatsControl("old", tolerance=0.05), NoWorseThan("old", 0.05), BestArm(0.05)


def live_a_day(driver, rates, rng, users=120):
    if driver.experiment.settings.lease:
        units = [f"{driver.micros} {user}" for user in range(users)]
        if (lease := driver.lease()).version:
            arms, _ = driver.expose(lease, units, [driver.micros] * users)
            driver.report_units(units, [float(rng.random() < rates[arm]) for arm in arms])
    else:
        batch = driver.next_batch(users)
        rewards = {pull: float(rng.random() < rates[arm]) for pull, arm in zip(batch.ids, batch.arms, strict=True)}
        told = [pull for pull in rewards if rewards[pull] or not driver.experiment.settings.window]
        driver.report_batch(told, [rewards[pull] for pull in told])
    driver.jump(DAY)


def send_a_day(driver, rates, rng, users=20_000, weights=EVEN):
    counts = rng.multinomial(users, np.array(list(weights.values())) / sum(weights.values())).tolist()
    sums = {arm: Sums(count, int(rng.binomial(count, rates[arm]))) for arm, count in zip(weights, counts, strict=True)}
    began = driver.micros
    driver.jump(DAY)
    return driver.report_cohort(str(began), weights, sums, began)


@pytest.mark.parametrize("goal", GOALS, ids=lambda goal: type(goal).__name__)
@pytest.mark.parametrize(
    "more",
    [{}, {"policy": "fixed", "window": HOUR, "missing": 0}, {"window": HOUR, "missing": 0, "lease": HOUR}],
    ids=["auto", "window", "lease"],
)
def test_the_answer_comes_at_the_end_of_a_period_and_names_its_dates(goal, more):
    driver, rng = Driver(**USUAL | {"goal": goal}, period=3 * DAY, **more), np.random.default_rng(0)
    for _ in range(3):
        assert driver.result is None
        live_a_day(driver, BETTER, rng)
        driver.restart()
    driver.wait(2 * HOUR)
    assert driver.result.arm == "new"
    assert (
        "on average over the whole period from 2027-01-15 08:00 to 2027-01-18 08:00 UTC"
        in driver.result.certificate.claim
    )


def test_two_good_days_do_not_carry_a_bad_week():
    driver, rng = Driver(**USUAL, period=WEEK), np.random.default_rng(0)
    for rates in [BETTER] * 2 + [{"old": 0.6, "new": 0.1}] * 5:
        live_a_day(driver, rates, rng, users=200)
    assert driver.result.outcome == "none"


def test_an_exposure_counts_in_the_period_in_which_it_was_shown_until_that_stops_waiting():
    driver = Driver(**USUAL, policy="fixed", period=DAY, window=HOUR, missing=0, lease=HOUR)
    lease, shown = driver.lease(), driver.micros
    driver.expose(lease, ["first"], [shown])
    driver.wait(DAY + HOUR / 2)
    assert driver.expose(lease, ["straggler"], [shown])[1] == ["accepted"]
    driver.wait(2 * HOUR)
    assert (driver.progress.clock.calendar.closed, sum(arm.count for arm in driver.status().arms)) == (1, 2)
    assert driver.expose(lease, ["too late"], [shown])[1] == ["late"]
    assert driver.expose(driver.lease(), ["too late"], [driver.micros])[1] == ["duplicate"]
    assert "late_exposures" in [warning.code for warning in driver.status().warning_details]


def test_cohorts_need_their_dates_in_order_and_with_no_gap():
    driver, rng, sums = Driver(**USUAL, period=WEEK), np.random.default_rng(0), dict.fromkeys(EVEN, Sums(10, 1))
    with pytest.raises(InvalidArgumentError, match="time: is required"):
        driver.report_cohort("undated", EVEN, sums)
    for _ in range(2):
        send_a_day(driver, BETTER, rng)
    driver.jump(DAY)
    with pytest.raises(InvalidArgumentError, match="no gap"):
        driver.report_cohort("after a gap", EVEN, sums, driver.micros)
    with pytest.raises(InvalidArgumentError, match="every arm needs at least"):
        driver.report_cohort("lopsided", {"old": 1, "new": 0.001}, sums, driver.micros)
    with pytest.raises(FailedPreconditionError, match="made of cohorts"):
        driver.next()
    assert driver.progress.pulls.issued == 40_000


async def test_dated_aggregates_give_an_answer_that_verifies(client, tmp_path):
    experiment, monday = await client.create("x", **USUAL, period=WEEK), datetime(2026, 3, 2, tzinfo=UTC)
    for day in range(7):
        assert (await experiment.status()).result is None
        sums = {"old": (1_000, 100), "new": (1_000, 200)}
        await experiment.report_aggregate(str(day), weights=EVEN, sums=sums, time=monday + day * DAY)
    record = await experiment.export()
    assert verified(record, tmp_path)["certificate"]["claim"].endswith("from 2026-03-02 00:00 to 2026-03-09 00:00 UTC.")
    assert [epoch["closes"]["count"] for epoch in json.loads(record)["epochs"] if "closes" in epoch] == ["1"]


@pytest.mark.error_rate(delta=0.05, quick=12)
@pytest.mark.parametrize("weights", [{"a": 1, "b": 1, "c": 0}, {"a": 49.5, "b": 49.5, "c": 1}])
def test_an_arm_that_never_beat_the_others_does_not_win_when_they_change_places(weights, runs):
    winners, warned = [], 0
    for rng in np.random.default_rng(0).spawn(runs):
        driver = Driver(
            **USUAL | {"arms": list(weights), "goal": BestArm()}, policy="fixed", weights=weights, steady=True
        )
        for day in range(7):
            send_a_day(driver, {"a": 0.058 if day < 2 else 0.046, "b": 0.052, "c": 0.045}, rng, 40_000, weights)
        status = driver.status()
        winners.append(status.result and status.result.arm)
        warned += any("changed places" in warning for warning in status.warnings)
    assert within(winners.count("c"), runs, 0.05)
    assert warned > runs / 3


@pytest.mark.error_rate(delta=0.05, quick=12)
def test_no_answer_rests_on_evidence_that_faded_within_the_minimum_duration(runs):
    winners, settings = [], USUAL | {"goal": BeatsControl("old")}
    for rng in np.random.default_rng(0).spawn(runs):
        driver = Driver(**settings, min_duration=WEEK, steady=True)
        for day in range(9):
            send_a_day(driver, {"old": 0.05, "new": 0.045 if day else 0.062}, rng)
        winners.append(driver.result and driver.result.arm)
    assert within(winners.count("new"), runs, 0.05)


def test_the_experiment_goes_on_once_the_evidence_has_faded():
    driver, rng = (
        Driver(**USUAL | {"goal": BeatsControl("old")}, min_duration=4 * WEEK, steady=True),
        np.random.default_rng(0),
    )
    while not driver.progress.standing.answered:
        live_a_day(driver, BETTER, rng, users=20)
    live_a_day(driver, WORSE, rng, users=40)
    driver.wait(WEEK * 4)
    assert (driver.result, driver.progress.standing.answered, driver.next().is_new) == (None, False, True)


def test_the_minimum_duration_waits_for_its_pulls_to_fold():
    driver, rng = Driver(**USUAL, min_duration=WEEK, window=5 * DAY, missing=0, steady=True), np.random.default_rng(0)
    days = 0
    while not driver.result:
        live_a_day(driver, BETTER, rng, users=60)
        days += 1
    assert days == 11
    assert sum(count.count for count in driver.result.certificate.counts) == 7 * 60


@pytest.mark.parametrize(("shares", "says"), [((0.5, 1), True), ((1, 0.5), True), ((0.5, 0.5), False)])
def test_version_2_says_when_a_change_of_traffic_has_weighed_the_days_unevenly(shares, says, monkeypatch):
    monkeypatch.setattr(Betting, "version", 2)
    driver, rng = Driver(**USUAL, period=2 * DAY, traffic=shares[0]), np.random.default_rng(0)
    for share in shares:
        driver.update(traffic=share)
        live_a_day(driver, BETTER, rng, users=400)
    assert any("days with less of it weigh less" in note for note in driver.result.certificate.assumptions) == says


def test_the_certificate_does_not_call_an_epoch_left_out_that_its_period_counts():
    settings = USUAL | {"arms": ["old", "new", "other"], "reward": SubGaussian(0.5)}
    driver, rng = Driver(**settings, period=2 * DAY), np.random.default_rng(0)
    live_a_day(driver, BETTER | {"other": 0.2}, rng, users=400)
    driver.retire("other")
    live_a_day(driver, BETTER, rng, users=400)
    certificate = driver.result.certificate
    assert sum(count.count for count in certificate.counts) == 800
    assert any("cut short still counts" in note for note in certificate.assumptions)
