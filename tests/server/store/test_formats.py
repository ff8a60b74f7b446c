"""Opening stores that another release, or another program, has made."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from stoprule.client import AsyncClient, UnavailableError
from stoprule.server.store import schema
from stoprule.server.store.addresses import open_database
from stoprule.server.store.database import StoreError
from tests.support.embedded import SETTINGS, finish, health_is, serving, soon
from tests.support.postgres import sql

FORMAT = len(schema.MIGRATIONS)
ADDITIVE = schema.Migration(
    "CREATE TABLE notes (id {key}, note {bytes})"
    + "".join(f"; ALTER TABLE {table} ADD COLUMN extra TEXT" for table in (*schema.SMALL_TABLES, *schema.LARGE_TABLES)),
    additive=True,
)
BREAKING = schema.Migration("ALTER TABLE experiments RENAME COLUMN progress TO advance")


@contextmanager
def next_release(migration):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, migration))
        yield


def direct(db, statement):
    if "://" in db:
        return sql(db, statement)
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def assert_refused_untouched(db, complaint):
    def snapshot():
        if "://" not in db:
            return Path(db).read_bytes()
        tables = "SELECT relname, xmin::text, pg_relation_size(oid) FROM pg_class"
        return sql(db, f"{tables} WHERE relnamespace = current_schema()::regnamespace ORDER BY 1")

    before = snapshot()
    with pytest.raises(StoreError, match=complaint):
        open_database(db)
    assert snapshot() == before


def test_a_format_that_is_too_new_is_refused_untouched(db):
    with next_release(BREAKING):
        open_database(db).close()
    assert_refused_untouched(db, f"has format {FORMAT + 1}, and this release reads up to {FORMAT}")
    assert direct(db, "SELECT format FROM store") == [(FORMAT + 1,)]


def test_the_tables_of_another_program_are_refused_untouched(db):
    direct(db, "CREATE TABLE store (shelf TEXT)")
    assert_refused_untouched(db, "not stoprule's")
    direct(db, "CREATE TABLE experiments (title TEXT)")
    assert_refused_untouched(db, "cannot open")


def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    (tmp_path / "notes").write_text("not a database\n" * 100)
    assert_refused_untouched(str(tmp_path / "notes"), "not a database")


def test_an_encoding_that_cannot_hold_every_name_is_refused_untouched(postgres):
    assert_refused_untouched(postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0"), "must be UTF8")


def test_a_migration_that_fails_halfway_leaves_the_old_format(db):
    open_database(db).close()
    with next_release(schema.Migration("CREATE TABLE notes (id {key}); DROP TABLE absent")):
        assert_refused_untouched(db, "absent")
    with closing(open_database(db)) as database:
        assert schema.check(database) == FORMAT


def test_first_starts_at_one_moment_migrate_once(postgres):
    url = postgres.new_store()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: open_database(url).close(), range(6)))
    assert sql(url, "SELECT format FROM store") == [(FORMAT,)]


async def test_the_release_before_an_additive_migration_still_serves_the_store(db):
    with next_release(ADDITIVE):
        async with serving(db) as new:
            await new.client.create("begun-by-new", **SETTINGS)
    async with serving(db) as old:
        assert (await finish(await old.client.experiment("begun-by-new"))).arm == "b"
        assert (await finish(await old.client.create("all-by-old", **SETTINGS, labels={"a": "b"}))).arm == "b"
    assert direct(db, "SELECT format, oldest_reader FROM store") == [(FORMAT + 1, FORMAT)]


async def test_a_running_replica_outlives_an_additive_migration_and_stops_at_another(postgres):
    url = postgres.new_store()
    async with serving(url) as old, AsyncClient(old.address, timeout=0.5) as impatient:
        experiment = await old.client.create("rolling", **SETTINGS)
        pulls = [await experiment.next() for _ in range(10)]  # Enough for its statements to be prepared.
        with next_release(ADDITIVE):
            async with serving(url) as new:
                assert await (await new.client.experiment("rolling")).report(pulls[0].id, 1) == "accepted"
        assert await experiment.report_batch([pull.id for pull in pulls[:2]], [1, 1]) == ["duplicate", "accepted"]
        with next_release(ADDITIVE), next_release(BREAKING):
            open_database(url).close()
        await soon(lambda: health_is(old, False))
        with pytest.raises(UnavailableError, match=f"has format {FORMAT + 2}"):
            await impatient.experiment("rolling")
