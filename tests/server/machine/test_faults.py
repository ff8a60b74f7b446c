"""A known fault withholds an answer while it could reverse it, and only then."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from benchmarks.faulty_data import DAY, HOUR, Shop, late_conversions, orders, two_ids
from stoprule.client import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    Metric,
    NoWorseThan,
    Ratio,
    Sums,
)
from stoprule.policies.checks.withholding import doubts
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.faults import Fault
from stoprule.policies.core.verdicts import Rejection, Side, Verdict
from stoprule.wire.audit.verifier import VerificationError, verify_record
from stoprule.wire.codecs.result_codec import result_to_proto
from stoprule.wire.types.replies import Fate
from stoprule.wire.types.settings import Settings
from tests.support import people
from tests.support.driver import Driver

BEATS = BeatsControl("old", tolerance=0.01)
CONVERSIONS = {"goal": BEATS, "reward": Binary()}
SPEND = {"goal": BeatsControl("old", tolerance=1), "reward": Bounded(0, 200, clip=True)}
CALENDARS = pytest.mark.parametrize("calendar", [{}, {"steady": False}], ids=["steady", "weeks"])


def shop(**settings):
    return Shop(Driver, **{"seed": 1, "deadline": 7 * DAY + HOUR, "steady": "period" not in settings} | settings)


def warning(driver, code):
    return next((found for found in driver.status().warning_details if found.code == code), None)


def assert_withheld(shop, kind):
    """It went on to its end, and its export verifies."""
    result = shop.driver.result
    assert (result.outcome, result.certificate.claim_parts.reason) == ("inconclusive", "faults")
    assert kind in {fault.kind for fault in result.certificate.faults}
    assert verify_record(shop.driver.record()) == result


def assert_certified(shop, arm):
    result = shop.driver.result
    assert result.arm == arm
    assert all(found.severity != "critical" for found in result.certificate.warning_details)
    assert verify_record(shop.driver.record()) == result


@CALENDARS
def test_second_orders_count_by_default(calendar):
    run = shop(**SPEND, **calendar).run(orders({"old": [60], "new": [40, 45]}))
    assert_certified(run, "new")
    assert run.driver.result.certificate.claim.endswith(
        "This counts the sum of each pull's rewards reported within one day, clipped to the range."
    )


def test_a_chosen_first_is_no_fault_and_the_claim_names_it():
    run = shop(**SPEND, combine="first").run(orders({"old": [60], "new": [40, 45]}))
    assert_certified(run, None)
    assert run.driver.result.outcome == "none"
    assert "each pull's first reward reported within one day" in run.driver.result.certificate.claim


def test_second_orders_that_a_default_drops_withhold_the_answer():
    metrics = {"spend": Metric(Bounded(0, 200), NoWorseThan("old", 1, 1), missing=0)}
    visit = orders({"old": [60], "new": [40, 45]}, metric="spend")
    assert_withheld(shop(goal=NoWorseThan("old", 0.1), reward=Binary(), metrics=metrics).run(visit), "dropped")


@CALENDARS
@pytest.mark.parametrize("timed", [False, True])
def test_orders_that_are_sent_twice_make_no_winner(calendar, timed):
    visit = orders({"old": [85], "new": [40, 45]}, twice={"new": 0.4}, timed=timed)
    assert_withheld(shop(**SPEND, **calendar).run(visit), "repeated")


def test_a_clear_winner_stands_with_and_without_its_repeats():
    assert_certified(shop(**SPEND).run(orders({"old": [60], "new": [90]}, twice={"new": 0.4})), "new")


@pytest.mark.parametrize(("settings", "timed"), [({}, True), ({"combine": "sum"}, False)])
def test_equal_orders_are_real_if_they_have_their_own_times_or_the_sum_was_chosen(settings, timed):
    run = shop(**SPEND, **settings).run(orders({"old": [60], "new": [45, 45]}, timed=timed))
    assert_certified(run, "new")
    assert run.driver.result.certificate.faults == ()


def test_what_a_sum_loses_to_a_range_that_was_not_meant_to_clip_withholds_the_answer():
    visit = orders({"old": [100], "new": [80, 90]})
    assert_withheld(shop(goal=BeatsControl("old", tolerance=5), reward=Bounded(0, 100)).run(visit), "clipped")


def test_refused_orders_withhold_the_answer():
    visit = orders({"old": [150], "new": [100]}, instead={"old": (0.5, 250)})
    assert_withheld(shop(goal=BeatsControl("old", tolerance=1), reward=Bounded(0, 200)).run(visit), "refused")


def test_a_few_rewards_of_unknown_value_leave_a_clear_winner():
    visit = orders({"old": [60], "new": [100]}, instead={"old": (0.01, float("nan"))})
    run = shop(goal=BeatsControl("old", tolerance=1), reward=Bounded(0, 200)).run(visit)
    assert_certified(run, "new")
    assert [(fault.kind, fault.arm) for fault in run.driver.result.certificate.faults] == [("refused", "old")]


@pytest.mark.parametrize(
    ("settings", "arrival"),
    [
        ({}, 25 * HOUR),
        ({"period": 3 * DAY}, 25 * HOUR),
        ({"period": 7 * DAY}, 5 * DAY),
        ({"goal": BestArm(0.005)}, 25 * HOUR),
        ({"goal": BeatsControl("old", tolerance=0.05, relative=True)}, 25 * HOUR),
    ],
)
def test_late_conversions_make_no_winner(settings, arrival):
    visit = late_conversions({"old": 0.30, "new": 0.28}, late={"old": 0.35}, arrival=arrival)
    assert_withheld(shop(**CONVERSIONS | settings).run(visit), "late")


@pytest.mark.parametrize(("new", "late", "arm"), [(0.28, 0.6, None), (0.45, 0.01, "new")])
def test_a_published_policy_s_answer_is_withheld_too(new, late, arm):
    visit = late_conversions({"old": 0.30, "new": new}, late={"old": late}, arrival=25 * HOUR)
    result = shop(goal=BestArm(0.005), reward=Binary(), policy="lucb").run(visit).driver.result
    assert (result.arm, result.certificate.claim_parts.reason) == (arm, None if arm else "faults")


def test_late_rewards_are_scaled_up_from_the_pulls_that_are_old_enough():
    visit = late_conversions({"old": 0.30, "new": 0.28}, late={"old": 0.35}, arrival=6 * DAY)
    run = shop(**CONVERSIONS, period=7 * DAY, deadline=7 * DAY + HOUR).run(visit)
    [late], [old, _] = run.driver.result.certificate.faults, run.driver.result.certificate.counts
    assert run.driver.status().late < 0.04 * old.count
    assert late.change / old.count == pytest.approx(0.105, abs=0.025)


@CALENDARS
@pytest.mark.parametrize("share", [0.005, 0.35])
def test_a_clear_winner_is_certified_though_some_rewards_of_both_arms_are_late(calendar, share):
    visit = late_conversions({"old": 0.30, "new": 0.38}, late={"old": share, "new": share}, arrival=25 * HOUR)
    run = shop(**CONVERSIONS, **calendar).run(visit)
    assert_certified(run, "new")
    assert "first reward within one day." in run.driver.result.certificate.claim


def test_rewards_with_no_event_time_happen_when_they_arrive():
    visit = late_conversions({"old": 0.30, "new": 0.28}, late={"old": 0.35}, arrival=25 * HOUR, timed=False)
    run = shop(**CONVERSIONS).run(visit)
    assert_certified(run, "new")
    assert "reported within one day" in run.driver.result.certificate.claim
    assert warning(run.driver, "late_rewards")


def test_while_it_is_withheld_the_experiment_goes_on_and_says_why_and_it_answers_once_it_can():
    rates = {"old": 0.30, "new": 0.28}
    run = shop(**CONVERSIONS, deadline=None).run(late_conversions(rates, late={"old": 0.35}, arrival=25 * HOUR), days=3)
    run.driver.restart()
    status = run.driver.status()
    assert (status.result, status.pulls_left, status.forecast) == (None, None, None)
    assert "came after their pulls had expired" in warning(run.driver, "answer_withheld").message
    assert not warning(run.driver, "awaiting_min_duration")
    assert_certified(run.run(late_conversions({"old": 0.2, "new": 0.4}), days=10), "new")
    assert run.driver.result.certificate.was_withheld


def test_a_withheld_experiment_ends_at_its_budget_or_when_it_is_cancelled():
    visit = late_conversions({"old": 0.30, "new": 0.28}, late={"old": 0.35}, arrival=25 * HOUR)
    assert_withheld(shop(**CONVERSIONS, deadline=None, max_pulls=8_000).run(visit), "late")
    driver = shop(**CONVERSIONS).run(visit, days=3).driver
    driver.cancel()
    assert verify_record(driver.record()).outcome == "cancelled"


def test_warn_answers_all_the_same():
    visit = late_conversions({"old": 0.30, "new": 0.28}, late={"old": 0.35}, arrival=25 * HOUR)
    driver = shop(**CONVERSIONS, on_mismatch="warn").run(visit).driver
    assert (verify_record(driver.record()).arm, warning(driver, "late_rewards").severity) == ("new", "critical")


def test_a_late_term_of_a_ratio_makes_no_winner():
    terms = {name: Metric(Continuous(), combine="sum") for name in ("clicks", "views")}
    clicks = late_conversions({"old": 0.30, "new": 0.28}, late={"old": 0.35}, arrival=25 * HOUR, metric="clicks")

    def visit(run, units, arms):
        run.send(units, [2.0] * len(units), metric="views")
        clicks(run, units, arms)

    assert_withheld(shop(goal=BEATS, reward=Ratio("clicks", "views"), metrics=terms).run(visit), "late")


def test_late_crashes_keep_a_guardrail_from_passing():
    metrics = {"crash": Metric(Binary(), NoWorseThan("old", 0.05, minimize=True))}
    crashes = late_conversions({"old": 0.1, "new": 0.2}, late={"new": 0.5}, arrival=25 * HOUR, metric="crash")
    conversions = late_conversions({"old": 0.2, "new": 0.4})

    def visit(*arguments):
        conversions(*arguments)
        crashes(*arguments)

    assert_withheld(shop(**CONVERSIONS, metrics=metrics).run(visit), "late")


@CALENDARS
def test_users_who_saw_both_arms_do_not_make_a_worse_arm_look_no_worse(calendar):
    run = shop(goal=NoWorseThan("old", 0.10), reward=Binary(), **calendar).run(two_ids({"old": 0.5, "new": 0.395}, 0.5))
    assert_withheld(run, "crossed")


@pytest.mark.parametrize(
    ("goal", "share"), [(NoWorseThan("old", 0.10), 0.02), (BEATS, 0.02), (BEATS, 0.5), (AboveThreshold(0.55), 0.02)]
)
def test_a_clear_winner_is_certified_though_some_users_saw_both_arms(goal, share):
    assert_certified(shop(goal=goal, reward=Binary()).run(two_ids({"old": 0.5, "new": 0.65}, share)), "new")


def test_exposures_to_another_arm_withhold_no_worse():
    settings = {
        "goal": NoWorseThan("old", 0.1),
        "reward": Binary(),
        "window": HOUR / 2,
        "missing": 0,
        "lease": DAY,
        "steady": True,
    }
    driver = Driver(arms=["old", "new"], policy="fixed", weights={"old": 9, "new": 1}, **settings)
    units = [str(number) for number in range(4_000)]
    first = driver.lease()
    driver.update(weights={"old": 1, "new": 9})
    driver.expose(first, units)
    driver.expose(driver.lease(), units)
    driver.report_units(units[::2], [1.0] * 2_000)
    driver.jump(2 * DAY)
    assert driver.result is None
    assert "two arms" in warning(driver, "answer_withheld").message


def test_a_guardrail_that_was_never_reported_does_not_pass_until_pulls_have_followed_its_first_value():
    metrics = {"crash": Metric(Binary(), NoWorseThan("old", 0.05, minimize=True))}
    run = shop(**CONVERSIONS, metrics=metrics).run(late_conversions({"old": 0.2, "new": 0.4}), days=3)
    assert "no value has arrived" in warning(run.driver, "answer_withheld").message
    run.driver.report(run.driver.next().id, 0, metric="crash")
    assert not run.driver.result
    assert_certified(run.run(late_conversions({"old": 0.2, "new": 0.4}), days=3), "new")


@pytest.mark.parametrize(("window", "begins"), [(DAY, 5), (DAY, 9), (7 * DAY, 5)])
@pytest.mark.parametrize(("new", "arm"), [(0.08, None), (0.12, "new")])
def test_pulls_from_before_a_metric_was_reported_do_not_make_a_worse_arm_look_no_worse(window, begins, new, arm):
    driver = people.experiment(goal=NoWorseThan("old", by=0.015), window=window, missing=0)
    rng, rates = np.random.default_rng(0), {"old": 0.1, "new": new}
    while not driver.result and people.day_of(driver) < 22:
        batch = driver.next_batch(2_000)
        converted = [pull for pull, own in zip(batch.ids, batch.arms, strict=True) if rng.random() < rates[own]]
        if converted and people.day_of(driver) >= begins:
            driver.report_batch(converted, [1.0] * len(converted))
        driver.jump(DAY)
        driver.restart()
    assert (driver.result and verify_record(driver.record()).arm) == arm


@pytest.mark.parametrize(("faulty", "new", "arm"), [(range(28, 35), 0.3, None), (range(28), 0.4, "new")])
def test_only_the_faults_since_the_weeks_started_again_are_weighed(faulty, new, arm):
    driver, rng = people.experiment(goal=BeatsControl("old"), window=DAY, missing=0), np.random.default_rng(0)
    for day in range(35):
        if day == 28:
            driver.update(caps={"new": 0.9})
        batch, shown = driver.next_batch(600), driver.micros
        old = np.array(batch.arms) == "old"
        converts = rng.random(600) < np.where(old, 0.3, new if day >= 28 else 0.3 - 0.15 * (day in faulty))
        late = old & (rng.random(600) < 0.5) & (day in faulty)
        for ids in (np.compress(converts & ~late, batch.ids), np.compress(converts & late, batch.ids)):
            if len(ids):
                driver.report_batch(ids.tolist(), [1.0] * len(ids), [shown] * len(ids))
            driver.jump(DAY if driver.micros == shown else 0 * DAY)
        driver.restart()
    assert driver.progress.standing.answered
    assert (driver.result and verify_record(driver.record()).arm) == arm


def test_rewards_that_are_only_slow_to_come_are_no_fault():
    driver, rng, batches = people.experiment(window=3 * DAY, missing=0), np.random.default_rng(0), []
    while not driver.result:
        batches.append(driver.next_batch(1_000))
        for batch in batches[-3:-2]:
            driver.report_batch(batch.ids, [float(rng.random() < 0.1 + 0.1 * (arm == "new")) for arm in batch.arms])
        driver.jump(DAY)
    assert (driver.result.arm, driver.result.certificate.faults) == ("new", ())


def test_verify_refuses_an_answer_that_its_own_faults_could_reverse():
    driver = shop(**CONVERSIONS).run(late_conversions({"old": 0.2, "new": 0.4})).driver
    for fault, problem in (
        (Fault("late", arm="old", change=1e3), "could reverse"),
        (Fault("late", arm="?"), "impossible"),
    ):
        record, certificate = driver.record(), replace(driver.result.certificate, faults=(fault,))
        record.result.CopyFrom(result_to_proto(replace(driver.result, certificate=certificate)))
        with pytest.raises(VerificationError, match=problem):
            verify_record(record)


@pytest.mark.parametrize(("wins", "kinds"), [(440, ("covariate",)), (600, ())])
def test_after_an_uneven_covariate_the_answer_must_stand_on_the_rewards_alone(wins, kinds):
    driver = Driver(arms=["old", "new"], **CONVERSIONS, steady=True)
    driver.report_cohort("all", {"old": 1, "new": 1}, {"old": Sums(1_000, 400), "new": Sums(1_000, wins)})
    adjusted = Verdict(1, (Rejection(10, 3, Side.ABOVE, 1),))
    assert doubts(driver.experiment.monitor, adjusted, [Fault("covariate")]).kinds == kinds


@pytest.mark.parametrize(("count", "arm"), [(2, "new"), (2_000, None)])
def test_faults_of_which_only_the_number_is_known_count_at_their_worst(count, arm):
    run = shop(**CONVERSIONS, deadline=5 * DAY)
    run.driver.progress.faults.only_counted["late"] = count
    assert run.run(late_conversions({"old": 0.2, "new": 0.3})).driver.result.arm == arm


LATENCY = Metric(Bounded(0, 1_000), AboveThreshold(300, minimize=True))
WINDOWED = {"arms": ["old", "new"], "window": DAY, "missing": 0}


def test_a_metric_that_is_no_conversion_must_say_what_a_missing_value_means():
    with pytest.raises(InvalidArgumentError, match=r"metrics\['latency'\].missing: is required"):
        Driver(**WINDOWED, **CONVERSIONS, metrics={"latency": LATENCY})
    Settings(**WINDOWED, **CONVERSIONS, metrics={"latency": LATENCY})  # A stored one still loads.
    for metric in (replace(LATENCY, missing="discard"), replace(LATENCY, combine="sum"), Metric(Binary())):
        Driver(**WINDOWED, **CONVERSIONS, metrics={"latency": metric})


@pytest.mark.parametrize(
    ("given", "stored", "attaches"),
    [
        (None, "first", True),
        (None, None, True),
        ("sum", None, True),
        ("first", None, False),
        (None, "max", False),
        ("sum", "first", False),
    ],
)
def test_the_same_create_attaches_whatever_the_default_was(given, stored, attaches):
    def settings(combine, of_metric):
        return Settings(**WINDOWED, **SPEND, combine=combine, metrics={"latency": replace(LATENCY, combine=of_metric)})

    assert settings(given, None).describes(settings(stored, "first")) is attaches


@pytest.mark.parametrize("placeholder", ["None", "null", "undefined", "NaN", "[object Object]"])
def test_a_placeholder_is_no_id(placeholder):
    driver = Driver(**WINDOWED, **CONVERSIONS)
    calls = {
        "unit": lambda: driver.next(placeholder),
        "units": lambda: driver.next_for_units(["ann", placeholder]),
        "others": lambda: driver.alias(["ann"], [placeholder]),
    }
    for field, call in calls.items():
        with pytest.raises(InvalidArgumentError, match=f"^{field}: .* stands for a missing id"):
            call()
    assert driver.alias(["ann", "bob"], [placeholder, "bob-2"]) == [Fate.INVALID, Fate.ACCEPTED]
    assert driver.report_units([placeholder], [1.0]) == [Fate.INVALID]
    assert driver.status().pulls == 0


def test_a_unit_with_over_a_hundred_aliases_raises_a_warning():
    driver = Driver(**WINDOWED | {"window": timedelta(minutes=5)}, **CONVERSIONS)
    driver.alias([f"user-{number}" for number in range(200)], [f"cookie-{number}" for number in range(200)])
    driver.alias(["guest"] * 100, [f"visitor-{number}" for number in range(100)])
    assert not warning(driver, "many_aliases")
    driver.alias(["guest"], ["one more"])
    assert warning(driver, "many_aliases")
