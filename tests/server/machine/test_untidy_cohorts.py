"""Cohorts as warehouses deliver them: with lost exposures, and with a split that changed."""

import numpy as np
import pytest

from stoprule.client import BeatsControl, BestArm, Binary, Sums
from stoprule.views import arms
from tests.support.driver import Driver
from tests.support.statistics import within

USUAL = {"arms": ["old", "new"], "goal": BeatsControl("old"), "reward": Binary(), "max_pulls": 10**9}
EVEN = {"old": 1, "new": 1}


@pytest.mark.parametrize("on_mismatch", ["inconclusive", "warn"])
async def test_the_smaller_arm_does_not_win_by_its_count(client, on_mismatch):
    experiment = await client.create("x", **USUAL, on_mismatch=on_mismatch)
    await experiment.report_aggregate("all", weights=EVEN, sums={"old": (5_000, 500), "new": (4_000, 360)})
    status = await experiment.status()
    assert (status.result, status.sample_ratio_alarm) == (None, True)


@pytest.mark.error_rate(delta=0.05, quick=30)
def test_exposures_that_are_lost_at_random_certify_nothing(runs):
    answers = 0
    for rng in np.random.default_rng(0).spawn(runs):
        counts = rng.binomial(rng.multinomial(400_000, [0.5, 0.5]), [1, 0.99]).tolist()
        driver = Driver(**USUAL, on_mismatch="warn")
        driver.report_cohort(
            "all", EVEN, {arm: Sums(n, int(rng.binomial(n, 0.02))) for arm, n in zip(EVEN, counts, strict=True)}
        )
        answers += bool(driver.result and driver.result.arm)
    assert within(answers, runs, 0.05)


def ramp(driver):
    driver.report_cohort("launch", {"old": 95, "new": 5}, {"old": Sums(57_000, 5_700), "new": Sums(3_000, 330)})
    for day in range(6):
        driver.report_cohort(str(day), EVEN, {"old": Sums(10_000, 300), "new": Sums(10_000, 330)})
    return driver.status()


def test_means_and_lifts_allow_for_a_split_that_changed():
    status = ramp(Driver(**USUAL | {"goal": BeatsControl("old", relative=True), "delta": 1e-6}))
    old, new = status.arms
    assert (old.raw_mean, new.raw_mean) == pytest.approx((7_500 / 117_000, 2_310 / 63_000))
    assert (new.lift.value, new.mean.value / old.mean.value) == pytest.approx((0.1, 1.1))
    assert new.mean.low < old.mean.high
    assert "The raw means, which do not, are 'new' 3.67%." in arms.notes(status)[1]


def test_the_fallback_arm_allows_for_it_too():
    driver = Driver(**USUAL | {"goal": BestArm(), "delta": 1e-6})
    old, new = ramp(driver).arms
    driver.pause()
    assert (driver.next().arm, new.mean.value > old.mean.value) == ("new", True)


def test_the_winners_bias_is_stated_beside_a_certified_lift():
    driver = Driver(**USUAL)
    assert arms.WINNERS_BIAS not in " ".join(arms.notes(driver.status()))
    driver.report_cohort("all", EVEN, {"old": Sums(5_000, 500), "new": Sums(5_000, 700)})
    assert arms.WINNERS_BIAS in arms.notes(driver.status())[-1]
