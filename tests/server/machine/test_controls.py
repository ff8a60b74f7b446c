"""Pausing, cancelling, retiring, floors and caps, and the experiment's times."""

import json

import pytest

from stoprule.client import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Continuous,
    ExperimentWarning,
    FailedPreconditionError,
    InvalidArgumentError,
    NoWorseThan,
)
from tests.server.driving import coins
from tests.server.machine.helpers import HOUR, USUAL, now, play

B_WINS = {"a": 0, "b": 1}


async def test_a_pause_issues_nothing_and_loses_nothing(client):
    experiment = await client.create("x", **USUAL)
    first = await experiment.next(unit="u")
    assert (await experiment.pause()).state == "paused"
    waiting = await experiment.next()
    assert (waiting.id, waiting.reason, (await experiment.next(unit="u")).id) == (None, "paused", first.id)
    assert await experiment.report(first.id, 1) == "accepted"
    assert [status.name async for status in client.list(state="paused")] == ["x"]
    assert (await experiment.resume()).state == "running"
    assert (await experiment.next()).is_new


async def test_cancelling_certifies_nothing_and_is_final(client):
    experiment = await client.create("x", **USUAL)
    pull = await experiment.next()
    result = (await experiment.cancel()).result
    assert (result.outcome, result.certificate.evidence) == ("cancelled", ())
    assert (await experiment.cancel()).result == (await experiment.next()).result == result
    assert await experiment.report(pull.id, 1) == "late"
    with pytest.raises(FailedPreconditionError):
        await experiment.resume()


@pytest.mark.parametrize("policy", ["auto", "fixed"])
@pytest.mark.parametrize("goal", [AboveThreshold(0.5, 0.05), BeatsControl("a", 0.1, 0.05), BestArm(0.05)], ids=str)
async def test_retiring_the_only_good_arm_never_gives_none_or_another_arm(client, goal, policy):
    experiment = await client.create("x", **USUAL | {"arms": ["a", "b", "c"], "goal": goal}, policy=policy)
    measure, in_flight = coins({"a": 0.3, "b": 0.1, "c": 0.7}), await experiment.next_batch(8)
    assert (await experiment.retire("c")).arms[2].retired
    await experiment.report_batch(in_flight.ids, measure(in_flight.arms))
    while not (batch := await play(experiment, measure, 100)).result:
        assert "c" not in batch.arms
    assert batch.result.outcome == "inconclusive"
    assert "retired" in batch.result.certificate.claim
    assert batch.fallback_arm != "c"


async def test_a_unit_leaves_a_retired_arm_once_its_reward_is_in(client):
    experiment = await client.create("x", **USUAL | {"arms": ["a", "b", "c"]})
    pull = await experiment.next(unit="u")
    await experiment.retire(pull.arm)
    assert (await experiment.next(unit="u")).arm == pull.arm
    await experiment.report(unit="u", reward=0)
    assert (await experiment.next(unit="u")).arm != pull.arm


async def test_floors_and_caps_hold_in_every_epoch(client):
    rates = {"control": 0.3, "good": 0.4, "c": 0.05, "d": 0.05, "e": 0.05}
    floors = dict.fromkeys(rates, 0.02) | {"control": 0.2}
    experiment = await client.create(
        "x", **USUAL | {"arms": rates, "goal": AboveThreshold(0.35, 0.01)}, floors=floors, caps={"good": 0.5}
    )
    measure = coins(rates)
    while not (await play(experiment, measure, 100)).result:
        pass
    shares = [epoch["shares"] for epoch in json.loads(await experiment.export())["epochs"]]
    assert all(share >= floor for epoch in shares for share, floor in zip(epoch, floors.values(), strict=True))
    assert max(epoch[1] for epoch in shares) == 0.5
    assert min(epoch[0] for epoch in shares) == 0.2


async def test_new_limits_apply_from_the_next_pull_and_impossible_ones_change_nothing(client):
    experiment = await client.create("x", **USUAL, caps={"b": 0.5})
    await experiment.next()
    for change, field in [({"floors": {"a": 0.7, "b": 0.4}}, "floors"), ({"caps": {"a": 0.3, "b": 0.3}}, "caps")]:
        with pytest.raises(InvalidArgumentError, match=f"^{field}"):
            await experiment.update(**change)
    with pytest.raises(InvalidArgumentError, match="leave room for only"):
        await experiment.retire("a")
    status = await experiment.update(floors={"a": 1})
    assert (status.floors, status.caps) == ({"a": 1}, {"b": 0.5})
    assert set((await experiment.next_batch(50)).arms) == {"a"}


async def test_an_early_answer_waits_for_the_minimum_duration_while_traffic_goes_on(client, clock):
    experiment = await client.create("x", **USUAL, min_duration=HOUR)
    await play(experiment, coins(B_WINS), 200)
    assert set((await play(experiment, coins(B_WINS), 200)).arms) == {"a", "b"}
    status = await experiment.status()
    assert (status.result, status.progress) == (None, 1)
    clock.seconds_ahead = 3_601
    assert (await experiment.wait(30)).arm == "b"


@pytest.mark.parametrize(("rates", "outcome"), [(B_WINS, "arm"), ({"a": 0, "b": 0}, "inconclusive")])
async def test_a_deadline_stops_the_issuing_and_waits_for_the_rewards(client, clock, rates, outcome):
    experiment = await client.create("x", **USUAL, deadline=now(clock) + HOUR)
    batch = await experiment.next_batch(50)
    clock.seconds_ahead = 3_601
    assert (await experiment.next()).reason == "deadline"
    await experiment.report_batch(batch.ids, coins(rates)(batch.arms))
    assert (await experiment.wait(30)).outcome == outcome


async def test_a_deadline_ends_an_idle_experiment_with_no_call(client, clock):
    experiment = await client.create("x", **USUAL, deadline=HOUR)
    clock.seconds_ahead = 3_601
    assert (await experiment.wait(30)).certificate.claim == "Nothing is certified: the deadline passed."


async def test_impossible_times_and_unsteerable_policies_are_refused(client, clock):
    for settings, field in [
        ({"deadline": now(clock) - HOUR}, "deadline"),
        ({"deadline": now(clock).replace(tzinfo=None) + HOUR}, "deadline"),
        ({"deadline": HOUR, "min_duration": 2 * HOUR}, "deadline"),
        ({"floors": {"a": 0.6, "b": 0.6}}, "floors"),
        ({"floors": {"z": 0.1}}, "floors"),
        ({"caps": {"a": 20}}, "caps"),
        ({"floors": {"a": 0.1}, "policy": "lucb"}, "floors"),
    ]:
        with pytest.raises(InvalidArgumentError, match=f"^{field}"):
            await client.create("x", **USUAL | settings)


async def test_the_status_tracks_the_way_to_the_answer(client):
    experiment = await client.create("x", **USUAL | {"goal": BeatsControl("a", tolerance=0.02)}, delta=1e-12)
    measure, seen = coins({"a": 0.3, "b": 0.4}), []
    while not (await play(experiment, measure, 200)).result:
        seen.append(await experiment.status())
    status = seen[len(seen) // 2]
    end = await experiment.status()
    assert 0 < status.progress < 1 == end.progress
    assert (end.pulls - status.pulls) / 4 < status.pulls_left < (end.pulls - status.pulls) * 4
    assert status.arms[0].lift is None
    assert status.arms[1].mean.low < 0.4 < status.arms[1].mean.high
    assert status.arms[1].lift.low < 0 <= end.arms[1].lift.low < 0.1 < end.arms[1].lift.high
    assert sum(arm.share for arm in end.arms) == pytest.approx(1)


@pytest.mark.usefixtures("first_version")
async def test_version_1_withholds_an_effect_that_wears_off_within_the_minimum_duration(client, clock):
    experiment = await client.create("x", **USUAL | {"goal": BeatsControl("a", tolerance=0.01)}, min_duration=HOUR)
    await play(experiment, coins(B_WINS), 60)
    await play(experiment, coins({"a": 1, "b": 0.5}), 2_000)
    clock.seconds_ahead = 3_601
    await experiment.next()
    status = await experiment.status()
    assert status.result is None
    assert "evidence that has faded" in " ".join(status.warnings)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"policy": "fixed", "weights": {"a": 1, "b": 0}}, "weight of 'b' is 0"),
        ({"goal": NoWorseThan("a", 0.01, 0.5)}, "above `by`"),
    ],
)
async def test_settings_that_may_not_end_usefully_are_warned_of(client, settings, warning):
    with pytest.warns(ExperimentWarning, match=warning):
        await client.create("x", **USUAL | settings)


async def test_no_pulls_left_are_estimated_during_a_warm_up(client):
    experiment = await client.create("x", **USUAL | {"reward": Continuous()})
    await play(experiment, coins({"a": 0.1, "b": 0.9}), 150)
    assert (await experiment.status()).pulls_left is None
