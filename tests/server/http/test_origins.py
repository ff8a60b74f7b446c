"""A web page cannot call with what the browser lends it, unless its origin is listed."""

import base64
import ssl

import pytest

from stoprule.client import InvalidArgumentError
from stoprule.server.config import Config
from tests.server.http.calling import SERVICE, SHOP, post
from tests.support.embedded import SETTINGS, serving
from tests.support.servers import ServerProcess

ONE = {"name": "one", "unit": "ann"}
ROUTES = {"Next": ONE, "/ofrep/v1/evaluate/flags/one": {"context": {"targetingKey": "ann"}}}


async def test_no_page_reaches_an_open_server_through_loopback(tmp_path):
    async with serving(tmp_path / "store.db", http_api=True, http_origins=(SHOP,)) as server:
        experiment = await server.client.create("one", **SETTINGS)
        rebound = f"other.example:{server.http_address.rpartition(':')[2]}"
        pages = [
            *({"Origin": origin} for origin in ("null", "", f"{SHOP}.other.example", f"http://{server.http_address}")),
            {"Origin": f"http://{rebound}", "Host": rebound},
            {"Host": rebound},
        ]
        for path, body in ROUTES.items():
            for headers in pages:
                for method in ("POST", "OPTIONS"):
                    reply = await post(server, path, body, None, headers, method=method)
                    assert (reply.status, "Access-Control-Allow-Origin" in reply.headers) == (403, False)
            for form in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data"):
                assert (await post(server, path, body, None, {"Content-Type": form})).status == 415
        assert (await experiment.status()).pulls == 0
        for host in ("localhost:1", "[::1]:1", "[::1]", "127.0.0.1", "Shop.example"):
            assert (await post(server, "Next", ONE, None, {"Host": host})).status == 200


async def test_a_viewers_login_makes_no_call_and_a_listed_page_brings_a_token(api):
    experiment = await api.admin.create("one", **SETTINGS)
    login = {"Authorization": "Basic " + base64.b64encode(b":token-for-tests-admin").decode()}
    for path, body in ROUTES.items():
        reply = await post(api, path, body, None, login | {"Origin": SHOP})
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert (await post(api, path, body, "visit", {"Origin": "https://other.example"})).status == 403
        for who in ("report", "read", "admin"):
            reply = await post(api, path, body, who, {"Origin": SHOP})
            assert (reply.status, "only scope is visit" in str(reply.body)) == (403, True)
    assert (await experiment.status()).pulls == 0
    reply = await post(api, "Next", ONE, "visit", {"Origin": SHOP, "Host": "stoprule.internal"})
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, SHOP)
    assert "Access-Control-Allow-Credentials" not in reply.headers


async def test_a_call_needs_the_client_certificate_that_a_page_does(tmp_path, identities):
    async with serving(tmp_path / "store.db", http_api=True, tls=identities.server) as server:
        context = ssl.create_default_context(cafile=identities.server.ca)
        assert (await post(server, "ListExperiments", {}, scheme="https", ssl=context)).status == 403
        context.load_cert_chain(identities.client.cert, identities.client.key)
        assert (await post(server, "ListExperiments", {}, scheme="https", ssl=context)).status == 200


def test_origins_are_read_as_a_browser_writes_them():
    given = ("HTTPS://Shop.example:443/", "http://localhost:443", "http://[::1]:80")
    assert Config(http_api=True, http_origins=given).origins == [SHOP, "http://localhost:443", "http://[::1]"]
    for origin in ("*", "null", "shop.example", "https://*.example", f"{SHOP}/cart", f"{SHOP},{SHOP}"):
        with pytest.raises(InvalidArgumentError, match="http-origin: must be like"):
            Config(http_api=True, http_origins=(origin,))
    with pytest.raises(InvalidArgumentError, match="needs --http-api"):
        Config(http_origins=(SHOP,))


@pytest.mark.faults
def test_in_a_browser_only_the_listed_page_gets_through(tmp_path, server, chromium):
    """The pages are the shared server's /healthz, under two names, and the API's own."""
    script = """
        const [url, done] = arguments, request = {method: "POST", body: "{}"};
        const headers = {"Content-Type": "application/json", "Authorization": "Bearer x"};
        fetch(url, {...request, mode: "no-cors"})
            .finally(() => fetch(url, {...request, headers})
                .then((reply) => done(reply.status), () => done("blocked")));
    """
    listed = f"http://{server.http_address}"
    with ServerProcess(tmp_path, "--http-api", "--http-origin", listed) as api:
        statuses = []
        for origin in (listed, listed.replace("127.0.0.1", "localhost"), f"http://{api.http_address}"):
            chromium.get(f"{origin}/healthz")
            statuses.append(chromium.execute_async_script(script, f"http://{api.http_address}{SERVICE}ListExperiments"))
        chromium.get("about:blank")
        chromium.get_log("browser")
        assert statuses == [200, "blocked", 403]
        [line] = (line for line in api.get("/metrics").splitlines() if "started_total" in line and "ListExp" in line)
        assert line.endswith(" 1.0")
