"""The split that goes on, and the rollout. Neither changes the result."""

import json
from collections import Counter
from unittest.mock import ANY

import pytest

from stoprule.client import BestArm, FailedPreconditionError, InvalidArgumentError
from tests.release.checks import verified
from tests.server.machine.shop import HOUR, LEASED, RATES, SHOP, WINDOWED, Visitors, shop_with
from tests.support.driver import Driver
from tests.support.embedded import finish

PLAIN = SHOP | {"arms": ["a", "b"], "goal": type(SHOP["goal"])("a", tolerance=0.1), "metrics": {}}
WAYS = pytest.mark.parametrize("more", [{}, WINDOWED, LEASED, {"period": 5 * HOUR}], ids=str)


def width(estimate):
    return estimate.high - estimate.low


@WAYS
def test_keep_goes_on_measuring_the_safe_arms(more):
    visitors = Visitors(driver := Driver(**shop_with(more), after_result="keep"))
    result, before = visitors.decide(), driver.status()
    for _ in range(20):
        driver.restart()
        arms = visitors.come(100)
    after = driver.status()
    assert (after.result, after.measuring, set(arms.values())) == (result, True, {"old", "new"})
    assert width(after.arms[1].lift) < 0.7 * width(before.arms[1].lift)
    assert after.metrics["spend"].arms[1].count > before.metrics["spend"].arms[1].count + 500
    driver.prune()
    assert driver.status() == after
    driver.cancel()
    assert (driver.result, visitors.come(), driver.progress.clock.due) == (result, {}, None)


def test_pulls_in_flight_resolve_under_keep_and_the_budget_ends_it():
    driver = Driver(**PLAIN, after_result="keep", max_pulls=400)
    batch = driver.next_batch(400)
    rewards = [float(arm == "b") for arm in batch.arms]
    driver.report_batch(batch.ids[:200], rewards[:200])
    assert (driver.result.arm, driver.status().measuring) == ("b", True)
    assert set(driver.report_batch(batch.ids[200:], rewards[200:])) == {"accepted"}
    driver.wait()
    assert (sum(arm.count for arm in driver.status().arms), driver.status().measuring) == (400, False)


@WAYS
@pytest.mark.parametrize("after_result", ["switch", "keep"])
def test_a_rollout_measures_the_lift_afresh_on_new_units(more, after_result):
    visitors = Visitors(driver := Driver(**shop_with(more), after_result=after_result))
    result, before = visitors.decide(), driver.status().arms
    driver.rollout("new", holdout=0.2)
    visitors.rates = RATES | {None: {"old": 0.2, "new": 0.3}}
    served = Counter()
    for _ in range(12):
        driver.restart()
        served.update(visitors.come(250).values())
    status = driver.status()
    assert (served.keys(), served["old"] / served.total()) == ({"old", "new"}, pytest.approx(0.2, abs=0.03))
    assert status.rollout.lift.low < 0.1 < status.rollout.lift.high < before[1].lift.value
    assert (status.result, status.arms[1].lift) == (result, before[1].lift)
    assert [arm.arm for arm in status.rollout.metrics["refund"].arms if arm.mean] == ["old", "new"]


def test_units_from_before_a_rollout_get_its_arm_and_count_no_more():
    driver = Driver(**shop_with(WINDOWED), after_result="keep")
    Visitors(driver).decide()
    driver.next_for_units(units := [f"early {number}" for number in range(20)])
    driver.rollout("bold", holdout=0.5)
    assert {(pull.arm, pull.id) for pull in map(driver.next, units)} == {("bold", None)}
    assert set(driver.report_units(units, [1.0] * 20)) == {"late"}
    driver.wait(2 * HOUR)
    assert (driver.progress.pulls.pending, sum(arm.count for arm in driver.status().rollout.arms)) == (0, 0)
    driver.rollout("old")
    assert (driver.next("newcomer").arm, driver.status().measuring, driver.status().rollout.arms) == ("old", False, ())


def test_a_rollout_is_refused_with_its_cause():
    driver = Driver(**PLAIN | {"goal": BestArm()})
    with pytest.raises(FailedPreconditionError, match="no result yet"):
        driver.rollout("b")
    driver.cancel()
    for arm, holdout, words in (
        ("c", 0, "not one of the arms"),
        ("b", 10, "such as 0.1"),
        ("b", 0.1, "needs a control"),
    ):
        with pytest.raises((InvalidArgumentError, FailedPreconditionError), match=words):
            driver.rollout(arm, holdout)
    assert driver.status().rollout is None


async def test_the_exported_epochs_end_at_the_result_and_a_pull_carries_it(client, tmp_path):
    experiment = await client.create("x", **PLAIN, after_result="keep")
    result = await finish(experiment)
    record, pull, batch = await experiment.export(), await experiment.next(), await experiment.next_batch(200)
    assert (pull.id is not None, pull.result, len(batch), batch.result) == (True, result, 200, result)
    await experiment.report_batch([pull.id, *batch.ids], [0] * 201)
    await experiment.rollout("b", holdout=0.5)
    await experiment.report_batch((await experiment.next_batch(100)).ids, [1] * 100)
    later = await experiment.export()
    assert json.loads(later) == json.loads(record) | {"rollouts": [ANY], "history": [ANY] * 3}
    assert verified(later, tmp_path)["arm"] == "b"


async def test_assigners_follow_a_rollout(client):
    experiment = await client.create("x", **PLAIN, **LEASED)
    async with await experiment.local(fallback="a") as local:
        early = {unit: (await local.assign(unit)).arm for unit in range(20)}
        await experiment.cancel()
        await experiment.rollout("b", holdout=0.5)
        await local.flush()
        assert (set(early.values()), {(await local.assign(unit)).arm for unit in early}) == ({"a", "b"}, {"b"})
        assert {(await local.assign(unit)).arm for unit in range(20, 60)} == {"a", "b"}
        await local.report(20, 1)
        await local.flush()
    status = await experiment.status()
    assert (status.pending, status.observations) == (39, 1)
