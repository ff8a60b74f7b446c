"""The HTTP port: metrics, health and the status page. Every page but /healthz needs the scope read."""

import base64
import ssl

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from stoprule.server.auth.access import EVERYTHING, Scope, caller
from stoprule.server.auth.tokens import Tokens, bearer
from stoprule.server.http.page.routes import page_routes
from stoprule.server.metrics.process_series import Metrics
from stoprule.server.metrics.stored_series import scrape_store
from stoprule.server.runtime.writer import Writer
from stoprule.wire.transport.tls import Tls
from stoprule.wire.types.failures import PermissionDeniedError, UnauthenticatedError

_LOG_IN = {"WWW-Authenticate": 'Basic realm="stoprule: give a token as the password"'}


def application(
    writer: Writer, metrics: Metrics, tokens: Tokens | None, *, certificates: bool, max_series: int
) -> web.Application:
    """A handler that shows experiments must leave out those that `caller.get()` does not cover."""

    async def scrape(_: web.Request) -> web.Response:
        body = generate_latest(metrics.registry) + await scrape_store(writer, max_series)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if writer.healthy else web.Response(status=503, text="the store is failing\n")

    app = web.Application(middlewares=[_guard(tokens, certificates)])
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", health), *page_routes(writer)])
    return app


def tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load(context)
    if tls.ca:
        context.verify_mode = ssl.CERT_OPTIONAL  # A health probe has no certificate. The other pages insist on one.
    return context


def _guard(tokens: Tokens | None, certificates: bool) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path != "/healthz":
                if certificates and not request.get_extra_info("peercert"):
                    raise PermissionDeniedError("this server needs a client certificate")
                caller.set(tokens.grant(_token(request.headers.get("Authorization", ""))) if tokens else EVERYTHING)
                caller.get().require(Scope.READ)
            return await handler(request)
        except UnauthenticatedError as error:
            return web.Response(status=401, text=f"{error}\n", headers=_LOG_IN)
        except PermissionDeniedError as error:
            return web.Response(status=403, text=f"{error}\n")

    return guard


def _token(authorization: str) -> str:
    """A bearer token, or a browser's password under any user name."""
    scheme, _, login = authorization.partition(" ")
    try:
        return (
            base64.b64decode(login).decode().partition(":")[2] if scheme.lower() == "basic" else bearer(authorization)
        )
    except ValueError:
        return ""
