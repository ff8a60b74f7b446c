"""The example under a real gunicorn, with a real Valkey."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from stoprule.client import Client
from tests.support.docs import ROOT, code_blocks, run_python
from tests.support.ports import reserved_port
from tests.support.servers import eventually
from tests.support.valkey import valkey

pytestmark = pytest.mark.faults

[COMMAND] = code_blocks("examples/workers/README.md", "bash")
WORKERS = 3


class Site:
    def __init__(self, master, url, log):
        self.master, self.url, self.log = master, url, log
        self.arms = {}
        self._browser = build_opener(ProxyHandler({}))

    def workers(self):
        text = self.log.read_text()
        gone = re.findall(r"Worker exiting \(pid: (\d+)\)", text) + re.findall(r"Worker \(pid:(\d+)\) was sent", text)
        return set(map(int, re.findall(r"Booting worker with pid: (\d+)", text))) - set(map(int, gone))

    def await_workers(self, without=frozenset()):
        eventually(lambda: len(workers := self.workers()) == WORKERS and not workers & without)

    def reload(self):
        old = self.workers()
        self.master.send_signal(signal.SIGHUP)
        self.await_workers(without=old)

    def visit(self, users):
        """Each must see the arm that they saw before. Gives the worker that served the last."""
        for user in users:
            with self._browser.open(f"{self.url}/?user={user}", timeout=60) as page:
                arm, worker = page.read().decode(), int(page.headers["X-Worker"])
            if user not in self.arms:
                self._browser.open(f"{self.url}/leave?user={user}", data=b"", timeout=60).close()
            assert self.arms.setdefault(user, arm) == arm, user
        return worker


@contextmanager
def gunicorn(command, log, **variables):
    with reserved_port() as port, log.open("w") as output:
        flags = [*shlex.split(command), "--bind", f"127.0.0.1:{port}", "--no-control-socket"]
        master = subprocess.Popen(
            [sys.executable, "-m", *flags],
            cwd=ROOT / "examples" / "workers",
            env=os.environ | variables,
            stderr=output,
            process_group=0,
        )
        try:
            site = Site(master, f"http://127.0.0.1:{port}", log)
            site.await_workers()
            yield site
            master.terminate()
            assert master.wait(60) == 0
            assert not re.search("Traceback|SIGSEGV|SIGABRT|exited with code", log.read_text()), log.read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(master.pid, signal.SIGKILL)
            master.wait()


def test_no_user_changes_arm_through_a_reload_a_kill_and_the_result_and_it_boots_afterwards(own_server, tmp_path):
    assert "--preload" in COMMAND
    with valkey(tmp_path) as url, Client(own_server.address) as client:
        variables = {"STOPRULE_LISTEN": own_server.address, "REDIS_URL": url}
        with gunicorn(COMMAND, tmp_path / "first.log", **variables) as site:
            experiment = client.experiment("basket")
            site.visit(range(60))
            experiment.update(caps={"new": 0.2})  # By the hash alone, some of them would now change arm.
            site.reload()
            eventually(lambda: experiment.status().pulls == 60)
            site.visit(range(90))
            experiment.update(caps={})

            os.kill(victim := site.visit(range(90, 120)), signal.SIGKILL)
            site.await_workers(without={victim})
            site.visit(range(120))

            printed = run_python("examples/workers/visitors.py", site.url, **variables)
            assert re.fullmatch(
                r"The mean of 'new' is above that of 'old'.*\n0 of [\d,]+ users changed arm\.\n", printed
            )
            site.reload()
            site.visit(range(120))
        assert set(site.arms.values()) == {"old", "new"}

        # Now each worker runs `create` itself, on a finished experiment.
        with gunicorn(COMMAND.replace("--preload", ""), tmp_path / "second.log", **variables) as later:
            later.arms = site.arms
            later.visit(range(120))
        status = experiment.status()
        assert (status.result.arm, status.arm_conflicts, status.sample_ratio_alarm) == ("new", 0, False)
