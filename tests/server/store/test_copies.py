"""`stoprule backup`, `stoprule transfer`, and serving what they made."""

import asyncio
from contextlib import aclosing, closing

from typer.testing import CliRunner

from stoprule.cli.main import app
from stoprule.server.store.addresses import open_database
from tests.server.faults.traffic import Traffic
from tests.server.store.test_formats import ADDITIVE, next_release
from tests.support.embedded import SETTINGS, finish, serving
from tests.support.postgres import PASSWORD, sql


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def complaint(*arguments):
    result = run(*arguments)
    assert result.exit_code == 1
    assert PASSWORD not in result.output
    return result.output


def contents(db):
    with closing(open_database(str(db))) as database:
        return {table: set(database.run(f"SELECT * FROM {table}")) for table in database.tables()}


async def test_a_backup_under_load_holds_all_that_was_acknowledged_before_it(tmp_path):
    live, copy = tmp_path / "live #1?.db", tmp_path / "copy.db"
    async with serving(live) as server, Traffic(server.address) as traffic:
        await traffic.progress()
        before = {name: dict(rewards) for name, rewards in traffic.rewards.items()}
        assert (await asyncio.to_thread(run, "backup", copy, "--db", live)).exit_code == 0
    async with serving(copy) as restored:
        for name, rewards in before.items():
            experiment = await restored.client.experiment(name)
            assert set(await experiment.report_batch(list(rewards), list(rewards.values()))) <= {"duplicate"}
            status = await experiment.status()
            assert status.pulls == status.observations + status.late + status.pending


async def test_after_a_restore_no_pull_id_is_issued_again(tmp_path):
    live, copy = tmp_path / "live.db", tmp_path / "copy.db"
    async with serving(live) as server:
        experiment = await server.client.create("restored", **SETTINGS)
        await experiment.next_batch(10)
        assert run("backup", copy, "--db", live).exit_code == 0
        lost = (await experiment.next_batch(2_000)).ids
    async with serving(copy) as server:
        experiment = await server.client.experiment("restored")
        assert min((await experiment.next_batch(2_000)).ids) > max(lost)
        assert set(await experiment.report_batch(lost, [1] * len(lost))) == {"unknown"}


def test_a_backup_that_cannot_be_made_says_why_and_leaves_nothing(tmp_path):
    store, empty, copy = tmp_path / "store.db", tmp_path / "empty.db", tmp_path / "copy.db"
    open_database(str(store)).close()
    empty.touch()
    assert "never overwrites" in complaint("backup", empty, "--db", store)
    assert "there is no file" in complaint("backup", copy, "--db", tmp_path / "absent.db")
    assert "not a stoprule store" in complaint("backup", copy, "--db", empty)
    assert "cannot back" in complaint("backup", tmp_path / "absent" / "copy.db", "--db", store)
    assert "pg_dump" in complaint("backup", copy, "--db", f"postgresql://me:{PASSWORD}@127.0.0.1/store")
    assert not list(tmp_path.glob("*copy*")) + list(tmp_path.glob("absent*"))
    assert empty.read_bytes() == b""


async def test_a_store_goes_on_in_postgres_where_it_stopped_in_sqlite(tmp_path, postgres):
    file, url = tmp_path / "store.db", postgres.new_store()
    async with serving(file) as server:
        result = await finish(await server.client.create("finished", **SETTINGS, labels={"team": "é"}))
        running = await server.client.create("running", **SETTINGS)
        held = await running.next_batch(3_000)
        await (await server.client.create("deleted", **SETTINGS)).delete()
        assert "another server is using" in complaint("transfer", "--db", file, "--to", url)
    assert "Copied 2 experiments" in run("transfer", "--db", file, "--to", url).output
    assert contents(url) == contents(file)
    assert "already holds" in complaint("transfer", "--db", file, "--to", url)
    async with serving(url) as server, aclosing(server.client.watch()) as results:
        running = await server.client.experiment("running")
        assert set(await running.report_batch(held.ids, [arm == "b" for arm in held.arms])) == {"accepted"}
        assert (await anext(results)).result == result
        assert (await anext(results)).name == "running"
        await server.client.create("new", **SETTINGS)
    assert sql(url, "SELECT experiment FROM experiments WHERE name = 'new'") == [(4,)]


def test_a_transfer_takes_tables_that_it_was_not_written_for(tmp_path, postgres):
    file, url = tmp_path / "store.db", postgres.new_store()
    with next_release(ADDITIVE):
        with closing(open_database(str(file))) as database:
            database.insert("notes", ["note"], [(b"one",), (None,)])
        assert run("transfer", "--db", file, "--to", url).exit_code == 0
    assert contents(url)["notes"] == {(1, b"one"), (2, None)}
    assert "different formats" in complaint("transfer", "--db", file, "--to", postgres.new_store())
