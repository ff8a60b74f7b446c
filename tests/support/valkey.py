"""A real Valkey or Redis on loopback."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.ports import reserved_port
from tests.support.servers import eventually


@contextmanager
def valkey(folder):
    """Gives its URL."""
    if not (program := shutil.which("valkey-server") or shutil.which("redis-server")):
        pytest.skip("neither valkey-server nor redis-server is on PATH")
    log = folder / "valkey.log"
    log.touch()
    with reserved_port() as port:
        flags = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder, "--logfile", log]
        with subprocess.Popen([program, *flags]) as process:
            try:
                eventually(lambda: "Ready to accept" in log.read_text() or process.poll() is not None)
                assert process.poll() is None, log.read_text()
                yield f"redis://127.0.0.1:{port}"
            finally:
                process.kill()
