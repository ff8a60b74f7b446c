"""The share of the traffic, and overrides."""

from collections import Counter
from datetime import timedelta

import pytest

from stoprule.policies import BeatsControl, BestArm, Binary
from stoprule.wire.types.lease import enters
from tests.support.driver import Driver

HOUR = timedelta(hours=1)
SETTINGS = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.01), "reward": Binary(), "seed": 1}
LOCAL = SETTINGS | {"window": HOUR, "missing": 0, "lease": HOUR, "policy": "fixed"}
UNITS = [str(unit) for unit in range(4_000)]


def test_who_enters_says_nothing_of_their_arms():
    driver = Driver(**LOCAL, traffic=0.25)
    arms, fates = driver.expose(driver.lease(), UNITS)
    counts = Counter(zip(arms, fates, strict=True))
    assert [counts[arm, "accepted"] for arm in ("old", "new")] == pytest.approx([500, 500], abs=65)
    assert set(fates) == {"accepted", "excluded"}


def test_lowering_the_traffic_keeps_enrolled_units_and_their_rewards():
    driver = Driver(**SETTINGS, traffic=0.1)
    before = driver.next_for_units(UNITS)
    driver.update(traffic=0)
    after = driver.next_for_units(UNITS)
    assert (after.ids, after.arms, after.wait.reason, after.fallback_arm) == (
        before.ids,
        before.arms,
        "excluded",
        "old",
    )
    assert Counter(driver.report_units(UNITS, [0] * 4_000)) == {
        "accepted": len(before),
        "excluded": 4_000 - len(before),
    }


def test_rewards_from_outside_are_not_held_once_no_exposure_can_be_on_its_way():
    driver = Driver(**LOCAL, traffic=0.5)
    lease = driver.lease()
    inside, later, *_ = [unit for unit in UNITS if enters(lease.salt, unit, lease.traffic_bound)]
    outside, aliased, *_ = [unit for unit in UNITS if not enters(lease.salt, unit, lease.traffic_bound)]
    driver.update(traffic=0)
    driver.alias([aliased], [inside])
    assert driver.report_units([aliased, outside], [1, 1]) == ["held", "excluded"]
    assert driver.expose(lease, [inside])[1] == ["accepted"]
    assert driver.status().observations == 1
    driver.jump(2 * HOUR)
    assert driver.report(unit=later, reward=1) == "excluded"
    assert driver.experiment.ledger.units.take_held([outside, later]) == []


def test_pulls_without_units_enter_by_chance():
    batch = Driver(**SETTINGS, traffic=0.2).next_batch(5_000)
    assert (len(batch), batch.wait.reason) == (pytest.approx(1_000, abs=90), "excluded")


def test_units_outside_follow_neither_the_leader_nor_an_answer_that_switches_nobody():
    driver = Driver(**SETTINGS | {"goal": BestArm()}, traffic=0.5, after_result="keep")
    driver.update(overrides={"qa": "old"})
    served = set()
    while not driver.result:
        driver.wait(HOUR)
        batch = driver.next_batch(20)
        driver.report_batch(batch.ids, [arm == "new" for arm in batch.arms])
        served.add(batch.fallback_arm)
    assert served | {driver.next_batch(100).fallback_arm} == {"old"}
    pull = driver.next("qa")
    assert (pull.arm, pull.reason, pull.result.arm) == ("old", "overridden", "new")
    driver.cancel()
    assert {driver.next(unit).arm for unit in ["qa", *UNITS[:20]]} == {"new"}


def test_overriding_an_enrolled_unit_releases_its_pull():
    driver = Driver(**SETTINGS)
    driver.next("qa")
    driver.update(overrides={"qa": "new"})
    driver.restart()
    assert (driver.next("qa").id, driver.report(unit="qa", reward=1)) == (None, "excluded")
    status = driver.status()
    assert (status.released, status.pending, status.observations, status.late) == (1, 0, 0, 0)


def test_an_override_does_not_serve_a_retired_arm():
    driver = Driver(**LOCAL | {"arms": ["old", "new", "broken"]})
    driver.update(overrides={"qa": "broken", "dev": "new"})
    driver.retire("broken")
    assert driver.lease().overrides == {"qa": "old", "dev": "new"}
    assert driver.expose(driver.lease(), ["dev"])[1] == ["excluded"]
