"""The SDK behind a real nginx, and beside a forward proxy."""

import os
import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from stoprule.client import BestArm, Binary, Client, StopruleError
from stoprule.wire.transport.channel import CLIENT_OPTIONS, client_options
from stoprule.wire.transport.rpc_status import to_status
from tests.client.blocking_view import BlockingView
from tests.client.driving import finish
from tests.support.nginx import nginx
from tests.support.servers import ServerProcess, eventually, stoprule


@contextmanager
def both_clients(address):
    """With threads to run them in. They share each fault, as faults are slow."""
    clients = Client(address), BlockingView.of_client(address)
    with ThreadPoolExecutor(6) as threads:
        try:
            yield clients, threads
        finally:
            for client in clients:
                client.close()


@pytest.mark.faults
def test_calls_and_watchers_leave_a_silent_connection_within_15_seconds(server, tmp_path, name, settings):
    with nginx(tmp_path, server.address) as proxy, both_clients(proxy.address) as (clients, threads):
        experiments = [client.create(name, **settings) for client in clients]
        waits = [threads.submit(experiment.wait) for experiment in experiments]
        for experiment in experiments:
            experiment.status()
        time.sleep(2)  # A ping that is still under way would give the silence away at once.
        proxy.silence()
        silenced = time.monotonic()
        with Client(server.address) as direct:
            direct.experiment(name).cancel()
        calls = [threads.submit(experiment.status) for experiment in experiments]
        assert [call.result(60).result.outcome for call in calls] == ["cancelled"] * 2
        assert [wait.result(60).outcome for wait in waits] == ["cancelled"] * 2
        assert time.monotonic() - silenced < 15


@pytest.mark.faults
def test_watchers_outlast_idle_time_outs(server, tmp_path, name, settings):
    with (
        nginx(tmp_path, server.address, directives="grpc_read_timeout 1s;") as proxy,
        both_clients(proxy.address) as (clients, threads),
        Client(server.address) as direct,
    ):
        direct.create(f"{name}-0", **settings).cancel()
        [first] = direct.watch(f"{name}-0")
        # After a message, nginx can only reset the stream. Before one, it answers with an HTTP error.
        streams = [client.watch(resume_token=first.resume_token) for client in clients]
        direct.create(f"{name}-1", **settings).cancel()
        assert [next(stream).name for stream in streams] == [f"{name}-1"] * 2
        heard = [threads.submit(next, stream) for stream in streams]
        eventually(lambda: proxy.ended_calls("Watch") >= 4 or any(each.done() for each in heard))
        direct.create(f"{name}-2", **settings).cancel()
        assert [each.result(60).name for each in heard] == [f"{name}-2"] * 2


@pytest.mark.faults
def test_watchers_outlast_the_death_of_their_replica(postgres, tmp_path, settings):
    db = postgres.new_store()
    with (
        ServerProcess(tmp_path, db=db) as doomed,
        ServerProcess(tmp_path, db=db) as spare,
        nginx(tmp_path, doomed.address, spare.address) as proxy,
        both_clients(proxy.address) as (clients, threads),
    ):
        clients[0].create("before", **settings).cancel()
        streams = [client.watch() for client in clients]
        assert [next(stream).name for stream in streams] == ["before"] * 2
        heard = [threads.submit(next, stream) for stream in streams]
        doomed.kill()
        result = finish(clients[0].create("after", **settings))
        assert [(each.result(60).name, each.result().result) for each in heard] == [("after", result)] * 2


@pytest.mark.faults
def test_the_largest_batches_pass_a_proxy_with_its_default_limit(server, tmp_path, name):
    units = [str(uuid.UUID(int=number)) for number in range(100_001)]
    with nginx(tmp_path, server.address) as proxy, Client(proxy.address) as client:
        endless = {"policy": "fixed", "max_pulls": 10**6, "max_backlog": 10**6}  # With no tolerance, a tie goes on.
        experiment = client.create(name, ["a", "b"], BestArm(), Binary(), **endless)
        assert experiment.next_batch(units=units).units == units
        assert experiment.report_batch(units=units, rewards=[0] * len(units)) == ["accepted"] * len(units)
        experiment.delete()


@pytest.mark.parametrize("code", [grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN])
def test_a_call_that_is_reset_is_retried_and_a_bug_in_the_server_is_not(connect, relay, experiment, code):
    relayed = connect(relay.address).experiment(experiment.name)
    relay.faults = [lambda context: context.abort(code, "Received RST_STREAM with error code 2")]
    assert (relayed.next().is_new, experiment.status().pulls) == (True, 1)
    relay.faults = [lambda context: context.abort_with_status(to_status(StopruleError("a bug")))]
    with pytest.raises(StopruleError, match="a bug"):
        relayed.next()


@pytest.fixture
def forward_proxy():
    """Variables that name a proxy, which must get no connection."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield dict.fromkeys(["grpc_proxy", "https_proxy", "http_proxy"], url) | {"no_proxy": "", "no_grpc_proxy": ""}
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_loopback_is_never_proxied(connect, server, name, settings, forward_proxy, monkeypatch):
    for variable, value in forward_proxy.items():
        monkeypatch.setenv(variable, value)
    assert connect(server.address, timeout=5).create(name, **settings).name == name


@pytest.mark.faults
def test_the_command_line_and_the_demo_ignore_a_proxy_too(server, forward_proxy):
    for command in ["list", "--address", server.address], ["demo"]:
        run = stoprule(*command, env=os.environ | forward_proxy)
        assert run.returncode == 0, run.stderr


def test_only_this_machine_is_kept_from_the_proxy():
    here = ["localhost:1", "LOCALHOST", "127.8.0.1:1", "[::1]:1", "0.0.0.0:1", "dns:///localhost:1", "ipv6:[::1]:1"]
    elsewhere = ["stoprule.example:1", "localhost.example:1", "127.0.0.1.example:1", "dns://127.0.0.1/a.example:1"]
    assert [address for address in here + elsewhere if client_options(address) != CLIENT_OPTIONS] == here
