"""A real nginx on loopback, as a gRPC proxy in front of servers."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.ports import reserved_port
from tests.support.servers import eventually

_CONFIGURATION = """
daemon off;
pid nginx.pid;
{user}
events {{}}
http {{
    access_log access.log;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    upstream replicas {{ {replicas} }}
    server {{
        listen {address} http2;
        location / {{ grpc_pass grpc://replicas; {directives} }}
    }}
}}
"""


class Nginx:
    def __init__(self, folder, address, process):
        self.folder, self.address, self._process = folder, address, process

    def workers(self):
        pid = self._process.pid
        return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def silence(self):
        """The open connections go silent, with no reset. New ones work."""
        [old] = self.workers()
        os.kill(old, signal.SIGSTOP)
        self._process.send_signal(signal.SIGHUP)
        eventually(lambda: self.workers() - {old})

    def ended_calls(self, method):
        return (self.folder / "access.log").read_text().count(f"/{method} ")


@contextmanager
def nginx(folder, *upstreams, directives=""):
    """It has nginx's defaults but for `directives`. Calls go to the first of `upstreams` for as long as that is up."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program or not Path("/proc").exists():
        pytest.skip("nginx is not installed, or this is not Linux")
    with ExitStack() as stack:
        address = f"127.0.0.1:{stack.enter_context(reserved_port())}"
        replicas = " ".join(f"server {each}{' backup' * bool(place)};" for place, each in enumerate(upstreams))
        user = "user root;" * (os.geteuid() == 0)  # Otherwise its workers could not enter the folder.
        text = _CONFIGURATION.format(user=user, replicas=replicas, address=address, directives=directives)
        (folder / "nginx.conf").write_text(text)
        process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"], process_group=0)
        try:
            proxy = Nginx(folder, address, process)
            eventually(proxy.workers)
            yield proxy
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
