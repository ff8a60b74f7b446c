"""A week in which the callers stopped for days is not whole, though nobody paused it. The clock starts on a Friday."""

import numpy as np
import pytest

from stoprule.server.machine.identity import moment_of
from stoprule.views.recommendation import Advice, recommend
from stoprule.wire.audit.verifier import verify_record
from tests.support.driver import START
from tests.support.people import DAY, HOUR, day_of, experiment, run_cohorts, run_users, serve

WEEK, BEGIN = 7 * DAY, moment_of(START)
BETTER, SAME = {"old": 0.05, "new": 0.12}, {"old": 0.05, "new": 0.05}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run(driver, users, rng, days, rates=BETTER, step=6 * HOUR):
    """`users` gives the number that come at a moment. The first comes alone, so that no rehearsal ends it."""
    until = day_of(driver) + days
    while day_of(driver) < until and not driver.result:
        if count := users(moment_of(driver.now)):
            serve(driver, count, rates, rng)
        driver.jump(step)
    driver.restart()
    return driver.result and verify_record(driver.record()).certificate.claim_parts


def on(*weekdays, users=500, others=0):
    return lambda moment: users if moment.weekday() in weekdays else others


@pytest.mark.parametrize("trickle", [0, 1])
def test_callers_that_stop_after_a_weekend_get_a_claim_about_those_days_and_no_advice_to_ship(trickle, rng):
    (driver := experiment()).jump(16 * HOUR)
    parts = run(driver, on(5, 6, others=trickle), rng, 7)
    assert (driver.result.arm, parts.periods) == ("new", 0)
    assert recommend(driver.status()).advice is Advice.RUN_LONGER
    words = "nothing of the time from Sunday 19:00" if trickle else "from 2027-01-16 00:00 to 2027-01-17 19:00 UTC"
    assert words in driver.result.certificate.claim


def test_so_do_cohorts_whose_counts_fall_to_0(rng):
    run_cohorts(driver := experiment(), BETTER, rng, range(2))
    run_cohorts(driver, BETTER, rng, range(2, 7), users=0)
    parts = verify_record(driver.record()).certificate.claim_parts
    assert (parts.periods, parts.end_time - BEGIN) == (0, 2 * DAY)


@pytest.mark.parametrize(("days", "uploaded", "periods"), [(2, DAY, 0), (7, DAY, 1), (6, 3 * DAY, 1)])
def test_exposures_count_when_they_were_shown(days, uploaded, periods, rng):
    driver, waiting = experiment(lease=HOUR, window=HOUR, grace=uploaded, missing=0), []
    for day in range(12):
        if day < days:
            waiting.append((driver.lease(), [f"{day}-{user}" for user in range(500)], [driver.micros] * 500))
        driver.jump(DAY - HOUR)
        while waiting and (day + 1) % uploaded.days == 0:
            lease, units, times = waiting.pop(0)
            arms, _ = driver.expose(lease, units, times)
            driver.report_units(units, [float(rng.random() < 0.1 + 0.3 * (arm == "new")) for arm in arms], times)
        driver.jump(HOUR)
    assert verify_record(driver.record()).certificate.claim_parts.periods == periods


@pytest.mark.parametrize("period", [None, WEEK])
def test_a_week_with_two_silent_weekdays_does_not_count(period, rng):
    driver = experiment(period=period)
    assert not run(driver, on(0, 3, 4, 5, 6), rng, 7)
    assert "period_not_whole" in {warning.code for warning in driver.status(brief=True).warning_details}
    parts = run(driver, on(*range(7)), rng, 7)
    assert (parts.periods, parts.skipped, parts.gaps) == (2, 1, ())
    assert "no reward prompted that" in " ".join(driver.result.certificate.assumptions)


def test_a_weekend_after_a_whole_week_does_not_decide_it(rng):
    run_users(driver := experiment(), SAME, rng, 7, 1_000)
    run_users(driver, {"old": 0.05, "new": 0.5}, rng, 3, 1_000)
    driver.wait(3 * WEEK)
    assert not driver.result


def test_weeks_with_no_traffic_are_no_part_of_the_minimum_duration(rng):
    run_users(driver := experiment(min_duration=2 * WEEK), BETTER, rng, 7)
    driver.wait(2 * WEEK)
    assert not driver.result
    assert run(driver, on(*range(7)), rng, 7).skipped == 2


@pytest.mark.parametrize("days", [(0, 1, 2, 3, 4), (1, 2, 3, 4), (0, 1, 2, 3, 4, 5), (6, 0, 1, 2, 3)])
@pytest.mark.parametrize("first", [3, 5])
def test_an_office_that_closes_for_nights_and_weekends_answers_in_one_week(days, first, rng):
    (driver := experiment()).jump(first * DAY)
    parts = run(driver, lambda moment: on(*days)(moment) * (8 <= moment.hour < 18), rng, 9, step=3 * HOUR)
    assert (parts.periods, parts.skipped, len(parts.gaps)) == (1, 0, 1)
    assert recommend(driver.status()).advice is Advice.SHIP


def test_a_daily_batch_that_comes_early_or_late_makes_no_gap(rng):
    driver = experiment()
    for hours in (23, 26, 22, 26, 22, 25, 24):
        serve(driver, 1_000, BETTER, rng)
        driver.jump(hours * HOUR)
    assert (driver.result.certificate.claim_parts.periods, driver.result.certificate.claim_parts.gaps) == (1, ())


def test_days_that_a_few_users_leave_empty_by_chance_are_no_silence(rng):
    parts = run(experiment(), lambda _: rng.poisson(0.5), rng, 140, {"old": 0.1, "new": 0.6})
    assert (parts.skipped, parts.gaps) == (0, ())


def test_a_silence_that_comes_every_week_counts_from_the_second_and_the_claim_names_it(rng):
    (driver := experiment(period=WEEK, min_duration=2 * WEEK)).jump(16 * HOUR)
    parts = run(driver, on(5, 6), rng, 28)
    assert (parts.periods, parts.skipped) == (3, 1)
    assert "nothing of the time from Sunday 19:00 to Saturday 00:00 UTC" in driver.result.certificate.claim
