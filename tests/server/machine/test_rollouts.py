"""A rollout's measurement is never lost, and one that proves harm raises the alarm."""

import json
from dataclasses import replace

import pytest

from stoprule.client import AboveThreshold, BeatsControl, Binary, FailedPreconditionError, Metric, NoWorseThan
from stoprule.server.machine.events import Warned
from stoprule.views.attention import concerns
from stoprule.views.recommendation import recommend
from tests.release.checks import verified
from tests.server.machine.shop import HOUR, LEASED, RATES, SHOP, WINDOWED, Visitors, shop_with
from tests.support.driver import Driver
from tests.support.embedded import finish

PLAIN = SHOP | {"arms": ["a", "b"], "goal": BeatsControl("a", tolerance=0.1), "metrics": {}}


def rolled_out(rates=None, **settings):
    """After 1,500 users, of whom a third were held out."""
    visitors = Visitors(driver := Driver("my shop", **shop_with(settings)))
    driver.cancel()
    driver.rollout("new", holdout=1 / 3)
    visitors.rates = RATES | {metric: {"old": old, "new": new} for metric, (old, new) in (rates or {}).items()}
    for _ in range(5):
        visitors.come(300)
    return driver, visitors


def figures(rollout):
    parts = (rollout.arms, *(metric.arms for metric in rollout.metrics.values()))
    arms = [[replace(arm, share=0, pending=0) for arm in part] for part in parts]
    return (
        rollout.arm,
        rollout.holdout,
        rollout.start_time,
        arms,
        [own.observations for own in rollout.metrics.values()],
    )


def alarms(driver):
    return [event.warning for event in driver.events if isinstance(event, Warned)]


def test_each_measurement_outlasts_the_later_rollouts():
    driver, visitors = rolled_out()
    first, own = driver.status().rollout, driver.status().metrics
    driver.rollout("new")
    driver.rollout("bold", holdout=0.5)  # It measures nothing, and is not kept.
    driver.rollout("new", holdout=0.5)
    visitors.come(300)
    second = driver.status().rollout
    driver.rollout("old")
    driver.prune()
    driver.restart()
    status = driver.status()
    assert list(map(figures, status.earlier_rollouts)) == [figures(first), figures(second)]
    assert (first.lift.low < 0.4 < first.lift.high, second.metrics["spend"].observations) == (True, 300)
    assert (status.rollout.arm, status.metrics["spend"].observations) == ("old", own["spend"].observations)


async def test_each_measurement_is_exported(client, tmp_path):
    experiment = await client.create("x", **PLAIN)
    await finish(experiment)
    await experiment.rollout("b", holdout=0.2)
    batch = await experiment.next_batch(400)
    await experiment.report_batch(batch.ids, [arm == "b" for arm in batch.arms])
    lift = (await experiment.status()).rollout.lift
    assert (await experiment.rollout("a")).earlier_rollouts[0].lift == lift
    record = await experiment.export()
    measured, back = json.loads(record)["rollouts"]
    assert (measured["arms"][1]["lift"], measured["holdout"], back["arm"]) == (vars(lift), 0.2, "a")
    assert verified(record, tmp_path)["arm"] == "b"


def guarded(goal):
    return {"metrics": {"refund": Metric(Binary(), goal)}}


@pytest.mark.parametrize(
    ("settings", "metric", "harmless", "harmful", "words"),
    [
        ({}, None, (0.3, 0.3), (0.3, 0.15), "is worse than 'old' on the main reward"),
        ({"goal": BeatsControl("old", margin=0.3)}, None, (0.3, 0.3), (0.3, 0.15), "is worse"),
        ({"goal": NoWorseThan("old", 0.2)}, None, (0.6, 0.42), (0.6, 0.25), "is worse"),
        ({"goal": BeatsControl("old", relative=True, minimize=True)}, None, (0.3, 0.1), (0.3, 0.5), "is worse"),
        ({}, "refund", (0.1, 0.23), (0.1, 0.4), "is past the guardrail on 'refund'"),
        (guarded(NoWorseThan("old", 0.5, relative=True, minimize=True)), "refund", (0.4, 0.58), (0.2, 0.5), "is past"),
        (guarded(AboveThreshold(0.3, minimize=True)), "refund", (0.1, 0.29), (0.4, 0.4), "is past"),
    ],
)
def test_a_holdout_raises_the_alarm_only_for_harm_that_it_has_proved(settings, metric, harmless, harmful, words):
    driver, _ = rolled_out({metric: harmless}, **settings)
    assert (alarms(driver), "Roll back" in recommend(driver.status()).headline) == ([], False)
    driver, _ = rolled_out({metric: harmful}, **settings)
    [alarm] = alarms(driver)
    assert (alarm.code, alarm.severity, words in alarm.message) == ("rollout_harms", "critical", True)
    assert "`stoprule rollout 'my shop' old`" in alarm.remedy


def test_the_alarm_stands_until_the_arm_is_rolled_back():
    driver, visitors = rolled_out({None: (0.3, 0.1)})
    for step in (driver.restart, driver.cancel, lambda: driver.rollout("new")):
        step()
        advice = recommend(status := driver.status(brief=True))
        assert (advice.headline, advice.command) == ("Roll back to 'old'.", "stoprule rollout 'my shop' old")
        assert concerns(status)
    driver.rollout("old")
    assert (driver.status().warning_details, bool(concerns(driver.status()))) == ((), False)
    driver.rollout("bold", holdout=0.5)
    visitors.rates = RATES
    for _ in range(3):
        visitors.come(200)
    assert ["'bold' is past the guardrail" in alarm.message for alarm in alarms(driver)] == [False, True]


def test_an_arm_that_failed_a_guardrail_is_rolled_out_only_by_force():
    Visitors(driver := Driver(**SHOP, policy="fixed")).decide()
    assert driver.status().metrics["refund"].arms[2].standing == "failed"
    with pytest.raises(FailedPreconditionError, match=r"'bold' has failed the guardrail on 'refund'.*force"):
        driver.rollout("bold", holdout=0.1)
    assert driver.status().rollout is None
    driver.rollout("bold", force=True)
    assert driver.next().arm == "bold"


def test_so_is_one_that_failed_it_in_a_holdout_and_the_control_never_needs_force():
    driver, _ = rolled_out({"refund": (0.5, 0.5)}, **guarded(AboveThreshold(0.3, minimize=True)))
    with pytest.raises(FailedPreconditionError, match="force"):
        driver.rollout("new")
    driver.rollout("new", holdout=0.9)
    driver.rollout("old")
    assert driver.next().arm == "old"


@pytest.mark.parametrize("more", [WINDOWED, LEASED], ids=str)
def test_a_wider_holdout_goes_on_with_its_measurement(more):
    driver, visitors = rolled_out(**more)
    started = driver.status().rollout.start_time
    driver.rollout("new", holdout=0.6)
    driver.restart()
    arms = list(visitors.come(1_000).values())
    driver.jump(2 * HOUR)
    status = driver.status()
    assert arms.count("old") == pytest.approx(600, abs=50)
    assert (status.rollout.holdout, status.rollout.start_time, status.earlier_rollouts) == (0.6, started, ())
    assert (sum(arm.count for arm in status.rollout.arms) > 2_400, status.sample_ratio_alarm) == (True, False)


async def test_a_wider_holdout_keeps_those_who_were_held_out(client):
    experiment = await client.create("x", **PLAIN, **WINDOWED)
    await experiment.cancel()
    await experiment.rollout("b", holdout=0.1)
    before = await experiment.next_batch(units=(units := list(map(str, range(300)))))
    await experiment.rollout("b", holdout=0.2)
    after = await experiment.next_batch(units=units)
    assert ("a" in before.arms, after.arms, after.ids) == (True, before.arms, before.ids)
    assert set(await experiment.report_batch(after.ids, [1] * 300)) == {"accepted"}


async def test_it_keeps_them_under_local_assignment_even_in_a_process_that_forgot_them(client):
    experiment = await client.create("x", **PLAIN, **LEASED)
    await experiment.cancel()
    await experiment.rollout("b", holdout=0.1)

    async def held_out(local):
        return {unit for unit in range(300) if (await local.assign(unit)).arm == "a"}

    async with await experiment.local() as local:
        before = await held_out(local)
        await experiment.rollout("b", holdout=0.2)
        await local.flush()
        assert (len(before) > 15, await held_out(local)) == (True, before)
    async with await experiment.local() as local:
        assert before < await held_out(local)
