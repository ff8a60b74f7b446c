from datetime import timedelta

import numpy as np
import pytest

from stoprule.client import Sums
from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Metric, NoWorseThan
from stoprule.server.machine.identity import moment_of
from stoprule.wire.codecs.status_codec import status_from_proto, status_to_proto
from tests.support.driver import START, Driver

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(days=7)
RATES = {"a": 0.3, "b": 0.33}


def start(**settings):
    settings = {"arms": list(RATES), "goal": BeatsControl("a", tolerance=0.01), "reward": Binary()} | settings
    return Driver(seed=1, **settings)


def serve(driver, hours, rates=RATES, each=100, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(hours):
        driver.jump(HOUR)
        if len(batch := driver.next_batch(each)):
            driver.report_batch(batch.ids, [float(rng.random() < rates[arm]) for arm in batch.arms])
    return driver.status()


def test_the_times_follow_from_the_pulls_and_the_traffic():
    driver = start()
    status = serve(driver, 10)
    forecast, now = status.forecast, moment_of(driver.now)
    assert status.last_activity_time == now
    assert 0 < status.pulls_left_low < status.pulls_left < status.pulls_left_high
    assert forecast.pulls_per_day == pytest.approx(2_400)
    times = forecast.early_time, forecast.likely_time, forecast.late_time
    pulls = status.pulls_left_low, status.pulls_left, status.pulls_left_high
    assert [100 * ((time - now) / HOUR) for time in times] == pytest.approx(pulls, abs=1)
    assert forecast.arm_chances["b"] + forecast.none_chance + forecast.inconclusive_chance == pytest.approx(1)
    assert status_from_proto(status_to_proto(status)).forecast == forecast
    driver.restart()
    assert driver.status().forecast == forecast


def test_there_is_no_forecast_before_rewards_or_in_a_list_and_nothing_is_left_after_the_result():
    driver = start()
    status = driver.status()
    assert (status.forecast, status.pulls_left_low, status.last_activity_time) == (None, None, None)
    serve(driver, 2)
    assert driver.status(brief=True).forecast is None
    driver.cancel()
    status = driver.status()
    assert (status.forecast, status.pulls_left_low, status.pulls_left_high) == (None, 0, 0)


def test_the_traffic_is_that_of_late_and_gives_no_times_once_it_has_stopped():
    driver = start(goal=BeatsControl("a"))
    serve(driver, 5, dict.fromkeys(RATES, 0.3))
    assert serve(driver, 20, dict.fromkeys(RATES, 0.3), each=10).forecast.pulls_per_day == pytest.approx(240)
    driver.jump(2 * DAY)
    status = driver.status()
    assert (status.forecast.likely_time, status.forecast.pulls_per_day) == (None, None)
    assert status.pulls_left_low > 0
    assert status.last_activity_time == moment_of(driver.now) - 2 * DAY


def test_the_times_wait_for_the_end_of_a_period_and_then_for_the_window():
    forecast = serve(start(period=WEEK, window=DAY, grace=HOUR, missing=0), 10).forecast
    for time in (forecast.early_time, forecast.likely_time):
        weeks = (time - moment_of(START) - HOUR - DAY - HOUR) / WEEK
        assert weeks == pytest.approx(round(weeks), abs=1e-6)
        assert weeks > 0.5


def test_an_answer_that_waits_for_the_minimum_duration_is_sure_and_dated():
    status = serve(start(min_duration=WEEK), 10, {"a": 0.1, "b": 0.9})
    assert status.forecast.arm_chances == {"b": 1}
    assert abs(status.forecast.late_time - (moment_of(START) + HOUR + WEEK)) < timedelta(seconds=1)


@pytest.mark.parametrize("limit", [{"max_pulls": 1_100}, {"deadline": 11 * HOUR}])
def test_a_budget_or_deadline_caps_the_range_and_makes_no_answer_likely(limit):
    status = serve(start(**limit), 10, dict.fromkeys(RATES, 0.3), seed=3)
    assert status.pulls_left_high == 100
    assert status.forecast.inconclusive_chance > 0.8


def test_an_arm_that_fails_its_guardrail_is_not_expected_to_win():
    guard = Metric(Binary(), guardrail=NoWorseThan("a", by=0.02))
    driver, rng = start(metrics={"kept": guard}), np.random.default_rng(0)
    batch = driver.next_batch(150)
    for metric, rates in ((None, {"a": 0.3, "b": 0.6}), ("kept", {"a": 0.6, "b": 0.42})):
        driver.report_batch(batch.ids, [float(rng.random() < rates[arm]) for arm in batch.arms], metric=metric)
    assert driver.status().forecast.none_chance > 0.7


@pytest.mark.parametrize("goal", [BestArm(0.01), AboveThreshold(0.5), BeatsControl("77")])
def test_hundreds_of_arms_have_a_forecast(goal):
    rates = {str(arm): 0.2 + arm / 1_000 for arm in range(300)}
    status = serve(start(arms=list(rates), goal=goal), 3, rates, each=300)
    assert 0 < status.pulls_left_low < status.pulls_left


def test_the_range_holds_the_truth_at_most_looks():
    held = []
    for seed in range(10):
        driver, looks = start(goal=BestArm(0.03)), []
        while not driver.result:
            looks.append(serve(driver, 1, each=400, seed=[seed, len(looks)]))
        held += [look.pulls_left_low <= driver.result.pulls - look.pulls <= look.pulls_left_high for look in looks[:-1]]
    assert 0.6 < np.mean(held) < 0.98


def test_a_burst_is_not_taken_for_the_traffic_of_a_week():
    driver = start(window=WEEK, missing=0)
    driver.report_cohort("past", {"a": 1, "b": 1}, {"a": Sums(1_000, 300), "b": Sums(1_000, 330)})
    driver.jump(timedelta(seconds=1))
    driver.next_batch(1_000)
    status = driver.status()
    assert status.forecast.pulls_per_day is None
    assert status.pulls_left_low < 10_000


def test_cohorts_that_are_loaded_at_once_go_by_their_own_dates():
    driver, first = start(period=WEEK), moment_of(START) - 9 * DAY
    for day in range(9):
        driver.jump(timedelta(milliseconds=5))
        sums = {"a": Sums(200, 60), "b": Sums(200, 66)}
        driver.report_cohort(str(day), {"a": 1, "b": 1}, sums, int((first + day * DAY).timestamp()) * 10**6)
    status = driver.status()
    assert status.forecast.pulls_per_day == pytest.approx(400)
    assert status.pulls_left_low == 5 * 400
    assert abs(status.forecast.early_time - (first + 2 * WEEK)) < HOUR
