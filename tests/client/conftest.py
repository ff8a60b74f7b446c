from datetime import timedelta

import pytest

from stoprule.client import AboveThreshold, BestArm, Binary, Client
from stoprule.embedded import EmbeddedClient
from tests.client.blocking_view import BlockingView
from tests.client.relay import Relay, Switch

_NEED_A_PORT = {"server", "own_server", "stub", "relay", "switch", "connect", "dead_address"}


def pytest_generate_tests(metafunc):
    """Each kind of client takes every test, but the embedded one none that asks for a server or a connection."""
    if "client_kind" in metafunc.fixturenames:
        needs_port = _NEED_A_PORT.intersection(metafunc.fixturenames)
        metafunc.parametrize("client_kind", ["blocking", "asyncio", *([] if needs_port else ["embedded"])])


@pytest.fixture
def connect(client_kind):
    """Makes clients of the test's kind. Tests call all kinds in the same way."""
    clients = []

    def connect(address, **options):
        clients.append((Client if client_kind == "blocking" else BlockingView.of_client)(address, **options))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def client(request, client_kind):
    if client_kind == "embedded":
        with EmbeddedClient() as client:
            yield client
    else:
        yield request.getfixturevalue("connect")(request.getfixturevalue("server").address)


@pytest.fixture
def settings():
    """Of an experiment that soon certifies "good", if only that arm earns rewards."""
    return {"arms": ["bad", "good"], "goal": AboveThreshold(0.5, tolerance=0.1), "reward": Binary(), "seed": 1}


@pytest.fixture
def experiment(client, name, settings):
    return client.create(name, **settings)


@pytest.fixture
def relay(server):
    with Relay(server.address) as relay:
        yield relay


@pytest.fixture
def switch(server):
    with Switch(server.address) as switch:
        yield switch


@pytest.fixture
def leased():
    """Of an experiment that assigns locally, by weights that only a test moves, and does not end by itself."""
    hour = timedelta(hours=1)
    settings = {"arms": ["a", "b"], "goal": BestArm(), "reward": Binary(), "policy": "fixed", "max_pulls": 10**7}
    return settings | {"window": hour, "missing": 0, "lease": hour, "seed": 1}
