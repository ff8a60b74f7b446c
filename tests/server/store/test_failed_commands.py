"""A command that cannot do its job leaves the store as it was, and one that serves it makes it private."""

import os
import socket
import stat
from contextlib import closing

import pytest

from stoprule.client import StopruleError
from stoprule.server.app import Config, Server
from stoprule.server.store.addresses import open_database
from tests.release.checks import thaw
from tests.release.pins import FOLDER
from tests.server.store.test_copies import complaint, run
from tests.server.store.test_formats import direct
from tests.support.embedded import SETTINGS, serving


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


async def fail_to_serve(db, tmp_path):
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        faults = [{"http": address}, {"listen": address}, {"tokens": tmp_path / "absent"}, {"page_url": "nowhere"}]
        for fault in [*faults, {"webhooks": (f"http://{address}",)}]:
            with pytest.raises(StopruleError):
                async with Server(Config(**{"db": db, "listen": "127.0.0.1:0", "http": "127.0.0.1:0"} | fault)):
                    pass


async def test_a_server_that_cannot_start_migrates_nothing(db, tmp_path):
    thaw(FOLDER / "format-2.db.xz", db, tmp_path)
    file = tmp_path / "stoprule.db"
    before = file.read_bytes(), mode(file), direct(db, "SELECT * FROM experiments ORDER BY 1")
    await fail_to_serve(db, tmp_path)
    assert (file.read_bytes(), mode(file), direct(db, "SELECT * FROM experiments ORDER BY 1")) == before
    assert direct(db, "SELECT format, oldest_reader FROM store") == [(2, 2)]


async def test_a_server_that_cannot_start_creates_no_store(tmp_path):
    await fail_to_serve(str(tmp_path / "new.db"), tmp_path)
    with pytest.raises(StopruleError, match="cannot open"):
        open_database(str(tmp_path / "absent" / "new.db"))
    assert {path.name for path in tmp_path.iterdir()} <= {"new.db.lock"}


def test_a_copy_changes_no_byte_of_its_source_whether_or_not_it_is_made(tmp_path, postgres, dead_address):
    thaw(FOLDER / "format-2.db.xz", str(live := tmp_path / "stoprule.db"), tmp_path)
    backup = tmp_path / "backup.db"
    assert run("backup", backup, "--db", live).exit_code == 0
    assert mode(backup) == 0o600
    for file in (live, backup):
        before = file.read_bytes(), mode(file)
        for url in (f"postgresql://{dead_address}/store", postgres.url() + "_absent", "nowhere"):
            complaint("transfer", "--db", file, "--to", url)
        complaint("backup", tmp_path / "absent" / "copy.db", "--db", file)
        assert run("transfer", "--db", file, "--to", postgres.new_store()).exit_code == 0
        assert (file.read_bytes(), mode(file)) == before


@pytest.mark.parametrize("exists", [False, True])
async def test_only_its_owner_can_read_a_store_that_is_served(tmp_path, exists):
    file = tmp_path / "stoprule.db"
    if exists:
        thaw(FOLDER / "format-2.db.xz", str(file), tmp_path)
        direct(str(file), "PRAGMA journal_mode = WAL")
        assert mode(file) == 0o644
    async with serving(file) as server:
        await (await server.client.create("private", **SETTINGS)).next("ann")
        modes = {path.name.removeprefix(file.name): mode(path) for path in tmp_path.iterdir()}
    assert modes == dict.fromkeys(("", "-wal", "-shm", ".lock"), 0o600)
