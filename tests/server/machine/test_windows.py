"""Rewards that come late, or never."""

from datetime import timedelta

import numpy as np
import pytest

from stoprule.client import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Bounded,
    ConflictError,
    Continuous,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    SubGaussian,
)
from tests.server.driving import coins
from tests.server.machine.helpers import HOUR, USUAL, WINDOWED, counted, drained, now, play, status_once
from tests.support.embedded import serving
from tests.support.results import undated


@pytest.mark.parametrize(
    ("missing", "expected", "named"),
    [(0, (12, 3), "counts as 0"), ("discard", (3, 3), "left out"), ("worst", (3, 3), "least")],
)
async def test_pulls_expire_by_the_clock_under_each_rule(client, clock, missing, expected, named):
    experiment = await client.create("x", **WINDOWED | {"missing": missing, "max_pulls": 12})
    batch = await experiment.next_batch(12)
    await experiment.report_batch(batch.ids[:3], [1] * 3)
    clock.seconds_ahead = 3_601
    result = await experiment.wait(30)
    status = await experiment.status()
    assert (status.observations, status.expired, status.pending, counted(status)) == (3, 9, 0, expected)
    assert any(named in assumption for assumption in result.certificate.assumptions)


async def test_pulls_expire_across_downtime_unless_the_server_starts_with_a_hold(db, clock):
    async with serving(db, clock) as server:
        batch = await (await server.client.create("x", **WINDOWED | {"goal": BestArm(1e-9)})).next_batch(6_000)
    clock.seconds_ahead = 7_200
    async with serving(db, clock, hold_expiry=600) as server:
        experiment = await server.client.experiment("x")
        assert await experiment.report(batch.ids[0], 1) == "accepted"
        clock.seconds_ahead += 601
        assert (await drained(experiment)).expired == 5_999


async def test_grace_waits_for_rewards_that_happened_within_the_window(client, clock):
    experiment = await client.create("x", **WINDOWED, grace=HOUR)
    start, (first, second, third, fourth) = now(clock), (await experiment.next_batch(4)).ids
    clock.seconds_ahead = 5_400
    assert await experiment.report(first, 1, event_time=start + HOUR / 2) == "accepted"
    assert await experiment.report(second, 1, event_time=start + 1.2 * HOUR) == "late"
    assert await experiment.report(third, 1) == "accepted"
    with pytest.raises(InvalidArgumentError, match="event_time: is before the pull"):
        await experiment.report(fourth, 1, event_time=start - HOUR)
    clock.seconds_ahead = 7_201
    assert await experiment.report(fourth, 1) == "late"
    status = await drained(experiment)
    assert (status.observations, status.late, status.expired) == (2, 2, 2)


async def test_a_hold_keeps_a_backlog_from_becoming_zeros(client, clock):
    experiment, witness = await client.create("x", **WINDOWED), await client.create("y", **WINDOWED)
    batch, _ = await experiment.next_batch(10), await witness.next()
    assert "Expiry is held" in (await experiment.update(hold_expiry=True)).warnings[0]
    clock.seconds_ahead = 86_400
    await drained(witness)
    assert await experiment.report_batch(batch.ids[:4], [1] * 4) == ["accepted"] * 4
    await experiment.update(hold_expiry=False)
    assert (await drained(experiment)).expired == 6


async def test_abandoned_pulls_stay_bounded_and_lateness_is_an_ordinary_reply(client, clock):
    experiment, rng = (
        await client.create("x", **WINDOWED | {"goal": AboveThreshold(0.35, 0.001)}),
        np.random.default_rng(0),
    )
    for _ in range(4):
        ids = np.array((await experiment.next_batch(100)).ids)
        await experiment.report_batch(ids[30:], rng.random(70) < 0.5)
        assert (await experiment.status()).pending == 30
        clock.seconds_ahead += 3_601
        await drained(experiment)
        assert await experiment.report_batch([ids[0], ids[0], ids[1]], [1, 1, 1]) == ["late", "duplicate", "late"]
    status = await experiment.status()
    assert (status.observations, status.expired, status.late, status.duplicates) == (280, 120, 8, 4)


async def test_slow_conversions_and_unsent_zeros_give_the_result_of_instant_rewards(client, clock):
    """Both arms convert at 10%: one after a minute, one after 20 hours."""
    goals = {"winner": BeatsControl("a"), "half": AboveThreshold(0.5)}
    settings = USUAL | {
        "policy": "fixed",
        "max_pulls": 3_000,
        "window": timedelta(days=1),
        "missing": 0,
        "steady": True,
    }
    for name, goal in goals.items():
        slow, twin = [await client.create(name + kind, **settings | {"goal": goal}) for kind in ("", "-twin")]
        batch, twins = await slow.next_batch(3_000), await twin.next_batch(3_000)
        rewards = coins({"a": 0.1, "b": 0.1})(batch.arms)
        await twin.report_batch(twins.ids, rewards)
        for arm, seconds in (("b", 60), ("a", 72_000)):
            clock.seconds_ahead += seconds
            ids = [pull for pull, *got in zip(batch.ids, batch.arms, rewards, strict=True) if got == [arm, 1]]
            await slow.report_batch(ids, [1] * len(ids))
            assert (await slow.status()).result is None
        clock.seconds_ahead += 86_400
        result = await slow.wait(30)
        assert undated(result) == undated(await twin.wait(30))
        assert result.outcome == {"winner": "inconclusive", "half": "none"}[name]


async def test_with_no_window_unsent_zeros_stop_the_spending_and_certify_nothing(client):
    experiment = await client.create("x", **USUAL | {"goal": AboveThreshold(0.5, 0.1)}, max_backlog=500)
    batch = await experiment.next_batch(5_000)
    await experiment.report_batch(batch.ids[1:], [1] * 500)
    status = await experiment.status()
    assert (status.pulls, status.result, status.wait.blocking_pull_id) == (501, None, batch.ids[0])
    assert f"pull {batch.ids[0]}: report it, release it or expire it" in status.warnings[-1]


@pytest.mark.parametrize(("way", "note"), [("release", "Pulls released: 1."), ("expire", "least favourable")])
async def test_a_dead_workers_pull_can_be_resolved_by_hand(client, way, note):
    experiment = await client.create("x", **USUAL, max_backlog=200)
    lost = await experiment.next()
    batch = await play(experiment, coins({"a": 0, "b": 1}), 1_000)
    assert batch.wait.blocking_pull_id == lost.id
    resolve = getattr(experiment, way)
    with pytest.raises(ConflictError):
        await resolve(batch.ids[0])
    with pytest.raises(NotFoundError):
        await resolve(1)
    assert [await resolve(lost.id), await resolve(lost.id), await experiment.report(lost.id, 1)] == [
        "accepted",
        "duplicate",
        "late",
    ]
    result = await experiment.wait(30)
    assert result.arm == "b"
    assert note in result.certificate.assumptions[-1]


async def test_an_unbounded_reward_has_no_worst_value_to_expire_to(client):
    experiment = await client.create("x", **USUAL | {"reward": Continuous()})
    with pytest.raises(FailedPreconditionError, match="report the pull, or release it"):
        await experiment.expire((await experiment.next()).id)


async def test_worst_case_losses_near_the_tolerance_are_warned_of(client, clock):
    experiment = await client.create("x", **WINDOWED | {"missing": "worst"})
    batch = await experiment.next_batch(1_000)
    kept = [pull for place, pull in enumerate(batch.ids) if place % 50]
    await experiment.report_batch(kept, [0] * len(kept))
    clock.seconds_ahead = 3_601
    await status_once(experiment, lambda status: any("may never come" in warning for warning in status.warnings))
    assert (await experiment.status()).result is None


async def test_discarding_more_of_one_arm_raises_an_alarm_that_reaches_the_certificate(client, clock):
    experiment = await client.create("x", **WINDOWED | {"missing": "discard", "policy": "fixed", "max_pulls": 3_000})
    batch = await experiment.next_batch(3_000)
    kept = [
        pull for place, (pull, arm) in enumerate(zip(batch.ids, batch.arms, strict=True)) if arm == "a" or place % 3
    ]
    await experiment.report_batch(kept, coins({"a": 0.5})(["a"] * len(kept)))
    clock.seconds_ahead = 3_601
    certificate = (await experiment.wait(30)).certificate
    assert (await experiment.status()).sample_ratio_alarm
    assert "Sample-ratio mismatch" in certificate.warnings[0]
    assert any("independent of both arm and outcome" in assumption for assumption in certificate.assumptions)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"window": HOUR}, "missing"),
        ({"missing": 0}, "window"),
        ({"grace": HOUR}, "window"),
        ({"lease": HOUR}, "window"),
        ({"combine": "max"}, "window"),
        ({"window": -HOUR, "missing": 0}, "window"),
        ({"window": 3_600, "missing": 0}, "window"),
        ({"window": HOUR, "missing": 0.5}, "missing"),
        ({"window": HOUR, "missing": 0, "combine": "sum"}, "combine"),
        ({"window": HOUR, "missing": 0, "reward": SubGaussian(1)}, "missing"),
        ({"window": HOUR, "missing": "worst", "reward": Continuous()}, "missing"),
        ({"window": HOUR, "missing": "worst", "reward": Bounded(0, 1), "policy": "lucb"}, "missing"),
    ],
)
async def test_a_rule_that_would_break_the_guarantee_is_refused(client, settings, field):
    with pytest.raises(InvalidArgumentError) as error:
        await client.create("x", **USUAL | settings)
    assert error.value.field == field
    assert not [status async for status in client.list()]


async def test_rewards_that_missed_their_expiry_are_warned_of_on_the_certificate(client, clock):
    experiment = await client.create("x", **WINDOWED)
    start, ids = now(clock), (await experiment.next_batch(4)).ids
    clock.seconds_ahead = 7_200
    await drained(experiment)
    await experiment.report_batch(ids, [1, 1, 1, 0], event_times=[None, start, start + 1.5 * HOUR, None])
    status = await experiment.cancel()
    assert status.warnings == status.result.certificate.warnings
    assert status.warnings[0].startswith("Rewards that came after their pulls had expired: 2.")


async def test_a_partial_sum_that_is_expired_by_hand_is_not_taken_as_final_under_worst(client):
    experiment = await client.create(
        "x", **WINDOWED | {"reward": Bounded(0, 9), "missing": "worst"}, combine="sum", max_pulls=1
    )
    pull = await experiment.next()
    await experiment.report(pull.id, 1)
    await experiment.expire(pull.id)
    assert counted(await experiment.status()) == (0, 0)
