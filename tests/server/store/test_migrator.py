"""A migration with data steps: each row once, from any replica, and no call served until it is done."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import grpc
import pytest

from stoprule.client import AsyncClient, DataLossError, InvalidArgumentError, UnavailableError
from stoprule.server.app import LIVENESS, Config, Server
from stoprule.server.store import migrator, schema
from stoprule.server.store.addresses import connect, open_database
from stoprule.server.store.data_steps.steps import execute, rewrite
from stoprule.server.store.database import StoreError
from stoprule.v1.service_pb2 import ListExperimentsRequest
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from tests.server.store.test_copies import complaint, contents, run
from tests.server.store.test_formats import FORMAT, direct, next_release
from tests.support.embedded import SETTINGS, Clock, fetch, health_is, is_serving, serving, soon

EPOCHS = [(experiment, number) for experiment in (1, 2, 3) for number in range(30)]
MARKING = schema.Migration(
    "CREATE TABLE scaffold (id {key})",
    steps=(
        rewrite("epochs", "plan", lambda plan: plan + b"1", key=("experiment", "number")),
        execute("DROP TABLE scaffold"),
        rewrite("epochs", "plan", lambda plan: plan + b"2", key=("experiment", "number")),
    ),
)
"""A row that it converted twice, or in the wrong order, would show."""


@pytest.fixture(autouse=True)
def smallest_transactions(monkeypatch):
    monkeypatch.setattr(migrator, "TRANSACTION_SECONDS", 0)


def fill(db):
    with closing(open_database(db)) as database:
        database.begin()
        database.insert("epochs", ("experiment", "number", "plan"), [(*key, b"0") for key in EPOCHS])
        database.commit()


def take_turns(db, count):
    with closing(connect(db)) as database:
        return [migrator.take_turn(database) for _ in range(count)][-1]


def assert_marked_once(db):
    assert direct(db, "SELECT plan, count(*) FROM epochs GROUP BY plan") == [(b"012", len(EPOCHS))]
    assert not {"scaffold", "migrating"} & contents(db).keys()


def test_it_goes_on_after_every_transaction_and_shuts_the_release_before_out_from_the_first(db):
    fill(db)
    for _ in range(11):
        with next_release(MARKING):
            assert not take_turns(db, 1).is_finished
        with pytest.raises(StoreError, match=f"has format {FORMAT + 1}"):
            open_database(db)
    with next_release(MARKING):
        assert take_turns(db, 1).is_finished
        assert_marked_once(db)


def test_a_later_format_waits_for_the_steps_of_the_one_before(db):
    fill(db)
    with next_release(MARKING):
        take_turns(db, 2)
        with next_release(schema.Migration("ALTER TABLE epochs RENAME COLUMN plan TO intent")):
            open_database(db).close()
    assert direct(db, "SELECT DISTINCT intent FROM epochs") == [(b"012",)]


def test_replicas_that_start_together_convert_each_row_once(postgres):
    fill(url := postgres.new_store())
    with next_release(MARKING):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: open_database(url).close(), range(4)))
        assert_marked_once(url)


async def test_a_running_replica_of_the_release_before_writes_nothing_to_a_half_migrated_store(postgres):
    url = postgres.new_store()
    async with serving(url) as old, AsyncClient(old.address, timeout=0.5) as impatient:
        experiment = await impatient.create("rolling", **SETTINGS)
        before = direct(url, "SELECT * FROM experiments")
        with next_release(MARKING):
            assert not take_turns(url, 1).is_finished
        with pytest.raises(UnavailableError, match=f"has format {FORMAT + 1}"):
            await experiment.next()
    assert direct(url, "SELECT * FROM experiments") == before


async def test_until_it_is_done_the_server_is_alive_and_not_ready_and_holds_no_time_against_rewards(db):
    clock, reached, released = Clock(), threading.Event(), threading.Event()
    async with serving(db, clock) as server:
        experiment = await server.client.create("windowed", **SETTINGS, window=timedelta(minutes=1), missing=0)
        pull = await experiment.next()

    def pause(*_):
        reached.set()
        assert released.wait(60)

    server = Server(Config(db=db, listen="127.0.0.1:0", http="127.0.0.1:0", hold_expiry=600), clock)
    with next_release(schema.Migration("", steps=(pause,))):
        starting = asyncio.create_task(server.__aenter__())
        try:
            await soon(reached.is_set)
            assert await is_serving(server, LIVENESS)
            assert await health_is(server, False)
            assert [(await fetch(server, path))[0] for path in ("/", "/metrics")] == [503, 200]
            async with grpc.aio.insecure_channel(server.address) as channel:
                with pytest.raises(grpc.RpcError, match=r"(?s)UNAVAILABLE.*is migrating"):
                    await ExperimentServiceStub(channel).ListExperiments(ListExperimentsRequest())
            clock.seconds_ahead = 3_600
        finally:
            released.set()
            await starting
        try:
            assert await health_is(server, True)
            async with AsyncClient(server.address) as client:
                experiment = await client.experiment("windowed")
                await experiment.next()
                assert await experiment.release(pull.id) == "accepted"
        finally:
            await server.__aexit__()


@pytest.mark.parametrize("port", ["listen", "http"])
async def test_a_server_that_cannot_listen_does_not_migrate(db, port):
    fill(db)
    with socket.create_server(("127.0.0.1", 0)) as taken, next_release(MARKING):
        ports = {"listen": "127.0.0.1:0", "http": "127.0.0.1:0", port: f"127.0.0.1:{taken.getsockname()[1]}"}
        with pytest.raises(InvalidArgumentError, match="cannot listen"):
            async with Server(Config(db=db, **ports)):
                pass
    assert direct(db, "SELECT format, oldest_reader FROM store") == [(FORMAT, FORMAT)]


async def test_a_value_that_cannot_be_converted_stops_only_its_experiment(db):
    async with serving(db) as server:
        for name, count in (("sound", 1), ("odd", 2)):
            await (await server.client.create(name, **SETTINGS)).next_batch(count)
    [(sound,)] = direct(db, "SELECT progress FROM experiments WHERE name = 'sound'")
    with next_release(schema.Migration("", steps=(rewrite("experiments", "progress", {sound: sound}.__getitem__),))):
        async with serving(db) as server:
            assert (await (await server.client.experiment("sound")).status()).pulls == 1
            with pytest.raises(DataLossError):
                await server.client.experiment("odd")


@pytest.mark.parametrize("turns", [0, 1, 3, 6, 9])
def test_a_backup_and_a_transfer_leave_their_source_alone_and_their_copies_go_on(tmp_path, postgres, turns):
    file, copy, url = str(tmp_path / "store.db"), str(tmp_path / "copy.db"), postgres.new_store()
    fill(file)

    def state():
        return [direct(file, f"SELECT * FROM {table}") for table in ("store", "epochs", "sqlite_master")]

    with next_release(MARKING):
        if turns:
            take_turns(file, turns)
        before = state()
        assert "cannot open" in complaint("transfer", "--db", file, "--to", postgres.url("absent"))
        assert run("backup", copy, "--db", file).exit_code == run("transfer", "--db", file, "--to", url).exit_code == 0
        assert state() == before
        for db in (copy, url):
            open_database(db).close()
            assert_marked_once(db)


def test_a_transfer_that_is_refused_does_not_migrate_its_target(tmp_path, postgres):
    file, url = str(tmp_path / "store.db"), postgres.new_store()
    fill(url)
    with next_release(MARKING):
        open_database(file).close()
        assert "already holds" in complaint("transfer", "--db", file, "--to", url)
    assert direct(url, "SELECT format FROM store") == [(FORMAT,)]
