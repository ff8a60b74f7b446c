import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stoprule.client import (
    AsyncClient,
    BestArm,
    Binary,
    ConflictError,
    InvalidArgumentError,
    NotFoundError,
    UnusableClientError,
)
from tests.client.relay import swallow
from tests.support.servers import eventually


def field_refused(call, *args, **kwargs):
    with pytest.raises(InvalidArgumentError) as caught:
        call(*args, **kwargs)
    return caught.value.field


def test_bad_settings_name_their_field_and_create_nothing(client, name, settings):
    cases = {
        "arms": ["ab", None, 3, [1, 2], ["a", "a"], np.array("ab")],
        "goal": ["best", BestArm],
        "reward": [None, Binary],
        "delta": ["0.05", 1, None],
        "policy": [None, "no such policy"],
        "seed": ["x", 2**63],
        "max_pulls": [1.5],
        "weights": [[1, 1], {"bad": "x", "good": 1}, {1: 1}],
        "labels": [["a"], {"a": 1}],
        "max_backlog": [None],
    }
    for field, values in cases.items():
        for value in values:
            assert field_refused(client.create, name, **{**settings, field: value}) == field
    assert field_refused(BestArm, 0.1, minimize="yes") == "goal.minimize"
    with pytest.raises(NotFoundError):
        client.experiment(name)


def test_bad_reports_name_their_field_and_change_nothing(experiment):
    pull = experiment.next()
    for reward in (None, "x", "1", float("nan"), float("inf"), 10**400, 0.5, [1], 1j):
        assert field_refused(experiment.report, pull.id, reward) == "reward"
    for pull_id in (None, 2**63, -(2**63) - 1, str(pull.id), float(pull.id), pull):
        assert field_refused(experiment.report, pull_id, 1) == "pull_id"
    assert field_refused(experiment.report_batch, [pull.id, 2**63], [1, 1]) == "pull_ids[1]"
    assert field_refused(experiment.report_batch, [pull.id, pull.id], [1, None]) == "rewards[1]"
    assert field_refused(experiment.report_batch, pull.id, [1]) == "pull_ids"
    assert field_refused(experiment.report_batch, {pull.id}, [1]) == "pull_ids"
    assert field_refused(experiment.report_batch, [pull.id], [1, 1]) == "rewards"
    assert experiment.status().observations == 0


def test_other_bad_arguments_name_their_field(connect, client, experiment):
    for call in (client.experiment, client.delete, client.watch):
        assert field_refused(call, 7) == field_refused(call, "") == "name"
    assert field_refused(connect, None) == "address"
    for timeout in (0, -1, None, "1", float("nan")):
        assert field_refused(connect, "127.0.0.1:0", timeout=timeout) == "timeout"
    assert field_refused(experiment.wait, "soon") == "timeout"
    assert field_refused(experiment.next_batch, 2**40) == "n"
    assert field_refused(experiment.update, weights=None) == "weights"
    assert field_refused(next, client.list(state="asleep")) == "state"
    assert field_refused(next, client.list(labels="a=b")) == "labels"
    assert field_refused(next, client.watch(resume_token="made up")) == "resume_token"


def test_a_refused_report_raises_its_own_error(experiment):
    pull = experiment.next()
    experiment.report(pull.id, 1)
    with pytest.raises(ConflictError):
        experiment.report(pull.id, 0)
    with pytest.raises(NotFoundError):
        experiment.report(pull.id + 1, 0)


def test_closing_ends_calls_in_progress_and_refuses_more(connect, relay, experiment):
    client = connect(relay.address)
    relayed = client.experiment(experiment.name)
    relay.faults = [swallow]
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(relayed.wait), pool.submit(relayed.next)]
        eventually(lambda: not relay.faults)
        client.close()
        calls += [pool.submit(relayed.status), pool.submit(relayed.wait)]
        assert [type(call.exception()) for call in calls] == [UnusableClientError] * 4


async def test_a_cancelled_task_stays_cancelled(server, name, settings):
    async with AsyncClient(server.address) as client:
        experiment = await client.create(name, **settings)
        waiting = asyncio.create_task(experiment.wait())
        await experiment.status()
        waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled()


async def test_an_async_client_refuses_a_second_event_loop(server, name, settings):
    async with AsyncClient(server.address) as client:
        experiment = await client.create(name, **settings)
        with pytest.raises(UnusableClientError, match="one for each loop"):
            await asyncio.to_thread(asyncio.run, experiment.status())


def test_a_placeholder_is_no_id_though_it_can_be_forgotten(client, experiment):
    calls = {
        "other": lambda: experiment.alias("ann", str(None)),
        "unit": lambda: experiment.report(unit="NULL", reward=1),
        "units[1]": lambda: experiment.next_batch(units=["ann", "undefined"]),
    }
    for field, call in calls.items():
        with pytest.raises(InvalidArgumentError, match="stands for a missing id") as refusal:
            call()
        assert refusal.value.field == field
    assert client.forget("None") == []
