"""What can stand between a server and PostgreSQL, on loopback: a relay that goes silent, and PgBouncer."""

import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.support.ports import reserved_port
from tests.support.postgres import AS_NOBODY, PASSWORD, sql
from tests.support.servers import eventually

_SYNC = b"S\0\0\0\4"
"""The message that ends a statement."""


class Wire(socketserver.ThreadingTCPServer):
    """A connection that it has silenced stays open at both ends, and carries nothing. New ones work."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.cut_within = None
        """Silence follows the first statement that holds these bytes, of which the end is never sent."""
        self.was_cut = threading.Event()
        self.port, self._era, self._over = port, 0, threading.Event()

    def leading_to(self, url):
        return url.replace(f":{self.port}/", f":{self.server_address[1]}/")

    def silence(self):
        self._era += 1

    def finish_request(self, near, _):
        with socket.create_connection(("127.0.0.1", self.port)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._carry, args=(far, near, self._era), daemon=True).start()
            self._carry(near, far, self._era)

    def _carry(self, source, target, era):
        with suppress(OSError):
            while (data := source.recv(2**16)) and era == self._era:
                if self.cut_within and self.cut_within in data and data.endswith(_SYNC):
                    self.cut_within, data = None, data.removesuffix(_SYNC)
                    self.silence()
                    self.was_cut.set()
                target.sendall(data)
            if era == self._era:
                target.shutdown(socket.SHUT_WR)
        if era != self._era:
            self._over.wait()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._over.set()
        self.shutdown()
        self.server_close()


@contextmanager
def pgbouncer(postgres, mode, sessions):
    """The URL of a new database behind it. Its settings are the defaults but for these."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    with tempfile.TemporaryDirectory(prefix="stoprule-pgbouncer-") as name, reserved_port() as port:
        folder, url = Path(name), postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
        folder.chmod(0o755)
        (folder / "users").write_text(f'"stoprule" "{PASSWORD}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_file = users\npool_mode = {mode}\n"
            f"default_pool_size = {sessions}\n"
        )

        def ready():
            assert process.poll() is None
            with suppress(psycopg.OperationalError):
                return sql(url, "SELECT 1")

        with subprocess.Popen([*AS_NOBODY, program, "--quiet", "pgbouncer.ini"], cwd=folder) as process:
            try:
                eventually(ready)
                yield url
            finally:
                process.kill()
