"""Who changed what: each real change is recorded once, with its cause, and nothing else is."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import grpc
import pytest

from stoprule.client import AsyncClient, BeatsControl, InvalidArgumentError, StopruleError
from stoprule.server.auth.tokens import Tokens
from stoprule.server.store import copies, history_rows
from stoprule.server.store.experiment_rows import ExperimentRows
from stoprule.v1.history_pb2 import ListChangesRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.v1.steering_pb2 import PauseExperimentRequest
from tests.cli.running import Cli
from tests.release.checks import thaw, verified
from tests.release.pins import FOLDER
from tests.server.driving import refusal
from tests.support.embedded import SETTINGS, Clock, fetch, finish, serving, soon
from tests.support.postgres import sql

FIXED = SETTINGS | {"goal": BeatsControl("a"), "policy": "fixed", "weights": {"a": 1, "b": 1}}
NAMES = {"ann": "Ann <b>", "bob": "bob"}


@pytest.fixture
def named_tokens(tmp_path):
    entries = (f'token = "secret-token-of-{who}"\nname = "{name}"' for who, name in NAMES.items())
    path = tmp_path / "named.toml"
    path.write_text("".join(f'[[tokens]]\n{entry}\nscopes = ["admin"]\n' for entry in entries))
    return path


def count_rows(db):
    query = "SELECT count(*) FROM history"
    if "://" in db:
        return sql(db, query)[0][0]
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(query).fetchone()[0]


async def entries(experiment):
    return [(each.actor, each.action, each.before, each.after) for each in await experiment.history()]


async def actions(experiment):
    return [each.action for each in await experiment.history()]


async def test_a_whole_life_is_recorded_once_though_each_call_is_repeated(db, named_tokens, tmp_path):
    async with (
        serving(db, tokens=named_tokens) as server,
        AsyncClient(server.address, token="secret-token-of-ann") as ann,
        AsyncClient(server.address, token="secret-token-of-bob") as bob,
    ):
        started = datetime.now(UTC)
        hers, his = [await who.create("x", **FIXED, max_arms=3, overrides={"tester-1": "b"}) for who in (ann, bob)]

        async def twice(call, *arguments, **options):
            for _ in range(2):
                await call(*arguments, **options)

        await twice(his.update, weights={"a": 1, "b": 3}, traffic=1, hold_expiry=False)
        await twice(hers.update, overrides={"tester-2": "b"})
        await twice(ann.forget, "tester-2")
        await twice(his.pause)
        await twice(hers.resume)
        await twice(hers.add_arm, "c")
        await twice(his.retire, "c")
        await twice(his.retire, "c", now=True)
        with pytest.raises(InvalidArgumentError):
            await his.update(traffic=0.5, caps={"nobody": 0.5})
        result = await finish(his)
        await twice(hers.rollout, "b", 0.1)
        await twice(hers.rollout, "b", 0.2)
        await his.cancel()
        await twice(his.prune)

        her, first, second = NAMES["ann"], {"arm": "b", "holdout": 0.1}, {"arm": "b", "holdout": 0.2}
        even, uneven = {"a": 1, "b": 1}, {"a": 1, "b": 3}
        added = {"arms": {"c": "running"}, "weights": uneven | {"c": 2}}
        ending = {"state": "finished", "outcome": "arm", "arm": "b", "pulls": result.pulls}
        assert await entries(hers) == [
            (her, "created", {}, {"weights": even, "traffic": 1, "overrides": 1}),
            ("bob", "updated", {"weights": even}, {"weights": uneven}),
            (her, "updated", {"overrides": 1}, {"overrides": 1}),
            (her, "updated", {"overrides": 1}, {"overrides": 0}),
            ("bob", "paused", {"paused": False}, {"paused": True}),
            (her, "resumed", {"paused": True}, {"paused": False}),
            (her, "arm_added", {"arms": {}, "weights": uneven}, added),
            ("bob", "arm_retired", {"arms": {"c": "running"}}, {"arms": {"c": "retired"}}),
            ("bob", "arm_retired", {"arms": {"c": "retired"}}, {"arms": {"c": "withdrawn"}}),
            ("stoprule", "finished", {"state": "running"}, ending),
            (her, "rolled_out", {"rollout": None, "measuring": False}, {"rollout": first, "measuring": True}),
            (her, "rolled_out", {"rollout": first}, {"rollout": second}),
            ("bob", "stopped_measuring", {"measuring": True}, {"measuring": False}),
            ("bob", "pruned", {"pulls": "kept"}, {"pulls": "pruned"}),
        ]
        times = [started, *(each.time for each in await hers.history()), datetime.now(UTC)]
        assert times == sorted(times)

        export = await hers.export()
        assert len(json.loads(export)["history"]) == 14
        assert verified(export, tmp_path)["arm"] == "b"
        _, page, _ = await fetch(server, "/experiment?name=x", headers={"Authorization": "Bearer secret-token-of-bob"})
        assert not re.search("tester-|secret-token|Ann <b>", page)
        assert not re.search("tester-|secret-token", export)
        assert "Ann &lt;b&gt;" in page
        traffic = page[page.index('id="traffic"') : page.index('id="health"')]
        assert "Updated by bob; weights: (a=1, b=1) to (a=1, b=3)</title>" in traffic


async def test_a_result_that_the_clock_causes_is_recorded_once_by_two_replicas(postgres):
    url, clock = postgres.new_store(), Clock()
    async with serving(url, clock) as first, serving(url, clock):
        experiment = await first.client.create("x", **SETTINGS, deadline=timedelta(hours=1))
        clock.seconds_ahead = 7_200
        await experiment.wait(60)
        created, finished = await experiment.history()
        assert (created.actor, finished.actor, finished.after["outcome"]) == ("", "stoprule", "inconclusive")
        assert finished.time - created.time >= timedelta(hours=2)


async def test_a_late_retry_and_a_failed_commit_add_nothing(db, monkeypatch):
    async with serving(db) as server, grpc.aio.insecure_channel(server.address) as channel:
        experiment, pause = await server.client.create("x", **SETTINGS), ExperimentServiceStub(channel).PauseExperiment
        for _ in range(2):
            await pause(PauseExperimentRequest(name="x", request_id="once"))
            await experiment.resume()
        with monkeypatch.context() as patch:
            patch.setattr(ExperimentRows, "save", lambda *_: 1 / 0)
            with pytest.raises(StopruleError, match="nothing was changed"):
                await experiment.pause()
        await experiment.cancel()
        await experiment.cancel()
        assert await actions(experiment) == ["created", "paused", "resumed", "cancelled"]


async def test_a_long_history_is_read_whole_in_pages_and_goes_with_its_experiment(db, monkeypatch, tmp_path):
    monkeypatch.setattr(history_rows, "_BYTES_AT_ONCE", 300)
    async with serving(db) as server:
        experiment, shares = await server.client.create("x", **SETTINGS), [step / 20 for step in range(1, 21)]
        for share in shares:
            await experiment.update(traffic=share)
        await finish(experiment)
        assert [each.after["traffic"] for each in (await experiment.history())[1:-1]] == shares
        export = await experiment.export()
        assert [each["after"]["traffic"] for each in json.loads(export)["history"][1:-1]] == shares
        assert verified(export, tmp_path)["arm"] == "b"
        assert re.search(r"the latest \d of 22 changes", (await fetch(server, "/experiment?name=x"))[1])

        await experiment.delete()
        assert await actions(await server.client.create("x", **SETTINGS)) == ["created"]
        await soon(lambda: count_rows(db) == 1)


def test_the_api_pages_it_and_the_command_prints_it(server, client, stub, name):
    experiment = client.create(name, **SETTINGS)
    experiment.update(traffic=0.25, floors={"a": 0.1})
    experiment.pause()
    first = stub.ListChanges(ListChangesRequest(name=name, page_size=2))
    last = stub.ListChanges(ListChangesRequest(name=name, page_token=first.next_page_token))
    assert (len(first.changes), len(last.changes), last.next_page_token) == (2, 1, "")
    refusal("INVALID_ARGUMENT", stub.ListChanges, ListChangesRequest(name=name, page_token="x"))
    refusal("INVALID_ARGUMENT", stub.ListChanges, ListChangesRequest(name=name, page_size=-1))
    refusal("NOT_FOUND", stub.ListChanges, ListChangesRequest(name=name, uid="another"))
    cli = Cli(server.address)
    assert re.search(
        r"\(no name\) +updated +floors: none to \(a=0.1\); traffic: 1 to 0.25", cli("history", name).stdout
    )
    assert cli.json("history", name)["changes"][1]["after"] == {"floors": {"a": 0.1}, "traffic": 0.25}


async def test_a_backup_and_a_transfer_keep_it(postgres, tmp_path):
    store, backup, url = tmp_path / "stoprule.db", tmp_path / "backup.db", postgres.new_store()
    async with serving(store) as server:
        experiment = await server.client.create("x", **SETTINGS)
        await experiment.pause()
        kept = await experiment.history()
        copies.back_up(store, backup)
    copies.transfer(backup, url)
    async with serving(url) as server:
        experiment = await server.client.experiment("x")
        await experiment.resume()
        *earlier, resumed = await experiment.history()
        assert (earlier, resumed.action) == (kept, "resumed")


@pytest.mark.parametrize("release", [1, 2])
async def test_an_experiment_of_a_release_says_where_its_history_begins(release, db, tmp_path):
    thaw(FOLDER / f"format-{release}.db.xz", db, tmp_path)
    started = datetime.now(UTC)
    async with serving(db) as server:
        statuses = [status async for status in server.client.list()]
        assert statuses
        for status in statuses:
            created, upgraded, *_ = await (await server.client.experiment(status.name)).history()
            assert (created.time, created.actor, created.action) == (status.create_time, "", "created")
            assert (upgraded.action, upgraded.time > started) == ("upgraded", True)


@pytest.mark.parametrize("name", ['""', '"stoprule"', "7", '"a\\nb"', f'"{"n" * 257}"', '"my secret-token-of-ann"'])
def test_a_tokens_name_is_plain_text_and_no_secret(name, tmp_path):
    path = tmp_path / "tokens.toml"
    path.write_text(f'[[tokens]]\ntoken = "secret-token-of-ann"\nscopes = ["admin"]\nname = {name}\n')
    with pytest.raises(InvalidArgumentError, match=r"entry 1 .* name") as caught:
        Tokens(path)
    assert "secret-token" not in str(caught.value)
