"""A forgotten id is in no row, file or later backup, and nothing else changes."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import grpc
import pytest

from stoprule.client import AsyncClient, InvalidArgumentError, NotFoundError, PermissionDeniedError
from stoprule.server.store import catalog, erasure, schema
from stoprule.server.store.copies import back_up
from stoprule.v1.pulls_pb2 import NextBatchRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.release.checks import verified
from tests.server.store.test_formats import direct
from tests.support.embedded import SETTINGS, finish, serving

ANN, COOKIE, BOB = "private-ann", "private-cookie", "bob-who-stays"
HOUR = timedelta(hours=1)
LEASED = SETTINGS | {"window": HOUR, "missing": 0, "lease": HOUR}


def rows(db):
    return repr([direct(db, f"SELECT * FROM {table}") for table in (*schema.SMALL_TABLES, *schema.LARGE_TABLES)])


async def test_the_id_goes_from_everywhere_and_the_pull_stays(db, tmp_path, monkeypatch):
    monkeypatch.setattr(erasure, "_EXPERIMENTS_AT_ONCE", 2)
    async with serving(db) as server:
        client = server.client
        done = await client.create("done", **SETTINGS)
        batch = await done.next_batch(units=[COOKIE, BOB])
        await done.alias(ANN, COOKIE)
        await done.report_batch(units=[ANN, BOB], rewards=[1, 0])
        await finish(done)
        await (await client.create("other", **SETTINGS)).next(BOB)
        tested = await client.create("tested", **SETTINGS, overrides={ANN: "b"})
        await tested.update(overrides={ANN: "b", BOB: "a"})
        await tested.next_batch(units=[ANN, "x"])
        await (await client.create("held", **LEASED)).report(unit=ANN, reward=1)
        running = await client.create("running", **SETTINGS)
        pull, export = await running.next(ANN), await done.export()
        await running.alias(ANN, COOKIE)
        assert ANN in rows(db)

        assert await client.forget(ANN) == ["done", "tested", "held", "running"]
        assert ("private-" in rows(db), BOB in rows(db)) == (False, True)
        if "://" not in db:
            back_up(Path(db), tmp_path / "backup.db")
            assert [file.name for file in tmp_path.iterdir() if b"private-" in file.read_bytes()] == []
        assert await client.forget(ANN) == []
        assert ((await tested.status()).overrides, (await tested.status()).overridden) == ({BOB: "a"}, 1)
        kept = [(row.pull_id, row.unit, row.reward) async for row in done.export_pulls()]
        assert kept[:2] == [(batch.ids[0], None, 1), (batch.ids[1], BOB, 0)]
        assert await done.export() == export
        assert verified(export, tmp_path)["arm"] == "b"
        with pytest.raises(NotFoundError):
            await running.report(unit=COOKIE, reward=1)
        assert (await running.next(ANN)).id > pull.id
        with pytest.raises(InvalidArgumentError, match="unit"):
            await client.forget("")


async def test_a_retry_still_gets_its_first_reply(tmp_path):
    async with serving(tmp_path / "x.db") as server, grpc.aio.insecure_channel(server.address) as channel:
        experiment = await server.client.create("x", **SETTINGS, overrides={"qa": "a"})
        many = [str(number) for number in range(2_500)]  # They are done in parts.
        asked = [[ANN, BOB], ["qa", ANN, "new", ANN], [*many, "qa", ANN]]
        requests = [NextBatchRequest(name="x", request_id=str(at), units=units) for at, units in enumerate(asked)]
        send = ExperimentServiceStub(channel).NextBatch
        first = [await send(request) for request in requests]
        await server.client.forget(ANN)
        assert [await send(request) for request in requests] == first
        assert (first[1].units, first[1].overrides) == ([ANN, "new", ANN], {"qa": "a"})
        assert (await experiment.status()).pulls == 2_503
        assert (first[2].units, first[2].overrides) == ([*many, ANN], {"qa": "a"})


async def test_rows_that_wait_to_be_cleared_and_unreadable_experiments_lose_it_too(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "empty_trash", lambda *_: False)
    db = str(tmp_path / "x.db")
    async with serving(db) as server:
        for name in ("deleted", "broken"):
            await (await server.client.create(name, **SETTINGS, overrides={COOKIE: "a"})).next(ANN)
        await server.client.delete("deleted")
    direct(db, "UPDATE experiments SET progress = x'c1'")
    async with serving(db) as server:
        assert await server.client.forget(ANN) == await server.client.forget(COOKIE) == ["broken"]
    assert "private-" not in rows(db)


async def test_a_reader_delays_the_emptying_of_the_log_and_no_call(tmp_path):
    db = tmp_path / "x.db"
    async with serving(db) as server:
        experiment = await server.client.create("x", **SETTINGS)
        await experiment.next(ANN)
        with closing(sqlite3.connect(db, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM units").fetchall()
            await server.client.forget(ANN)
            assert ANN.encode() in (tmp_path / "x.db-wal").read_bytes()
        for _ in range(5):
            await experiment.next()
        assert ANN.encode() not in (tmp_path / "x.db-wal").read_bytes()


async def test_only_an_admin_exports_or_forgets_and_only_within_its_prefix(tmp_path, tokens):
    async with serving(tmp_path / "x.db", tokens=tokens) as server:
        clients = {
            who: AsyncClient(server.address, token=f"token-for-tests-{who}") for who in ("admin", "shop", "read")
        }
        for name in ("shop_é/cart", "blog"):
            await (await clients["admin"].create(name, **SETTINGS)).next(ANN)
        with pytest.raises(PermissionDeniedError):
            await anext((await clients["read"].experiment("blog")).export_pulls())
        with pytest.raises(PermissionDeniedError):
            await clients["read"].forget(ANN)
        assert await clients["shop"].forget(ANN) == ["shop_é/cart"]
        assert await clients["admin"].forget(ANN) == ["blog"]
        for client in clients.values():
            await client.close()
