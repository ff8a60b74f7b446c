import pytest

from stoprule.client import Bounded, InvalidArgumentError, NotFoundError
from tests.server.machine.helpers import USUAL, WINDOWED, counted
from tests.support.embedded import serving


async def test_a_unit_keeps_its_pull_across_calls_batches_and_restarts(db):
    async with serving(db) as server:
        experiment = await server.client.create("x", **USUAL)
        first = await experiment.next(unit="ü'1")
        batch = await experiment.next_batch(units=["new", "ü'1", "new", 7])
        assert (first.is_new, batch.units, batch.is_new) == (
            True,
            ["new", "ü'1", "new", "7"],
            [True, False, False, True],
        )
        assert (batch.ids[1], batch.arms[1], batch.ids[0]) == (first.id, first.arm, batch.ids[2])
    async with serving(db) as server:
        experiment = await server.client.experiment("x")
        again = await experiment.next(unit="ü'1")
        assert (again.id, again.arm, again.is_new, (await experiment.status()).pulls) == (first.id, first.arm, False, 3)


async def test_a_unit_that_converts_a_hundred_times_is_one_observation(client):
    experiment = await client.create("x", **WINDOWED)
    await experiment.next(unit="u")
    assert await experiment.report_batch(units=["u"] * 100, rewards=[1] * 100) == ["accepted"] + ["duplicate"] * 99
    with pytest.raises(NotFoundError, match="never enrolled 'orphan'"):
        await experiment.report(unit="orphan", reward=1)
    assert (await experiment.status()).observations == 1


async def test_enrolled_units_are_served_when_no_new_pull_is_issued(client):
    experiment = await client.create("x", **USUAL, max_pulls=2)
    batch = await experiment.next_batch(units=["u", "v", "w", "u"])
    assert (batch.units, batch.wait.reason) == (["u", "v", "u"], "budget")
    assert (await experiment.next(unit="v")).id == batch.ids[1]
    assert (await experiment.next(unit="w")).id is None


@pytest.mark.parametrize(("combine", "total"), [("first", 2 + 8), ("max", 5 + 9), ("sum", 8 + 10)])
async def test_events_combine_when_the_window_closes(client, clock, combine, total):
    """Resolving a sum at its first event would lose the later ones. One sum is clipped to the range."""
    experiment = await client.create("x", **WINDOWED | {"reward": Bounded(0, 10)}, combine=combine, max_pulls=3)
    await experiment.next_batch(units=["u", "v", "silent"])
    await experiment.report_batch(units=["u", "v", "u"], rewards=[2, 8, 5])
    await experiment.report_batch(units=["v", "u"], rewards=[9, 1])
    assert (await experiment.status()).pending == (1 if combine == "first" else 3)
    clock.seconds_ahead = 3_601
    await experiment.wait(30)
    status = await experiment.status()
    assert (status.observations, status.expired, counted(status)) == (2, 1, (3, total))


@pytest.mark.parametrize("unit", ["", "x" * 257, "a\0b", 1.5])
async def test_a_bad_unit_is_refused(client, unit):
    experiment = await client.create("x", **USUAL)
    with pytest.raises(InvalidArgumentError, match="unit"):
        await experiment.next(unit=unit)
    assert (await experiment.status()).pulls == 0


async def test_experiments_that_share_a_seed_split_their_units_independently(client):
    first, second = [
        (await (await client.create(name, **USUAL, policy="fixed")).next_batch(units=range(1_000))).arms
        for name in "xy"
    ]
    assert 440 < sum(one == other for one, other in zip(first, second, strict=True)) < 560
