"""An experiment on people answers about whole weeks unless it says otherwise, and a week is whole only if it was."""

from datetime import timedelta

import numpy as np
import pytest

from stoprule.client import AnswerKind
from stoprule.policies import BeatsControl, BestArm, InvalidArgumentError, Outcome
from stoprule.policies.design.sums import Sums
from stoprule.server.machine.identity import moment_of
from stoprule.views.recommendation import Advice, recommend
from stoprule.wire.audit.verifier import VerificationError, verify_record
from tests.support.driver import START
from tests.support.people import DAY, HOUR, day_of, experiment, run_cohorts, run_users, send_day, serve

WEEK, BEGIN = 7 * DAY, moment_of(START)
BETTER = {"old": 0.05, "new": 0.1}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def codes(driver):
    return {warning.code for warning in driver.status(brief=True).warning_details}


def dates(driver):
    """The days after the first at which the claim begins and ends. The record must verify."""
    parts = verify_record(driver.record()).certificate.claim_parts
    return (parts.start_time - BEGIN) / DAY, (parts.end_time - BEGIN) / DAY


def weekend_effect(day):
    return {"old": 0.05, "new": 0.0625 if day % 7 < 2 else 0.044}


def test_an_effect_that_lasts_a_weekend_is_not_certified(rng):
    for seed in range(6):
        result = run_cohorts(experiment(seed=seed), weekend_effect, rng, range(14), 20_000)
        assert not result or result.arm is None
    result = run_users(experiment(), weekend_effect, rng, 7, 20_000)
    assert not result or result.arm is None
    assert run_cohorts(experiment(steady=True), weekend_effect, rng, range(2), 40_000).arm == "new"


@pytest.mark.parametrize("by_cohorts", [False, True])
def test_a_steady_effect_is_found_at_the_end_of_the_first_week(by_cohorts, rng):
    driver, rates = experiment(), {"old": 0.05, "new": 0.06}
    run_cohorts(driver, rates, rng, range(9), 20_000) if by_cohorts else run_users(driver, rates, rng, 9, 20_000)
    assert (driver.result.arm, day_of(driver), dates(driver)) == ("new", pytest.approx(7, abs=1), (0, 7))
    assert driver.result.certificate.claim.startswith(
        "The mean of 'new' is above that of 'old', on average over the whole week from 2027-01-15 08:00 to 2027-01-22"
    )
    assert recommend(driver.status()).advice is Advice.SHIP


@pytest.mark.parametrize(
    ("settings", "unit", "before", "after"),
    [
        ({}, "ann", "unsettled", "periods"),
        ({}, None, "unsettled", "steady"),
        ({"window": HOUR, "missing": 0}, None, "periods", "periods"),
        ({"window": HOUR / 2, "missing": 0}, None, "unsettled", "steady"),
        ({"steady": True}, "ann", "steady", "steady"),
        ({"period": DAY}, None, "periods", "periods"),
        ({"arms": ("old", *map(str, range(50)))}, "ann", "steady", "steady"),
        ({"policy": "fixed", "weights": {"old": 999, "new": 1}}, "ann", "steady", "steady"),
        ({"policy": "lucb", "goal": BestArm(0.1)}, "ann", "steady", "steady"),
    ],
)
def test_the_first_pull_settles_which_kind_of_answer_comes(settings, unit, before, after):
    driver = experiment(**settings)
    assert driver.status().schedule.kind == before
    driver.next(unit)
    driver.restart()
    schedule = driver.status().schedule
    assert schedule.kind == after
    if schedule.kind is AnswerKind.PERIODS:
        assert schedule.earliest_time == BEGIN + settings.get("period", WEEK) + settings.get("window", 0 * DAY)
        assert "steady=True" in schedule.description


def test_steady_means_do_not_go_with_a_period():
    with pytest.raises(InvalidArgumentError, match="steady: does not go with a period"):
        experiment(steady=True, period=WEEK)


@pytest.mark.parametrize("policy", ["auto", "lucb"])
def test_a_steady_claim_names_its_dates_and_its_assumption(policy):
    driver = experiment(goal=BestArm(0.1), policy=policy)
    while not driver.result:
        batch = driver.next_batch(20)
        driver.report_batch(batch.ids, [float(arm == "new") for arm in batch.arms])
        driver.jump(HOUR)
    assert "It rests on the traffic from 2027-01-15 08:00 to 2027-01-15 " in driver.result.certificate.claim
    assert "and assumes that the means are steady." in driver.result.certificate.claim
    parts = driver.result.certificate.claim_parts
    assert parts.end_time - parts.start_time == pytest.approx(day_of(driver) * DAY - HOUR, abs=HOUR / 60)


def rehearse(driver, rng, rates={"old": 0.1, "new": 0.6}):  # noqa: B006
    for _ in range(30):
        serve(driver, 50, rates, rng)
        driver.jump(timedelta(seconds=1))


def test_a_rehearsal_ends_at_once_with_an_answer_about_its_minutes_that_is_no_advice_to_ship(rng):
    rehearse(driver := experiment(), rng)
    assert driver.result.arm == "new"
    assert dates(driver)[1] < 1 / 144
    assert "which make no whole week" in driver.result.certificate.claim
    assert recommend(driver.status()).advice is Advice.RUN_LONGER


def test_a_rehearsal_keeps_to_its_minimum_duration(rng):
    rehearse(driver := experiment(min_duration=timedelta(minutes=2)), rng)
    assert not driver.result
    driver.wait(timedelta(minutes=2))
    assert verify_record(driver.record()).arm == "new"
    rehearse(driver := experiment(min_duration=HOUR), rng)
    driver.wait(DAY)
    assert not driver.result


def test_a_reading_in_the_first_minutes_puts_no_arm_out(rng):
    driver = experiment(("old", "new", "bad"))
    rehearse(driver, rng, {"old": 0.5, "new": 0.5, "bad": 0})
    *_, bad = driver.status().arms
    assert (bad.standing, 0 < bad.share < 0.05) == ("open", True)


def test_a_record_cannot_read_a_period_that_was_set_before_its_end(rng):
    rehearse(driver := experiment(), rng)
    record = driver.record()
    record.weeks_by_default = False
    record.settings.period.FromTimedelta(WEEK)
    with pytest.raises(VerificationError, match="reads the average so far"):
        verify_record(record)


@pytest.mark.parametrize("end", [{"deadline": 3 * DAY}, {"max_pulls": 6_001}])
def test_the_average_so_far_is_read_if_the_pulls_end_before_one_week(end, rng):
    run_users(driver := experiment(**end), BETTER, rng, 4)
    assert (driver.result.arm, dates(driver)) == ("new", (0, pytest.approx(3, abs=0.5)))
    assert recommend(driver.status()).advice is Advice.RUN_LONGER


def test_after_a_whole_week_the_days_before_a_deadline_are_not_read(rng):
    def rates(day):
        return BETTER if day >= 7 else {"old": 0.05, "new": 0.05}

    assert run_users(experiment(deadline=13 * DAY), rates, rng, 14).outcome is Outcome.INCONCLUSIVE


def test_arms_that_change_places_early_in_a_week_do_not_leave_it_to_the_middle_one(rng):
    def rates(day):
        return dict(zip("abc", (0.6, 0.57, 0.3) if day < 1 else (0.3, 0.45, 0.6), strict=True))

    results = [run_users(experiment(tuple("abc"), BestArm(0.01), seed), rates, rng, 15, 600, 4) for seed in range(3)]
    assert [result.arm for result in results] == ["c"] * 3


@pytest.mark.parametrize("period", [None, WEEK])
def test_the_backlog_does_not_stop_enrolment(period, rng):
    driver = experiment(period=period, max_backlog=500)
    lost = driver.next("ann")
    run_users(driver, lambda day: {"old": 0.1, "new": 0.15 if day < 2 else 0.07}, rng, 8)
    assert driver.status().pulls == 16_001
    driver.release([lost.id])
    assert not driver.result or driver.result.arm is None


@pytest.mark.parametrize("change", [{"traffic": 1.0}, {"weights": {"old": 1, "new": 1}}])
def test_the_weeks_start_again_with_a_ramp(change, rng):
    narrow = {"traffic": 0.1} if "traffic" in change else {"weights": {"old": 98, "new": 2}}
    driver = experiment(policy="fixed", **narrow)
    driver.next("bob") if "weights" in change else driver.next_for_units([str(unit) for unit in range(99)])
    driver.release(driver.experiment.ledger.pulls.starting_at(0, 99)["id"].tolist())
    run_users(driver, BETTER, rng, 5)
    driver.update(**change)
    driver.restart()
    assert "periods_restarted" in codes(driver)
    assert not run_users(driver, BETTER, rng, 6.5)
    assert (run_users(driver, BETTER, rng, 1).arm, dates(driver)) == ("new", (5, 12))


def test_the_weeks_start_again_when_cohorts_ramp_up(rng):
    def weights(day):
        return {"old": 0.98, "new": 0.02} if day < 5 else {"old": 0.5, "new": 0.5}

    run_cohorts(driver := experiment(), BETTER, rng, range(14), weights=weights)
    assert dates(driver) == (5, 12)


@pytest.mark.parametrize("period", [None, WEEK])
def test_the_weeks_start_again_when_the_launch_comes_days_after_a_trial(period, rng):
    serve(driver := experiment(period=period), 1, BETTER, rng)
    driver.jump(5 * DAY)
    driver.restart()
    assert (run_users(driver, BETTER, rng, 8).arm, dates(driver)) == ("new", (5, 12))
    assert "did not prompt that" in " ".join(driver.result.certificate.assumptions)


def test_so_do_those_of_local_assignment():
    driver = experiment(lease=HOUR, window=HOUR, missing=0)
    driver.expose(driver.lease(), ["ann"])
    driver.jump(5 * DAY)
    driver.expose(driver.lease(), [str(unit) for unit in range(200)])
    assert driver.status().schedule.earliest_time > BEGIN + 12 * DAY


def test_the_weeks_start_again_when_the_cohorts_get_far_more_of_the_traffic(rng):
    run_cohorts(driver := experiment(), BETTER, rng, range(5), users=200)
    run_cohorts(driver, BETTER, rng, range(5, 14))
    assert dates(driver) == (5, 12)


def test_a_surge_that_takes_several_cohorts_of_one_day_to_show_starts_them_with_the_next(rng):
    driver = experiment()
    for day in range(14):
        driver.jump(DAY)
        for region, users in (("a", 100), ("b", 100 if day < 6 else 2_000)):
            send_day(driver, day, BETTER, rng, users, name=region)
    assert dates(driver) == (7, 14)


def test_a_peak_that_comes_every_week_starts_them_again_only_once(rng):
    driver = experiment()
    for day in range(12):
        run_users(driver, BETTER, rng, 1, 5_000 if day % 7 == 2 else 500)
    assert dates(driver) == (2, 9)


def test_a_week_that_does_not_count_is_no_part_of_the_minimum_duration(rng):
    run_users(driver := experiment(min_duration=2 * WEEK), BETTER, rng, 7)
    driver.pause()
    driver.jump(WEEK)
    driver.resume()
    assert driver.status().schedule.earliest_time == BEGIN + 3 * WEEK
    assert (run_users(driver, BETTER, rng, 8).arm, dates(driver)) == ("new", (0, 21))


def test_cohorts_from_before_the_first_are_not_read_under_its_dates(rng):
    driver = experiment(max_pulls=6_000)
    assert run_cohorts(driver, BETTER, rng, [20, 5, 6]).outcome is Outcome.INCONCLUSIVE


@pytest.mark.parametrize(("pause", "end"), [(2 * HOUR, 7), (DAY, 14)])
def test_a_week_with_a_long_pause_does_not_count(pause, end, rng):
    run_users(driver := experiment(), BETTER, rng, 2)
    driver.pause()
    driver.jump(pause)
    assert ("period_not_whole" in codes(driver)) == (end > 7)
    driver.resume()
    run_users(driver, BETTER, rng, 14)
    assert dates(driver) == (0, end)
    assert ("1 was interrupted, and does not count" in driver.result.certificate.claim) == (end > 7)


def test_a_share_below_the_floor_is_taken_and_its_week_does_not_count(rng):
    run_users(driver := experiment(policy="fixed"), BETTER, rng, 1)
    driver.update(weights={"old": 995, "new": 5})
    assert not run_users(driver, {"old": 0.05, "new": 0.9}, rng, 8)
    assert "share_too_small" in codes(driver)


def test_a_cohort_that_has_not_ended_is_refused_under_a_period_that_was_set(rng):
    run_cohorts(driver := experiment(period=WEEK), BETTER, rng, range(6))
    driver.jump(2 * HOUR)
    with pytest.raises(InvalidArgumentError, match="time: this cohort lasts until 2027-01-22 08:00:00 UTC"):
        send_day(driver, 6, BETTER, rng)
    assert run_cohorts(driver, BETTER, rng, [6]).arm == "new"


@pytest.mark.parametrize(("early", "period"), [(0, None), (6, None), (0, WEEK)])
def test_otherwise_its_week_does_not_count(early, period, rng):
    run_cohorts(driver := experiment(period=period), BETTER, rng, range(early))
    driver.jump(2 * HOUR)
    send_day(driver, early, BETTER, rng)
    assert not run_cohorts(driver, BETTER, rng, range(early + 1, 13))
    assert "period_not_whole" in codes(driver)
    assert (run_cohorts(driver, BETTER, rng, [13]).arm, dates(driver)) == ("new", (0, 14))


def test_a_week_with_a_missing_cohort_does_not_count(rng):
    assert not run_cohorts(driver := experiment(), BETTER, rng, [day for day in range(13) if day != 3])
    assert "period_not_whole" in codes(driver)
    assert run_cohorts(driver, BETTER, rng, [13]).certificate.claim_parts.skipped == 1


def test_a_cohort_that_comes_out_of_order_fills_its_gap(rng):
    run_cohorts(driver := experiment(), BETTER, rng, [0, 1, 2, 4, 5, 6, 3])
    assert dates(driver) == (0, 7)


def test_a_gap_that_comes_every_week_is_no_traffic_and_the_claim_names_it(rng):
    run_cohorts(driver := experiment(), BETTER, rng, [day for day in range(21) if day % 7 not in (1, 2)])
    assert dates(driver) == (0, 14)
    assert "says nothing of the time from Saturday 08:00 to Monday 08:00 UTC" in driver.result.certificate.claim


def test_a_week_waits_for_each_of_the_cohorts_that_share_its_last_day(rng):
    driver = experiment()
    driver.jump(WEEK)
    for day in range(7):
        for region in "ab":
            assert not driver.result
            send_day(driver, day, BETTER, rng, name=region)
    assert sum(arm.count for arm in driver.result.certificate.counts) == 28_000


def test_pulls_may_follow_dated_cohorts_and_the_weeks_then_start_again(rng):
    run_cohorts(driver := experiment(), BETTER, rng, range(3))
    run_users(driver, BETTER, rng, 8)
    assert dates(driver) == (3, 10)


def test_a_cohort_with_no_time_counts_as_traffic_of_its_arrival():
    driver = experiment(window=DAY, missing=0)
    driver.report_cohort("all", {"old": 1, "new": 1}, {"old": Sums(5_000, 250), "new": Sums(5_000, 500)})
    assert verify_record(driver.record()).arm == "new"


def test_dated_cohorts_meet_a_minimum_duration_by_their_dates(rng):
    driver = experiment(steady=True, min_duration=2 * DAY)
    driver.jump(3 * DAY)
    send_day(driver, 0, BETTER, rng, 20_000)
    driver.wait(3 * DAY)
    assert not driver.result
    send_day(driver, 1, BETTER, rng, 20_000)
    assert dates(driver) == (0, 2)


def test_a_broken_arm_is_starved_within_hours_and_a_good_one_favoured(rng):
    driver = experiment(("old", "same", "good", "broken"), BeatsControl("old", tolerance=0.005), window=WEEK, missing=0)
    rates = {"old": 0.05, "same": 0.05, "good": 0.08, "broken": 0.005}
    for hour in range(48):
        batch = driver.next_batch(200)
        converted = [pull for pull, arm in zip(batch.ids, batch.arms, strict=True) if rng.random() < rates[arm]]
        driver.report_batch(converted, [1.0] * len(converted))
        driver.jump(HOUR)
        if hour == 18:
            assert driver.status().arms[3].share <= 0.025
    _, same, good, _ = driver.status().arms
    assert good.share > 2 * same.share > 0.1
