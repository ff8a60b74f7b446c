"""A real server that is killed while it migrates a store of format 1."""

import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from stoprule.server.app import LIVENESS
from stoprule.server.store import schema
from stoprule.server.store.addresses import open_database
from tests.release.checks import thaw, within
from tests.release.freezing import FROZEN_AT, facts
from tests.release.pins import FOLDER
from tests.server.store.test_formats import direct
from tests.support.embedded import health_is, is_serving, serving, soon
from tests.support.ports import reserved_port

pytestmark = pytest.mark.faults
_SERVE_UNTIL = """
import pathlib, sys, time
from stoprule.cli.main import app
from stoprule.server.store import migrator, postgres, sqlite
from stoprule.server.store.data_steps import old_receipts

_, marker, statement, count, seconds, *flags = sys.argv
migrator.TRANSACTION_SECONDS, old_receipts._RECEIPTS_AT_ONCE = 0, 10
kind = postgres.Postgres if "://" in flags[1] else sqlite.Sqlite
run, left = kind.run, int(count)

def run_and_stall(database, sql, *parameters):
    global left
    rows = run(database, sql, *parameters)
    left -= statement in sql
    if left == 0 or (left > 0 and "DROP TABLE migrating" in sql):
        left = -1
        pathlib.Path(marker).touch()
        time.sleep(float(seconds))
    return rows

kind.run = run_and_stall
app(["serve", *flags])
"""
"""It stalls inside a transaction, once it has run a statement so many times, or else in the migration's last one."""
STALLS = [
    ("CREATE TABLE blocks", 1),
    ("INSERT INTO migrating", 1),
    ("DELETE FROM old_pulls", 3),
    ("DELETE FROM old_receipts", 2),
    ("DROP TABLE old_receipts", 1),
    ("DROP TABLE migrating", 1),
]


async def interrupt(db, marker, statement, count, number):
    """Start a server, send it a signal once it has stalled, and give its exit code."""
    with reserved_port() as listen, reserved_port() as http:
        server = SimpleNamespace(address=f"127.0.0.1:{listen}", http_address=f"127.0.0.1:{http}")
        stall = [marker, statement, str(count), "600" if number == signal.SIGKILL else "3"]
        flags = ["--db", db, "--listen", server.address, "--http", server.http_address]
        with subprocess.Popen([sys.executable, "-c", _SERVE_UNTIL, *stall, *flags]) as process:
            try:
                await soon(lambda: marker.exists() or process.poll() is not None)
                marker.unlink()
                assert await is_serving(server, LIVENESS)
                assert await health_is(server, False)
                process.send_signal(number)
                await soon(lambda: process.poll() is not None)
            finally:
                process.kill()
    return process.returncode


def stored(db):
    """A history's entry of the upgrade holds the time at which that ran."""
    columns = dict.fromkeys((*schema.SMALL_TABLES, *schema.LARGE_TABLES), "*") | {"history": "experiment, number"}
    return {table: set(direct(db, f"SELECT {own} FROM {table}")) for table, own in columns.items()}


async def migrate_with_kills(db, tmp_path, stalls):
    """Fill the store from format 1, and hold it to one whose migration was not interrupted."""
    (folder := tmp_path / "unbroken").mkdir()
    thaw(FOLDER / "format-1.db.xz", unbroken := str(folder / "stoprule.db"), folder)
    open_database(unbroken).close()
    thaw(FOLDER / "format-1.db.xz", db, tmp_path)
    for statement, count in stalls:
        assert await interrupt(db, tmp_path / "stalled", statement, count, signal.SIGKILL) == -signal.SIGKILL
    open_database(db).close()
    assert stored(db) == stored(unbroken)


@pytest.mark.timeout(600)
async def test_a_migration_that_is_killed_again_and_again_ends_as_an_unbroken_one_does(db, tmp_path):
    await migrate_with_kills(db, tmp_path, STALLS)
    expected = json.loads((FOLDER / "format-1.json").read_text())["facts"]
    async with serving(db, lambda: FROZEN_AT + 10**9) as server:
        assert within(await facts(server.client), expected) == expected


async def test_sigterm_stops_a_migration_cleanly_after_its_transaction(db, tmp_path):
    thaw(FOLDER / "format-1.db.xz", db, tmp_path)
    assert await interrupt(db, tmp_path / "stalled", "DELETE FROM old_pulls", 2, signal.SIGTERM) == 0
    assert direct(db, "SELECT step FROM migrating") == [(0,)]
    assert direct(db, "SELECT count(DISTINCT experiment) FROM blocks") == [(2,)]
