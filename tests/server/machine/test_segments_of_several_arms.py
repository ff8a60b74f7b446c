"""A guardrail in each segment, where the answer is several arms."""

import numpy as np
import pytest

from stoprule.policies import BeatsControl, Binary, NoWorseThan
from stoprule.policies.core.tracks import Segment
from stoprule.wire.audit.verifier import verify_record
from tests.support.driver import Driver
from tests.support.people import DAY

RATES = {"old": (0.3, 0.3), "uneven": (0.1, 0.9), "good": (0.7, 0.7), "fair": (0.5, 0.5)}
"""Among mobile users, and among the others."""


def run(**settings):
    goal, segments = BeatsControl("old", tolerance=0.01, count="all"), {"device": ["mobile", "desktop"]}
    driver, rng = (
        Driver(arms=list(RATES), goal=goal, reward=Binary(), segments=segments, seed=1, **settings),
        np.random.default_rng(0),
    )
    while not driver.result:
        desktop = (rng.random(400) < 0.7).tolist()
        batch = driver.next_batch(400, segments={"device": [segments["device"][own] for own in desktop]})
        chances = [RATES[arm][own] for arm, own in zip(batch.arms, desktop, strict=True)]
        driver.report_batch(batch.ids, (1.0 * (rng.random(400) < chances)).tolist())
        driver.wait(DAY)
        driver.restart()
    assert verify_record(driver.record()) == driver.result
    return driver.status()


@pytest.mark.parametrize("reading", [{"steady": True}, {"period": 7 * DAY}], ids=["steady", "weeks"])
def test_the_arms_that_are_safe_in_each_are_named_and_the_segment_that_put_one_out(reading):
    status = run(guardrail=NoWorseThan("old", by=0.01, each="device"), **reading)
    certificate = status.result.certificate
    assert (status.result.arms, status.result.complete) == (("good", "fair"), True)
    assert [(own.arm, own.segment) for own in certificate.claim_parts.failures] == [
        ("uneven", Segment("device", "mobile"))
    ]
    assert "also holds within each of these values of 'device'" in certificate.claim
    assert "'uneven' by the main reward where 'device' is 'mobile'" in certificate.claim
    standings = [arm.standing for arm in status.segments["device"]["mobile"].guardrail.arms]
    assert standings == [None, "failed", "passed", "passed"]


def test_with_no_guardrail_an_arm_that_harms_is_certified_with_the_warning():
    status = run(period=14 * DAY)
    assert set(status.result.arms) == {"uneven", "good", "fair"}
    [warning] = status.result.certificate.warning_details
    assert (warning.code, status.segments["device"]["mobile"].harmed) == ("segment_harmed", ("uneven",))
