import asyncio
import re

from tests.cli.running import Cli
from tests.server.auth.conftest import identities  # noqa: F401
from tests.support.embedded import SETTINGS, fetch, serving, soon


def test_a_server_that_is_not_running_is_said_without_retrying(dead_address):
    cli = Cli(dead_address)
    assert f"no server answers at {dead_address}. Start one with `stoprule serve`" in cli.error("watch x --timeout 1h")
    assert " 0.05 s" in cli.error("list --call-timeout 50ms")


def test_the_address_follows_that_of_serve_unless_one_is_given(server, dead_address):
    nothing = "list --label no=match"
    assert Cli(None, STOPRULE_LISTEN=server.address.replace("127.0.0.1", "0.0.0.0")).json(nothing)["experiments"] == []
    Cli(server.address, STOPRULE_LISTEN=dead_address)(nothing)
    Cli(dead_address)(f"{nothing} --address {server.address}")


async def test_a_token_and_mutual_tls_come_from_flags_or_variables(tmp_path, tokens, identities):  # noqa: F811
    me = identities.client
    variables = {"TLS_CA": me.ca, "TLS_CLIENT_CERT": me.cert, "TLS_CLIENT_KEY": me.key}

    def check(address):
        secure = Cli(address, **{f"STOPRULE_{key}": str(path) for key, path in variables.items()})
        assert "no experiments" in secure("list --token token-for-tests-read").stdout
        assert "token" in secure.error("list")
        flags = f"--tls-ca {me.ca} --tls-client-cert {me.cert} --tls-client-key {me.key}"
        Cli(address, STOPRULE_TOKEN="token-for-tests-read")(f"list {flags}")
        assert "--tls options" in Cli(address).error("list")
        assert "--tls options" in Cli(address).error("list --tls")

    async with serving(tmp_path / "store.db", tokens=tokens, tls=identities.server) as server:
        await asyncio.to_thread(check, server.address)


async def is_watched(server):
    return re.search(r'grpc_server_started_total.*"Watch".* 1.0', (await fetch(server, "/metrics"))[1])


async def test_losing_the_server_is_an_error_and_not_a_time_out(tmp_path):
    async with serving(tmp_path / "store.db") as server:
        await server.client.create("x", **SETTINGS)
        line = "watch x --timeout 1.5 --call-timeout 1"
        watching = asyncio.create_task(asyncio.to_thread(Cli(server.address).error, line))
        await soon(lambda: is_watched(server))
    assert "unavailable" in await watching
