"""The names that the HTTP port answers under, and how long it keeps a connection."""

import asyncio
import socket
from pathlib import Path

import aiohttp
import pytest
import yaml

from stoprule.client import InvalidArgumentError
from stoprule.server import app
from stoprule.server.config import Config
from tests.server.http.calling import SERVICE
from tests.support.embedded import SETTINGS, fetch, serving
from tests.support.scraping import Scrape
from tests.support.servers import ServerProcess

DEPLOY = Path(__file__).parents[3] / "deploy"
PAGES = ("/", "/metrics", "/experiment?name=secret", "/static/page.css")


async def test_with_no_tokens_a_foreign_name_is_refused(tmp_path):
    names = {"http_hosts": ("Proxy.internal",), "page_url": "https://ab.example/stoprule"}
    async with serving(tmp_path / "store.db", **names) as server:
        await server.client.create("secret", **SETTINGS)
        for host in ("other.example", "other.example:9464", "127.0.0.1.other.example", "localhost.example", "[x]"):
            for path in PAGES:
                status, text, _ = await fetch(server, path, headers={"Host": host})
                assert (status, "--http-host" in text, "secret" in text) == (403, True, False)
            assert (await fetch(server, "/healthz", headers={"Host": host}))[0] == 200
        for host in ("localhost", "LOCALHOST.:1", "192.0.2.7:9464", "[2001:db8::1]", "proxy.internal:80", "ab.example"):
            assert (await fetch(server, "/metrics", headers={"Host": host}))[0] == 200


async def test_with_tokens_any_name_will_do(api):
    headers = {"Host": "other.example", "Authorization": "Bearer token-for-tests-read"}
    assert (await fetch(api, "/", headers=headers))[0] == 200


def test_a_listed_name_is_no_url_or_pattern_and_links_use_the_machines_own():
    for host in ("*", "", "https://proxy.internal", "a b"):
        with pytest.raises(InvalidArgumentError, match="http-host: must be a name"):
            Config(http_hosts=(host,))
    assert Config(http="0.0.0.0:1", allow_anonymous=True).own_host == socket.gethostname()
    assert Config(http="::1:1").own_host == Config(http="[::1]:1").own_host == "[::1]"


async def test_compose_lists_the_name_that_its_prometheus_scrapes(tmp_path, monkeypatch):
    variables = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["stoprule"]["environment"]
    [job] = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())["scrape_configs"]
    [target] = job["static_configs"][0]["targets"]
    for name in variables.keys() - {"STOPRULE_DB", "PGPASSWORD"}:
        monkeypatch.setenv(name, variables[name])
    with ServerProcess(tmp_path) as server:
        assert Scrape((await fetch(server, "/metrics", headers={"Host": target}))[1]).value("stoprule_store_read") == 1
        assert (await fetch(server, "/metrics", headers={"Host": "other.example"}))[0] == 403


async def test_a_connection_that_is_kept_busy_is_closed_once_it_is_old(tmp_path, monkeypatch):
    async def closes():
        async with web.post(f"http://{server.http_address}{SERVICE}ListExperiments", json={}) as reply:
            assert await reply.json() == {}
            return reply.headers.get("Connection") == "close"

    monkeypatch.setattr(app, "CONNECTION_SECONDS", 1.5)
    async with serving(tmp_path / "store.db", http_api=True) as server, aiohttp.ClientSession() as web:
        assert not await closes()
        await asyncio.sleep(1.5)
        assert [await closes(), await closes()] == [True, False]
