import uuid

import pytest

from stoprule.client import Client
from stoprule.policies.betting.policy import Betting
from tests.support.ports import reserved_port
from tests.support.postgres import PostgresProcess, find_programs
from tests.support.servers import ServerProcess
from tests.support.statistics import runs_for_power


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=4, help="how often the crash test kills the server, on each store")
    parser.addoption("--sequences", type=int, default=3, help="how many arbitrary call sequences to send")
    parser.addoption("--churn", type=int, default=200, help="how many experiments the test of leftover series deletes")
    parser.addoption("--postgres", action="store_true", help="run the shared server on PostgreSQL")
    parser.addoption("--power", type=float, help="make enough runs to catch a doubled error rate with this chance")


@pytest.fixture
def runs(request):
    """How many runs a test that is marked `error_rate` makes."""
    mark = request.node.get_closest_marker("error_rate").kwargs
    power = request.config.getoption("--power")
    return runs_for_power(mark["delta"], power) if power else mark["quick"]


@pytest.fixture
def first_version(monkeypatch):
    """Experiments that this process creates run version 1, as those of the first release do."""
    monkeypatch.setattr(Betting, "version", 1)


@pytest.fixture(scope="session")
def postgres():
    if not (programs := find_programs()):
        pytest.skip("PostgreSQL's server is not installed: no initdb on PATH or in /usr/lib/postgresql")
    with PostgresProcess(programs) as process:
        yield process


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """A value of --db for a new store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "stoprule.db")
    return request.getfixturevalue("postgres").new_store()


@pytest.fixture(scope="session")
def server(request, tmp_path_factory):
    """One server for the tests that neither stop it nor need it empty."""
    db = request.getfixturevalue("postgres").new_store() if request.config.getoption("--postgres") else None
    with ServerProcess(tmp_path_factory.mktemp("server"), db=db) as process:
        yield process


@pytest.fixture
def server_file(server):
    """The shared server's SQLite file."""
    if "://" in str(server.db):
        pytest.skip("the shared server is on PostgreSQL")
    return server.db


@pytest.fixture
def own_server(tmp_path):
    with ServerProcess(tmp_path) as process:
        yield process


@pytest.fixture
def dead_address():
    with reserved_port() as port:
        yield f"127.0.0.1:{port}"


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


@pytest.fixture
def stub(server):
    """The generated stub, as callers in other languages have it."""
    return server.stub


@pytest.fixture
def name(request):
    """The test's own, and the same in every run: an experiment's name salts the hash of its units."""
    return f"test-{uuid.uuid5(uuid.NAMESPACE_URL, request.node.nodeid).hex}"


@pytest.fixture
def tokens(tmp_path):
    """A token file. Each token is "token-for-tests-" and then its scope, or "shop" for an admin with a prefix."""
    entries = {scope: f'scopes = ["{scope}"]' for scope in ("read", "report", "visit", "admin")}
    entries["shop"] = 'scopes = ["admin"]\nprefix = "shop_é/"'
    path = tmp_path / "tokens.toml"
    text = "".join(f'[[tokens]]\ntoken = "token-for-tests-{who}"\n{rest}\n' for who, rest in entries.items())
    path.write_text(text, encoding="utf-8")
    return path
