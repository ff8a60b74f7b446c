"""A real PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg

from tests.support.ports import reserved_port
from tests.support.servers import eventually

PASSWORD = "never-show-this-password"
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
"""PostgreSQL refuses root. Popen could change the user, but only by a fork, which gRPC's threads do not survive."""


def find_programs():
    """The folder of PostgreSQL's server programs, which Debian keeps off the PATH, or None."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return initdb and Path(initdb).resolve().parent


class PostgresProcess:
    def __init__(self, programs, *, fsync=False, standby_of=None):
        """A crash of the process loses nothing without `fsync`, so only a measurement of speed needs it."""
        self._fsync, self._primary = fsync, standby_of
        self.programs = programs
        self._folder = Path(tempfile.mkdtemp(prefix="stoprule-postgres-"))
        self._ports = ExitStack()
        self.port = self._ports.enter_context(reserved_port())

    def url(self, database="postgres", password=PASSWORD):
        return f"postgresql://stoprule:{password}@127.0.0.1:{self.port}/{database}"

    def new_store(self):
        """The URL of a new, empty schema, which is far cheaper than a database."""
        name = f"test_{uuid.uuid4().hex}"
        sql(self.url(), f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def new_database(self, options=""):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self):
        flags = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", f"--fsync={self._fsync}"]
        log = self._folder / "log"
        with log.open("a") as output:
            self._process = subprocess.Popen(
                [*AS_NOBODY, self.programs / "postgres", *flags], stderr=output, cwd=self._folder
            )

        def ready():
            assert self._process.poll() is None, log.read_text()
            try:
                return sql(self.url(), "SELECT 1")
            except psycopg.OperationalError:
                return False

        eventually(ready)

    def crash(self):
        """Stop it with no checkpoint, so that it must recover from its log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(60)

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        if AS_NOBODY:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, "nobody")
        if self._primary:
            command = ["pg_basebackup", "-d", self._primary.url(), "--write-recovery-conf", "--checkpoint=fast"]
        else:
            command = ["initdb", "-U", "stoprule", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-locale"]
        command = [*AS_NOBODY, self.programs / command[0], *command[1:], "-D", "data", "-N"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self._folder)
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        self._ports.close()
        shutil.rmtree(self._folder)


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []
