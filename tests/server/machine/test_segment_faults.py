"""Known faults in the data, where a guardrail must hold in each segment."""

import numpy as np
import pytest

from stoprule.policies import Binary, Continuous, Metric, NoWorseThan, Ratio
from stoprule.policies.core.tracks import Segment
from stoprule.policies.design.sums import Sums
from stoprule.wire.audit.verifier import verify_record
from tests.server.machine.test_segments import DAY, DEVICE, EACH, GAIN, codes, serve, shop

MOBILE = Segment("device", "mobile")
WINDOW = {"window": DAY / 4, "missing": 0, "policy": "fixed"}
CRASHES = NoWorseThan("old", 0.04, minimize=True, each="device")


@pytest.mark.parametrize(
    ("guardrail", "device", "arm"),
    [(NoWorseThan("old", by=0.01), "mobile", "new"), (EACH, "desktop", "new"), (EACH, "mobile", None)],
    ids=["the whole bears them", "a large segment does", "a small one does not"],
)
def test_a_fault_is_weighed_in_the_segment_of_its_pull(guardrail, device, arm):
    driver = shop(guardrail=guardrail, **WINDOW)
    batch = driver.next_for_units([str(unit) for unit in range(400)], segments={"device": [device] * 400})
    ids = [pull for pull, own in zip(batch.ids, batch.arms, strict=True) if own == "old"]
    driver.report_batch(ids, [7.0] * len(ids))  # They are refused, and count as 0.
    status = serve(driver, GAIN)
    assert (status.result and status.result.arm, "answer_withheld" in codes(status)) == (arm, not arm)
    assert status.guardrail.arms[1].standing == "passed"
    if arm:
        within = {fault.segment.value for fault in status.result.certificate.faults if fault.segment}
        assert within == ({device} if guardrail.each else set())
        assert verify_record(driver.record()) == status.result


def run_days(driver, days, crashes):
    """`crashes` has each device's rates by arm. One that it lacks reports none."""
    rng = np.random.default_rng(driver.progress.pulls.issued)
    for _ in range(days):
        if driver.result:
            break
        devices = DEVICE["device"] * 1_000
        batch = driver.next_for_units([f"{driver.now}-{n}" for n in range(2_000)], segments={"device": devices})
        is_new = [arm == "new" for arm in batch.arms]
        rates = [crashes.get(device, (0, 0))[new] for device, new in zip(devices, is_new, strict=True)]
        columns = {None: np.where(is_new, 0.2, 0.1), "crash": rates, "visit": np.ones(2_000)}
        for metric in driver.experiment.settings.reported(driver.experiment.settings.deciding):
            ids = np.array(batch.ids)[rng.random(2_000) < columns[metric]].tolist()
            driver.report_batch(ids, [1.0] * len(ids), metric=metric)
        driver.jump(DAY)
        driver.restart()
    return driver.status()


def test_a_segment_that_stops_reporting_a_guardrail_withholds_the_answer():
    driver = shop(metrics={"crash": Metric(Binary(), CRASHES)}, **WINDOW)
    run_days(driver, 1, {"desktop": (0.05, 0.05), "mobile": (0.1, 0.2)})
    status = run_days(driver, 6, {"desktop": (0.05, 0.05)})
    assert (status.result, driver.progress.faults.withheld.kinds) == (None, ("stopped",))


def test_a_segment_that_never_reports_a_guardrail_withholds_the_answer_until_it_does():
    driver = shop(metrics={"crash": Metric(Binary(), CRASHES)}, **WINDOW)
    status = run_days(driver, 8, {"desktop": (0.01, 0.01)})
    assert (status.result, status.metrics["crash"].arms[1].standing) == (None, "passed")
    assert "No value of 'crash' has arrived where 'device' is 'mobile'." in " ".join(status.warnings)
    pull = driver.next("a tester", segments={"device": "mobile"})
    driver.report(pull.id, 0, metric="crash")
    assert run_days(driver, 4, {"desktop": (0.01, 0.01)}).result.arm == "new"


def test_a_segment_that_reports_late_is_judged_by_its_later_pulls():
    driver = shop(metrics={"crash": Metric(Binary(), CRASHES)}, **WINDOW)
    run_days(driver, 5, {"desktop": (0.01, 0.01)})
    status = run_days(driver, 3, {"desktop": (0.01, 0.01), "mobile": (0.02, 0.08)})
    assert (status.result, status.metrics["crash"].arms[1].standing) == (None, "passed")
    assert driver.progress.faults.withheld.kinds == ("unreported",)


def test_a_ratios_term_must_be_reported_in_each_segment_too():
    terms = {"crash": Metric(Binary()), "visit": Metric(Continuous(), missing=0)}
    driver = shop(metrics=terms | {"rate": Metric(Ratio("crash", "visit"), CRASHES)}, **WINDOW)
    run_days(driver, 1, {"desktop": (0.01, 0.01)})
    settings = driver.experiment.settings
    assert driver.progress.faults.silent_places(settings, "crash") == {settings.segmentation.places[MOBILE]}
    assert run_days(driver, 21, dict.fromkeys(DEVICE["device"], (0.01, 0.01))).result.arm == "new"


def test_a_silent_segment_does_not_hold_up_an_answer_that_does_not_rest_on_it():
    driver = shop(metrics={"crash": Metric(Binary(), CRASHES)}, **WINDOW)
    assert run_days(driver, 8, {"desktop": (0.01, 0.2)}).result.outcome == "none"
    assert verify_record(driver.record()) == driver.result


def test_cohorts_report_for_their_segments():
    driver, sums = shop(guardrail=EACH, **WINDOW), {"old": Sums(5_000, 500), "new": Sums(5_000, 700)}
    for day in range(7):
        start = driver.micros
        driver.jump(DAY)
        for device in DEVICE["device"]:
            driver.report_cohort(f"{day} {device}", {"old": 1, "new": 1}, sums, start, segments={"device": device})
    assert driver.result.arm == "new"


def test_a_budget_that_ends_between_a_days_segments_gives_no_answer_on_some_of_them():
    driver, sums = shop(max_pulls=10_000), {"old": Sums(5_000, 500), "new": Sums(5_000, 700)}
    start = driver.micros
    driver.jump(DAY)
    driver.report_cohort("d", {"old": 1, "new": 1}, sums, start, segments={"device": "desktop"})
    assert driver.result.outcome == "inconclusive"
