"""The HTTP port: metrics, health, the status page and the API. All but /healthz and /static need the scope read."""

import asyncio
import ssl
import time
from typing import Any
from weakref import WeakKeyDictionary

from aiohttp import web
from aiohttp.http import RawRequestMessage
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from stoprule.server.api.dispatcher import Dispatcher
from stoprule.server.api.load import Load
from stoprule.server.auth.access import caller
from stoprule.server.auth.tokens import Tokens
from stoprule.server.config import Config
from stoprule.server.http import connect, login, ofrep
from stoprule.server.http.bodies import Bodies
from stoprule.server.http.gate import Gate
from stoprule.server.http.hosts import Hosts
from stoprule.server.http.page.routes import PAGES, page_routes
from stoprule.server.metrics.process_series import Metrics
from stoprule.server.metrics.stored_series import scrape_store
from stoprule.server.runtime.writer import Writer
from stoprule.wire.transport.tls import Tls
from stoprule.wire.types.failures import PermissionDeniedError, UnauthenticatedError


def application(
    writer: Writer, metrics: Metrics, tokens: Tokens | None, dispatcher: Dispatcher, config: Config
) -> web.Application:
    """A handler that shows experiments must leave out those that `caller.get()` does not cover."""

    async def scrape(_: web.Request) -> web.Response:
        body = generate_latest(metrics.registry) + await scrape_store(writer, config.max_series)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def health(_: web.Request) -> web.Response:
        if writer.healthy:
            return web.Response(text="ok\n")
        return web.Response(status=503, text=f"the store is {'failing' if writer.is_open else 'being migrated'}\n")

    app = web.Application(middlewares=[_guard(tokens, config.wants_certificates, Hosts(config))])
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", health), *page_routes(writer)])
    gate, bodies = Gate(config, dispatcher), Bodies(Load(config.max_calls))
    app.add_routes(connect.connect_routes(gate, dispatcher, bodies))
    app.add_routes(ofrep.ofrep_routes(gate, dispatcher, bodies))
    return app


def rotation(seconds: float) -> Middleware:
    """Closes a connection of that age after its next reply, so that the caller may reach a new replica."""
    ends: WeakKeyDictionary[asyncio.Task[None], float] = WeakKeyDictionary()

    @web.middleware
    async def rotate(request: web.Request, handler: Handler) -> web.StreamResponse:
        end = ends.setdefault(request.task, time.monotonic() + seconds)  # One task serves all of a connection.
        reply = await handler(request)
        if time.monotonic() > end:
            reply.force_close()
        return reply

    return rotate


def ignore_odd_expectations(server: web.Server) -> None:
    """aiohttp answers the header Expect before any middleware runs, and crashes if its value is not UTF-8."""
    make_request = server.request_factory

    def make_plain_request(message: RawRequestMessage, *rest: Any) -> web.BaseRequest:
        if not message.headers.get("Expect", "").isascii():
            headers = message.headers.copy()
            del headers["Expect"]
            message = message._replace(headers=type(message.headers)(headers))
        return make_request(message, *rest)

    server.request_factory = make_plain_request


def tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load(context)
    if tls.ca:
        context.verify_mode = ssl.CERT_OPTIONAL  # A health probe has no certificate. The other pages insist on one.
    return context


def _guard(tokens: Tokens | None, certificates: bool, hosts: Hosts) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == "/healthz" or request.path.startswith((connect.PREFIX, ofrep.PREFIX)):
            return await handler(request)
        if certificates and not request.get_extra_info("peercert"):
            return web.Response(status=403, text="this server needs a client certificate\n")
        try:
            hosts.check(request)
        except PermissionDeniedError as error:
            return web.Response(status=403, text=f"{error}\n")
        if request.path.startswith("/static/"):  # The form to sign in needs the style sheets.
            return await handler(request)
        if tokens and request.method == "POST" and request.path in PAGES:
            return await login.submit(request, tokens)
        try:
            caller.set(login.viewer(request, tokens))
        except (UnauthenticatedError, PermissionDeniedError) as error:
            return login.refusal(request, error)
        return await handler(request)

    return guard
