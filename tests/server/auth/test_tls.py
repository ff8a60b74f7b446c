"""TLS and mutual TLS, on both ports."""

import socket
import ssl
from dataclasses import replace

import aiohttp
import pytest

from stoprule.client import AsyncClient, Client, InvalidArgumentError, Tls, UnauthenticatedError, UnavailableError
from stoprule.server.config import Config
from tests.support.embedded import SETTINGS, fetch, finish, serving
from tests.support.servers import ServerProcess


def context(tls):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load(context)
    return context


async def status(server, path, tls):
    return (await fetch(server, path, "https", ssl=context(tls)))[0]


async def assert_shut_out(server, tls):
    async with AsyncClient(server.address, timeout=0.3, tls=tls) as client:
        with pytest.raises((UnavailableError, TimeoutError)):
            await client.experiment("secure")


async def test_with_tls_a_client_must_use_it_and_trust_the_server(tmp_path, identities):
    trusting = Tls(ca=identities.server.ca)
    async with (
        serving(tmp_path / "store.db", tls=replace(identities.server, ca=None)) as server,
        AsyncClient(server.address, tls=trusting) as client,
    ):
        assert (await finish(await client.create("secure", **SETTINGS))).arm == "b"
        assert await status(server, "/metrics", trusting) == 200
        await assert_shut_out(server, None)
        await assert_shut_out(server, Tls())
        with pytest.raises(aiohttp.ClientError):
            await fetch(server, "/metrics")


async def test_with_mutual_tls_only_healthz_needs_no_certificate(tmp_path, identities):
    anonymous = Tls(ca=identities.server.ca)
    async with (
        serving(tmp_path / "store.db", tls=identities.server) as server,
        AsyncClient(server.address, tls=identities.client) as client,
    ):
        await client.create("secure", **SETTINGS)
        await assert_shut_out(server, anonymous)
        await assert_shut_out(server, identities.stranger)
        assert await status(server, "/metrics", identities.client) == 200
        assert [await status(server, path, anonymous) for path in ("/metrics", "/healthz")] == [403, 200]
        with pytest.raises(aiohttp.ClientError):
            await status(server, "/metrics", identities.stranger)


@pytest.mark.faults
def test_the_command_takes_certificates_and_tokens_together_and_logs_no_token(tmp_path, identities, tokens):
    own = identities.server
    flags = ["--tls-cert", own.cert, "--tls-key", own.key, "--tls-client-ca", own.ca, "--tokens", tokens]
    with ServerProcess(tmp_path, *flags, "--log-level", "debug") as server:
        with Client(server.address, tls=identities.client, token="token-for-tests-admin") as client:
            experiment = client.create("secure", **SETTINGS)
            for pull in experiment.pulls():
                experiment.report(pull.id, pull.arm == "b")
            assert experiment.wait().arm == "b"
        with (
            Client(server.address, tls=identities.client, token="token-for-tests-mistyped") as client,
            pytest.raises(UnauthenticatedError),
        ):
            client.experiment("secure")
        host, port = server.http_address.split(":")
        with context(identities.client).wrap_socket(
            socket.create_connection((host, port)), server_hostname=host
        ) as raw:
            raw.sendall(b"GET /metrics HTTP/1.1\r\nAuthorization : Bearer token-for-tests-admin\r\n\r\n")
            assert b" 400 " in raw.recv(100)
        server.stop()
        assert "token-for-tests" not in server.output()


def test_files_that_cannot_work_are_refused_by_name(identities):
    own = identities.server
    for files, complaint in [
        ({"cert": own.cert}, "must be given together"),
        ({"cert": own.cert, "key": identities.client.key}, r"client\.key .* mismatch"),
        ({"ca": own.key}, r"authorities in .*server\.key"),
        ({"ca": "absent.pem"}, r"absent\.pem: .*No such file"),
    ]:
        with pytest.raises(InvalidArgumentError, match=complaint):
            Tls(**files)
    with pytest.raises(InvalidArgumentError, match="a server needs a certificate"):
        Config(tls=Tls(ca=own.ca))
    with pytest.raises(InvalidArgumentError, match="must be a Tls"):
        Client(tls=True)
