"""What every call over HTTP passes first, and what Connect and OFREP share.

A browser lends a page its viewer's network, Basic login and client certificate. So the API reads only bearer tokens,
and refuses any call that a page made, unless the operator listed the page's origin. The server's own origin is no
exception: under DNS rebinding a stranger's page has it.
"""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from google.rpc import code_pb2, status_pb2

from stoprule.policies.core.errors import StopruleError
from stoprule.server.api.dispatcher import Dispatcher
from stoprule.server.auth.access import Grant, Scope
from stoprule.server.config import Config
from stoprule.server.http.hosts import Hosts
from stoprule.wire.codecs.failure_codec import failure_to_proto, own_status
from stoprule.wire.types.failures import PermissionDeniedError

JSON = "application/json"

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_HTTP_STATUSES = {
    code_pb2.INVALID_ARGUMENT: 400,
    code_pb2.FAILED_PRECONDITION: 400,
    code_pb2.UNAUTHENTICATED: 401,
    code_pb2.PERMISSION_DENIED: 403,
    code_pb2.NOT_FOUND: 404,
    code_pb2.ALREADY_EXISTS: 409,
    code_pb2.RESOURCE_EXHAUSTED: 429,
    code_pb2.UNAVAILABLE: 503,
    code_pb2.DEADLINE_EXCEEDED: 504,
}

Explain = Callable[[web.Request, status_pb2.Status], Mapping[str, Any]]
"""A protocol's body for a failure."""


class UnservedError(Exception):
    """The request is no call that the server takes. Its code is UNIMPLEMENTED."""

    def __init__(self, http_status: int, message: str) -> None:
        super().__init__(message)
        self.http_status = http_status


class Gate:
    def __init__(self, config: Config, dispatcher: Dispatcher) -> None:
        self._is_open, self._certificates = config.http_api, config.wants_certificates
        self._origins, self._hosts = frozenset(config.origins), Hosts(config)
        self._is_local, self._has_tokens = "http" not in config.exposed, bool(config.tokens)
        self._dispatcher = dispatcher

    def route(self, path: str, serve: Handler, explain: Explain) -> web.RouteDef:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                self._admit(request)
                reply = _preflight(request) if request.method == "OPTIONS" else await serve(request)
            except StopruleError as error:
                status = failure_to_proto(error)
                error.__traceback__ = error.__context__ = None  # They may hold the body in a cycle.
                reply = json_reply(explain(request, status), _HTTP_STATUSES.get(status.code, 500))
            except UnservedError as error:
                status = own_status("UNIMPLEMENTED", code_pb2.UNIMPLEMENTED, str(error))
                reply = json_reply(explain(request, status), error.http_status)
            if reply.status == 401:
                reply.headers["WWW-Authenticate"] = "Bearer"
            elif reply.status == 405:
                reply.headers["Allow"] = "POST, OPTIONS"
            if (origin := request.headers.get("Origin", "")) in self._origins:
                reply.headers["Access-Control-Allow-Origin"] = origin
                reply.headers["Access-Control-Expose-Headers"] = "ETag"
            reply.headers.update(_HEADERS)
            return reply

        return web.route("*", path, handle)

    def _admit(self, request: web.Request) -> None:
        if not self._is_open:
            raise UnservedError(404, "this server takes no calls over HTTP; start it with --http-api")
        if (origin := request.headers.get("Origin")) is not None and origin not in self._origins:
            raise PermissionDeniedError(f"a page at {origin!a:.100} may not call; list its origin with --http-origin")
        if self._is_local:  # Elsewhere, backends call under names of their own, and only pages send an Origin.
            self._hosts.check(request)
        if request.method == "OPTIONS":  # A browser sends no certificate with it.
            return
        if self._certificates and not request.get_extra_info("peercert"):
            raise PermissionDeniedError("this server needs a client certificate")
        if request.method != "POST":
            raise UnservedError(405, "a call must be a POST")

    def identify(self, request: web.Request, path: str) -> Grant:
        """`path` is that of the method, under which a stranger is counted."""
        grant = self._dispatcher.identify(path, request.headers.items())
        if self._has_tokens and "Origin" in request.headers and grant.scopes != {Scope.VISIT}:
            raise PermissionDeniedError("a web page must send a token whose only scope is visit, as anyone can read it")
        return grant


def json_reply(body: Mapping[str, Any], status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type=JSON)


def _preflight(request: web.Request) -> web.Response:
    """It allows no credentials, so a listed page must send a token of its own."""
    asked = request.headers.get("Access-Control-Request-Headers", "")
    allowed = {"Methods": "POST", "Headers": asked if asked.isascii() and asked.isprintable() else ""}
    headers = {f"Access-Control-Allow-{name}": value for name, value in allowed.items()}
    return web.Response(status=204, headers=headers | {"Access-Control-Max-Age": "7200"})
