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

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.server.config import Config
from stoprule.wire.codecs.failure_codec import failure_to_proto
from stoprule.wire.transport.channel import MAX_MESSAGE_BYTES, is_loopback
from stoprule.wire.types.failures import PermissionDeniedError, ResourceExhaustedError

JSON = "application/json"
MAX_JSON_VALUES = 1_000_000
"""More than the columns of a full batch. JSON is parsed in Python, at a few microseconds a value."""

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
    def __init__(self, config: Config) -> None:
        self._is_open, self._certificates = config.http_api, config.wants_certificates
        self._origins = frozenset(config.origins)
        self._trusts_loopback = not (config.tokens or self._certificates or "http" in config.exposed)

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
                status = status_pb2.Status(code=code_pb2.UNIMPLEMENTED, message=str(error))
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
        if self._trusts_loopback and not self._is_own(host := request.headers.get("Host", "localhost")):
            raise PermissionDeniedError(
                f"with no tokens, this server takes calls only under a loopback name, not as {host!a:.100}; "
                "give --tokens, or list that address with --http-origin"
            )
        if request.method == "OPTIONS":  # A browser sends no certificate with it.
            return
        if self._certificates and not request.get_extra_info("peercert"):
            raise PermissionDeniedError("this server needs a client certificate")
        if request.method != "POST":
            raise UnservedError(405, "a call must be a POST")

    def _is_own(self, host: str) -> bool:
        name, _, port = (host := host.lower()).rpartition(":")
        listed = f"http://{host}" in self._origins or f"https://{host}" in self._origins
        return listed or is_loopback(name if port.isdecimal() else host)


async def read_body(request: web.Request, *content_types: str) -> bytes:
    """The types exclude those of a form, which a page may send without asking first."""
    if request.content_type not in content_types:
        raise UnservedError(415, f"the header Content-Type must be {' or '.join(content_types)}")
    if request.headers.get("Content-Encoding", "identity").lower() not in ("identity", "gzip"):
        raise UnservedError(501, "the header Content-Encoding must be gzip or identity")
    too_large = f"a request may have at most {MAX_MESSAGE_BYTES // 2**20} MiB"
    if (request.content_length or 0) > MAX_MESSAGE_BYTES:
        raise ResourceExhaustedError(too_large)
    # Not `request.read`, which keeps the body for as long as the connection waits for its next request.
    chunks, size = [], 0
    try:
        async for chunk in request.content.iter_any():
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise ResourceExhaustedError(too_large)
            chunks.append(chunk)
    except (web.RequestPayloadError, ConnectionError):
        raise InvalidArgumentError("request", "is cut short, or is not encoded as its headers say") from None
    body = b"".join(chunks)
    if request.content_type == JSON and body.count(b",") > MAX_JSON_VALUES:
        raise ResourceExhaustedError(f"a request in JSON may have at most {MAX_JSON_VALUES:,} values; split it")
    return body


def json_reply(body: Mapping[str, Any], status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type=JSON)


def _preflight(request: web.Request) -> web.Response:
    """It allows no credentials, so a listed page must send a token of its own."""
    asked = request.headers.get("Access-Control-Request-Headers", "")
    allowed = {"Methods": "POST", "Headers": asked if asked.isascii() else ""}
    headers = {f"Access-Control-Allow-{name}": value for name, value in allowed.items()}
    return web.Response(status=204, headers=headers | {"Access-Control-Max-Age": "7200"})
