"""Under `missing=0`, reports that stop, or that one arm lacks, make no answer where the data can show it."""

import numpy as np
import pytest

from stoprule.policies import BeatsControl, BestArm, Binary, Metric, NoWorseThan
from stoprule.views.recommendation import Advice, recommend
from stoprule.wire.audit.verifier import verify_record
from tests.support.people import DAY, day_of, experiment

BEATS, NO_WORSE = BeatsControl("old", tolerance=0.05), NoWorseThan("old", by=0.05)
CRASHES = {"crash": Metric(Binary(), NoWorseThan("old", 0.05, minimize=True))}


def shop(goal=BEATS, **settings):
    return experiment(goal=goal, **{"window": DAY, "missing": 0, "policy": "fixed"} | settings)


def run(driver, days, rates, *, crashes=None, users=600, zeros=False):
    """Only events are reported, unless `zeros` are too. A rate of 0 is also that of an arm whose reports are lost."""
    rng = np.random.default_rng(driver.progress.pulls.issued)
    for _ in range(days):
        if driver.result:
            break
        batch = driver.next_batch(users)
        for metric, own in {None: rates, "crash": crashes}.items():
            events = rng.random(len(batch.ids)) < [(own or {}).get(arm, 0) for arm in batch.arms]
            if own and (sent := events | zeros).any():
                driver.report_batch(np.compress(sent, batch.ids).tolist(), (1.0 * events[sent]).tolist(), metric=metric)
        driver.jump(DAY)
    driver.restart()
    return driver.result and verify_record(driver.record())


def withheld(driver):
    return driver.progress.faults.withheld and driver.progress.faults.withheld.kinds


@pytest.mark.parametrize(("goal", "new", "arm"), [(BEATS, 0.37, "new"), (NO_WORSE, 0.22, None)])
def test_reports_that_stop_withhold_the_answer_that_they_made_until_they_are_back(goal, new, arm):
    driver, rates = shop(goal), {"old": 0.3, "new": new}
    run(driver, 1, rates)
    run(driver, 6, {})
    assert (driver.result, withheld(driver)) == (None, ("stopped",))
    assert recommend(driver.status(brief=True)).advice is Advice.FIX
    assert run(driver, 28, rates).arm == arm


def test_a_clear_winner_stands_though_the_reports_stopped_for_two_days():
    run(driver := shop(), 5, {"old": 0.2, "new": 0.4})
    result = run(driver, 2, {})
    assert (result.arm, {fault.kind for fault in result.certificate.faults}) == ("new", {"stopped"})


def test_a_restart_after_the_reports_stopped_does_not_hide_that():
    run(driver := shop(), 2, {"old": 0.3, "new": 0.4})
    run(driver, 1, {})
    driver.update(weights={"old": 2, "new": 3})
    assert (run(driver, 7, {}), withheld(driver)) == (None, ("stopped",))


def test_a_guardrail_whose_events_cease_waits_for_one_report_of_0():
    driver, rates = shop(metrics=CRASHES), {"old": 0.2, "new": 0.4}
    run(driver, 1, rates, crashes={"old": 0.1, "new": 0.2})
    assert (run(driver, 6, rates), withheld(driver)) == (None, ("stopped",))
    driver.report(driver.next().id, 0, metric="crash")
    assert run(driver, 7, rates).arm == "new"


@pytest.mark.parametrize(
    ("first", "then"),
    [({"old": 0.3, "new": 0.3}, {"new": 0.3}), ({"new": 0.3}, {"old": 0.3, "new": 0.3})],
    ids=["stops", "begins late"],
)
def test_a_control_that_is_reported_for_part_of_the_week_makes_no_winner(first, then):
    run(driver := shop(), 3, first)
    assert (run(driver, 4, then), withheld(driver)) == (None, ("stopped",))


def test_a_variant_that_is_wired_late_is_not_put_out():
    run(driver := shop(), 3, {"old": 0.3})
    assert (run(driver, 4, {"old": 0.3, "new": 0.4}), withheld(driver)) == (None, ("stopped",))


@pytest.mark.parametrize(
    ("settings", "rates", "crashes"),
    [({}, {"new": 0.3}, None), ({"metrics": CRASHES}, {"old": 0.2, "new": 0.4}, {"old": 0.1})],
    ids=["the control's rewards", "the variant's crashes"],
)
def test_an_arm_that_wins_by_what_was_never_reported_waits_three_weeks_and_is_no_advice_to_ship(
    settings, rates, crashes
):
    driver = shop(**settings)
    assert (run(driver, 7, rates, crashes=crashes, users=300), withheld(driver)) == (None, ("unheard",))
    assert (run(driver, 21, rates, crashes=crashes, users=50).arm, day_of(driver)) == ("new", 21)
    assert recommend(driver.status()).advice is Advice.FIX


@pytest.mark.parametrize(
    ("goal", "rates", "arm", "advice"),
    [
        (BEATS, {"old": 0.2}, None, Advice.FIX),
        (BestArm(0.05), {"old": 0.2, "good": 0.4}, "good", Advice.FIX),
        (BEATS, {"old": 0.2, "good": 0.4}, "good", Advice.SHIP),
    ],
)
def test_an_arm_that_converts_nobody_goes_at_once_and_an_answer_that_rests_on_that_says_so(goal, rates, arm, advice):
    driver = shop(goal, arms=(*rates, "dead"), policy="auto")
    assert run(driver, 7, rates).arm == arm
    said, warned = recommend(driver.status()), " ".join(driver.result.certificate.warnings)
    assert (said.advice, "'dead' has had none" in warned) == (advice, advice is Advice.FIX)


def test_an_arm_whose_zeros_are_reported_is_no_fault():
    result = run(shop(), 7, {"new": 0.3}, zeros=True)
    assert (result.arm, result.certificate.faults, result.certificate.warnings) == ("new", (), ())


def test_a_shop_that_sells_nothing_at_weekends_gets_its_answer():
    driver = shop(NO_WORSE)
    for day in range(14):
        run(driver, 1, {} if day % 7 in (1, 2) else {"old": 0.3, "new": 0.3})
    assert driver.result.arm == "new"


@pytest.mark.faults
@pytest.mark.parametrize(("lift", "skipped"), [(0.3, 0), (0.1, 1)])
def test_a_week_that_does_not_count_neither_dilutes_a_fault_nor_moves_the_lift(lift, skipped):
    """In the week that counts the arms are equal, and a third of the control's conversions come late."""
    driver, rng = shop(BeatsControl("old")), np.random.default_rng(0)
    for week in range(2):
        if week == skipped:
            run(driver, 6, {"old": 0.3, "new": 0.3 + lift}, users=3_000)
            driver.pause()
            driver.jump(DAY)
            driver.resume()
        for _ in range(7 * (week != skipped)):
            batch, shown = driver.next_batch(600), driver.micros
            converts, late = rng.random(600) < 0.3, (np.array(batch.arms) == "old") & (rng.random(600) < 1 / 3)
            for chosen, wait in ((converts & ~late, DAY), (converts & late, 0 * DAY)):
                driver.report_batch(
                    np.compress(chosen, batch.ids).tolist(), [1.0] * chosen.sum(), [shown] * chosen.sum()
                )
                driver.jump(wait)
            driver.restart()
    run(driver, 1, {"old": 0.3, "new": 0.3}, users=10)
    assert (driver.result, withheld(driver)) == (None, ("late",))
    assert driver.status(brief=False).arms[1].lift.value == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(("between", "arm"), [({"old": 0, "new": 0}, "new"), (None, None)], ids=["zeros", "nothing"])
def test_a_lull_between_events_is_no_fault_if_its_zeros_were_reported(between, arm):
    driver, rates = shop(metrics=CRASHES), {"old": 0.2, "new": 0.4}
    run(driver, 1, rates, crashes={"old": 0.1, "new": 0.2}, zeros=True)
    run(driver, 5, rates, crashes=between, zeros=True)
    result = run(driver, 1, rates, crashes={"old": 0.005, "new": 0.005}, zeros=True)
    assert (result and result.arm, withheld(driver)) == (arm, None if arm else ("stopped",))


@pytest.mark.parametrize("users", [60, 110])
def test_a_weeks_faults_stay_its_own_though_the_next_has_some_and_does_not_count(users):
    driver = shop(BeatsControl("old"), window=7 * DAY, weights={"old": 1, "new": 1})
    for step in range(22 * 12):
        if step == 9 * 12:
            driver.pause()
            driver.jump(DAY / 4)
            driver.resume()
        batch = driver.next_batch(users)
        if step < 13 * 12:
            driver.report_batch(batch.ids[:1], [7.0])
        driver.jump(DAY / 12)
    faults = driver.progress.faults
    counted = [
        sums for sums in faults.before(driver.progress.epochs.folded).values() if not faults.is_skipped(sums.newest)
    ]
    assert sum(sums.weight for sums in counted) == 2 * 7 * 12, "those of the first week, each at a share of a half"
