import asyncio
import math

import pytest

from stoprule import policies
from stoprule.client import AsyncClient, BeatsControl, BestArm, Binary, Continuous, InvalidArgumentError, Lift, Spread
from stoprule.client.calls.plan_call import plan
from stoprule.server.api.planner_service import PlannerService
from stoprule.v1.planner_pb2 import PlanRequest
from stoprule.wire.types.failures import UnavailableError

KIND = {"goal": {"best_arm": {}}, "reward": {"binary": {}}}


def slow(seed):
    return plan(None, Lift(0.5, 1e-6), goal=BestArm(), reward=Binary(), runs=1000, seed=seed).request


def test_the_server_plans_as_the_library_does(client):
    means = {"<b>": Spread(3, 2), "a": Spread(1, 1)}
    settings = {"goal": BestArm(), "reward": Continuous(), "daily_traffic": 5, "max_pulls": 50, "runs": 2}
    forecast = client.plan(means, **settings)
    assert forecast == policies.plan(means, **settings)
    assert (list(forecast.means), forecast.costs[0].median_days) == (["<b>", "a"], math.inf)


async def test_the_asyncio_client_plans_from_a_lift(server):
    settings = {"goal": BeatsControl("old"), "reward": Binary(), "policies": ()}
    async with AsyncClient(server.address) as client:
        assert await client.plan(Lift(0.05, 0.01), **settings) == policies.plan(Lift(0.05, 0.01), **settings)


def test_a_policy_that_does_not_fit_is_refused_by_the_server(client):
    with pytest.raises(InvalidArgumentError, match="policy: 'magic' is not one of"):
        client.plan(Lift(0.05, 0.01), goal=BestArm(), reward=Binary(), policies=["magic"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "either means or lift"),
        ({"means": [{"arm": "a"}]}, "means.mean: is required"),
        ({"means": [{"arm": "a", "mean": 0}] * 2}, "duplicate"),
        ({"lift": {"baseline": 0.5}}, "means.lift: is required"),
        ({"lift": {"baseline": 0.5, "lift": 0.1, "arms": 1001}}, "at most 1,000 arms"),
        ({"lift": {"baseline": 0.5, "lift": 0.1}, "runs": 1001}, "at most 1,000 runs"),
        ({"lift": {"baseline": 0.5, "lift": 0.1}, "policies": ["auto"] * 17}, "at most 16 policies"),
    ],
)
async def test_bad_and_oversized_requests_are_refused(fields, message):
    with pytest.raises(InvalidArgumentError, match=message):
        await PlannerService().Plan(PlanRequest(**KIND, **fields))


async def test_a_long_plan_is_ended_and_its_retry_takes_no_place_of_its_own():
    service = PlannerService(seconds=0.05)
    ends = await asyncio.gather(*(service.Plan(slow(seed)) for seed in (1, 1, 2, 3)), return_exceptions=True)
    assert list(map(type, ends)) == [*[InvalidArgumentError] * 3, UnavailableError]
    assert "more than the server's 0.05 s" in str(ends[0])


async def test_closing_ends_the_plans_in_progress():
    service = PlannerService(seconds=3600)
    call = asyncio.create_task(service.Plan(slow(1)))
    await asyncio.sleep(0.05)
    await service.close()
    with pytest.raises(asyncio.CancelledError):
        await call
