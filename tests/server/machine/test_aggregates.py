import math

import pytest

from stoprule.client import (
    BeatsControl,
    Binary,
    Bounded,
    ConflictError,
    Continuous,
    FailedPreconditionError,
    InvalidArgumentError,
    Sums,
)
from tests.server.machine.helpers import USUAL, counted
from tests.support.embedded import serving

EVEN = {"a": 1, "b": 1}


async def test_a_cohort_counts_once_across_restarts(db):
    day = {"a": Sums(1_000, 100), "b": Sums(1_000, 104)}
    async with serving(db) as server:
        experiment = await server.client.create("x", **USUAL)
        assert await experiment.report_aggregate("mon", weights=EVEN, sums=day) == "accepted"
    async with serving(db) as server:
        experiment = await server.client.experiment("x")
        assert await experiment.report_aggregate("mon", weights=EVEN, sums=day) == "duplicate"
        with pytest.raises(ConflictError, match="'mon'"):
            await experiment.report_aggregate("mon", weights=EVEN, sums=day | {"b": Sums(1_000, 105)})
        assert counted(await experiment.status()) == (2_000, 204)
        await experiment.report_aggregate("tue", weights=EVEN, sums={"a": (9_000, 900), "b": (9_000, 1_200)})
        result = await experiment.wait(30)
        assert (result.arm, result.pulls) == ("b", 20_000)
        assert "cohort" in result.certificate.assumptions[-1]
        assert await experiment.report_aggregate("wed", weights=EVEN, sums=day) == "late"


async def test_cohorts_under_different_weights_are_not_pooled(client):
    experiment = await client.create("x", **USUAL | {"goal": BeatsControl("b", tolerance=1e-3)})
    await experiment.report_aggregate("1", weights={"a": 9, "b": 1}, sums={"a": (9_000, 900), "b": (1_000, 110)})
    await experiment.report_aggregate("2", weights={"a": 1, "b": 9}, sums={"a": (1_000, 20), "b": (9_000, 270)})
    status = await experiment.status()
    assert status.arms[0].raw_mean > 2 * status.arms[1].raw_mean
    assert status.arms[0].mean.value < status.arms[1].mean.value
    assert status.arms[0].lift.value < 0
    assert status.result is None or status.result.outcome == "none"


async def test_a_cohort_waits_behind_an_earlier_pull(client):
    experiment = await client.create("x", **USUAL, max_pulls=10_000)
    batch = await experiment.next_batch(3)
    await experiment.report_aggregate("1", weights=EVEN, sums={"a": (5_000, 0), "b": (5_000, 5_000)})
    assert (await experiment.status()).result is None
    await experiment.report_batch(batch.ids, [0] * 3)
    assert (await experiment.wait(30)).arm == "b"


@pytest.mark.parametrize(
    ("reward", "sums", "weights", "field"),
    [
        (Continuous(), (10, 8, 2), EVEN, "sums['b'].sum_of_squares"),
        (Binary(), (10, 8, 2), EVEN, "sums['b'].sum_of_squares"),
        (Bounded(0, 1), (10, 8, 9), EVEN, "sums['b'].sum_of_squares"),
        (Bounded(0, 1), (10, 8), EVEN, "sums['b'].sum_of_squares"),
        (Bounded(0, 1), (10, 15, 30), EVEN, "sums['b'].sum"),
        (Binary(), (10, 2.5), EVEN, "sums['b'].sum"),
        (Continuous(), (0, 3, 9), EVEN, "sums['b'].sum"),
        (Continuous(), (10, math.nan, 1), EVEN, "sums['b']"),
        (Binary(), (10, 2), {"a": 1, "b": 0}, "weights"),
        (Binary(), (10, 2), {"a": 1}, "weights"),
        (Binary(), None, EVEN, "sums"),
    ],
)
async def test_impossible_sums_are_refused_by_field_and_change_nothing(client, reward, sums, weights, field):
    experiment = await client.create("x", **USUAL | {"reward": reward})
    with pytest.raises(InvalidArgumentError) as error:
        await experiment.report_aggregate("1", weights=weights, sums={"a": (10, 5, 5)} | ({"b": sums} if sums else {}))
    assert error.value.field == field
    assert await experiment.report_aggregate("1", weights=EVEN, sums={"a": (10, 5, 5), "b": (1, 1, 1)}) == "accepted"


async def test_a_policy_that_picks_its_own_pulls_takes_no_cohorts(client):
    experiment = await client.create("x", **USUAL, policy="lucb")
    with pytest.raises(FailedPreconditionError, match='use "auto" or "fixed"'):
        await experiment.report_aggregate("1", weights=EVEN, sums={"a": (1, 1), "b": (1, 1)})
