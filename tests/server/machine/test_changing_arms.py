"""Taking an arm away at once, and adding one."""

import numpy as np
import pytest

from stoprule.client import BeatsControl, BestArm, Binary, FailedPreconditionError, InvalidArgumentError, SubGaussian
from tests.release.checks import verified
from tests.server.machine.shop import HOUR, LEASED, RATES, SHOP, WINDOWED, Visitors, shop_with
from tests.support.driver import Driver
from tests.support.embedded import finish

PLAIN = SHOP | {"metrics": {}}
BY_PERIODS = PLAIN | {"steady": False}


def test_none_of_a_withdrawn_arms_unfolded_pulls_count_so_its_converters_cannot_win():
    driver, rng = Driver(**PLAIN | {"goal": BeatsControl("old")}, **WINDOWED, max_pulls=3_000), np.random.default_rng(0)
    batch = driver.next_for_units([str(user) for user in range(3_000)])
    buyers = [unit for unit in batch.units if rng.random() < 0.05]
    driver.report_units(buyers, [1.0] * len(buyers))
    driver.retire("bold", now=True)
    assert "bold" not in driver.next_for_units(batch.units).arms
    driver.wait(HOUR)
    status = driver.status()
    assert [arm.count for arm in status.arms] == [batch.arms.count("old"), batch.arms.count("new"), 0]
    assert (status.result.outcome, status.sample_ratio_alarm) == ("inconclusive", False)


def test_with_no_window_a_withdrawn_arms_pulls_hold_nothing_up():
    driver = Driver(**PLAIN, policy="fixed")
    batch = driver.next_batch(300)
    others = [(pull, arm) for pull, arm in zip(batch.ids, batch.arms, strict=True) if arm != "bold"]
    driver.report_batch([pull for pull, _ in others], [float(arm == "new") for _, arm in others])
    driver.retire("bold")
    assert driver.result is None
    driver.retire("bold", now=True)
    assert (driver.result.arm, driver.progress.rewards.released) == ("new", 0)
    assert any("Retired at once: 'bold'" in note for note in driver.result.certificate.assumptions)


@pytest.mark.parametrize("reward", [Binary(), SubGaussian(0.5)], ids=str)
def test_with_a_period_the_epochs_that_lose_a_withdrawn_arm_keep_their_weight_in_the_average(reward):
    settings = BY_PERIODS | {"goal": BeatsControl("old"), "reward": reward, "weights": {"old": 1, "new": 1, "bold": 2}}
    driver = Driver(**settings, policy="fixed", period=4 * HOUR)
    for converts in ("old", "new"):  # Each in one half of the period, so they tie.
        batch = driver.next_batch(3_000)
        driver.retire("bold", now=True)
        driver.report_batch(batch.ids, [float(arm == converts) for arm in batch.arms])
        driver.jump(2 * HOUR)
    status = driver.status()
    assert (driver.progress.clock.calendar.closed, status.result, status.sample_ratio_alarm) == (1, None, False)
    assert status.arms[1].lift.value == pytest.approx(0, abs=0.03)


async def test_an_export_with_a_period_and_a_withdrawn_arm_verifies(client, clock, tmp_path):
    experiment = await client.create("x", **BY_PERIODS, period=HOUR)
    batch = await experiment.next_batch(600)
    await experiment.retire("bold", now=True)
    await experiment.report_batch(batch.ids, [arm == "new" for arm in batch.arms])
    clock.seconds_ahead = 3_601
    assert (await experiment.wait(30)).arm == verified(await experiment.export(), tmp_path)["arm"] == "new"


async def test_a_withdrawn_arm_cannot_be_the_answer(client, clock, tmp_path):
    experiment = await client.create("x", **PLAIN | {"arms": ["old", "new"]}, min_duration=HOUR)
    batch = await experiment.next_batch(100)
    await experiment.report_batch(batch.ids, [arm == "new" for arm in batch.arms])
    await experiment.retire("new", now=True)
    clock.seconds_ahead = 3_601
    assert "retired at once and so cannot be the answer" in (await experiment.wait(30)).certificate.claim
    assert verified(await experiment.export(), tmp_path)["outcome"] == "OUTCOME_INCONCLUSIVE"


async def test_assigners_leave_a_withdrawn_arm_and_take_up_an_added_one(client):
    experiment = await client.create("x", **PLAIN, **LEASED, policy="fixed", max_arms=4)
    async with await experiment.local() as local:
        assert {(await local.assign(unit)).arm for unit in range(40)} == {"old", "new", "bold"}
        await experiment.retire("bold", now=True)
        await experiment.add_arm("wild")
        await local.flush()
        assert {(await local.assign(unit)).arm for unit in range(40)} == {"old", "new"}
        assert {(await local.assign(unit)).arm for unit in range(40, 80)} == {"old", "new", "wild"}


@pytest.mark.parametrize(
    "more", [{}, {"policy": "fixed", "weights": {"old": 2, "bold": 1}}, LEASED, {"period": 5 * HOUR}], ids=str
)
def test_an_added_arm_can_be_the_answer(more):
    driver = Driver(**shop_with(more) | {"arms": ["old", "bold"]}, max_arms=4)
    visitors = Visitors(driver)
    assert set(visitors.come(14).values()) == {"old", "bold"}
    driver.add_arm("wild")
    driver.restart()
    assert visitors.decide().arm == "wild"
    assert [count.arm for count in driver.result.certificate.counts] == ["old", "bold", "wild"]
    assert driver.status().settings.arms == ["old", "bold"]


def test_none_covers_the_arms_so_far_and_waits_for_one_that_is_added():
    driver = Driver(**PLAIN, max_arms=5, min_duration=24 * HOUR)
    visitors = Visitors(driver, {None: RATES[None] | {"old": 0.9, "new": 0, "bold": 0, "wild": 0}})
    visitors.come(300)
    assert driver.progress.standing.answered
    driver.add_arm("wild")
    assert not driver.progress.standing.answered
    assert len(visitors.decide().certificate.evidence) == 3


def test_an_addition_is_refused_with_its_cause():
    with pytest.raises(InvalidArgumentError, match="does not go with BestArm"):
        Driver(**PLAIN | {"goal": BestArm()}, max_arms=4)
    with pytest.raises(FailedPreconditionError, match="without `max_arms`"):
        Driver(**PLAIN).add_arm("wild")
    driver = Driver(**PLAIN, max_arms=4)
    for _ in range(2):
        driver.add_arm("wild")
    with pytest.raises(InvalidArgumentError, match="already"):
        driver.add_arm("old")
    with pytest.raises(FailedPreconditionError, match="all 4 places are taken"):
        driver.add_arm("wilder")


async def test_an_export_with_an_added_arm_verifies(client, tmp_path):
    settings = PLAIN | {"arms": ["old", "a"], "max_arms": 6}
    experiment = await client.create("x", **settings)
    await experiment.add_arm("b")
    assert (await client.create("x", **settings)).uid == experiment.uid
    assert (await finish(experiment)).arm == verified(await experiment.export(), tmp_path)["arm"] == "b"
