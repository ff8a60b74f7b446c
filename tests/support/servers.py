"""A real `stoprule serve` process on loopback."""

import json
import resource
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import grpc

from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.wire.transport.channel import CLIENT_OPTIONS
from tests.support.ports import reserved_port


def eventually(condition, seconds=60):
    """The first truthy value that `condition` gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def stoprule(*arguments, under=(), **options):
    """Run the command to its end, `under` another one if that is given."""
    command = [*under, sys.executable, "-m", "stoprule.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


class ServerProcess:
    def __init__(self, folder, *flags, db=None, environment=None):
        self.environment = environment
        self.db = db or folder / "stoprule.db"
        self.flags = flags
        self._log = folder / f"server-{id(self)}.log"
        self._log.touch()

    def start(self):
        """Start it, on the ports that it had before."""
        seen = len(self.logs())
        flags = ["--db", self.db, "--listen", self.address, "--http", self.http_address, *self.flags]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "stoprule.cli", "serve", *map(str, flags)], stderr=log, env=self.environment
            )

        def serving():
            assert self.process.poll() is None, self._log.read_text()
            return next((line for line in self.logs()[seen:] if line["event"] == "serving"), None)

        line = eventually(serving)
        self.address, self.http_address = line["listen"], line["http"]
        self.channel = grpc.insecure_channel(self.address, CLIENT_OPTIONS)
        self.stub = ExperimentServiceStub(self.channel)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        """Kill it as `kill -9` does, and start it again."""
        self.kill()
        return self.start()

    def stop(self):
        """Send SIGTERM, and give the exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def megabytes(self, field="VmRSS"):
        """Its memory now, or with "VmHWM" at its peak. It needs Linux."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def cap_memory(self, spare_megabytes):
        """From now on it cannot allocate more than this. It needs Linux."""
        most = round((self.megabytes("VmData") + spare_megabytes) * 2**20)
        resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (most, most))

    def logs(self):
        lines = self._log.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def output(self):
        return self._log.read_text()

    def crashes(self):
        return [line for line in self.logs() if "exception" in line]

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.http_address}{path}", timeout=60) as reply:
            return reply.read().decode()

    def __enter__(self):
        with ExitStack() as ports:
            self.address, self.http_address = (f"127.0.0.1:{ports.enter_context(reserved_port())}" for _ in range(2))
            self.start()
            self._ports = ports.pop_all()
        return self

    def __exit__(self, *_):
        self.kill()
        self.channel.close()
        self._ports.close()
        assert not self.crashes()
