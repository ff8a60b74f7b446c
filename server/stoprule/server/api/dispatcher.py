"""What every call goes through, whatever carried it: it is identified, decoded, allowed, admitted, counted and timed.

A transport calls `Dispatcher.identify` and `Endpoint.allow` before it reads the body, and then makes the call. It sends
a `StopruleError` as `failure_to_proto` gives it.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from google.rpc import code_pb2

from stoprule.policies.core.errors import StopruleError
from stoprule.server.api import visits
from stoprule.server.api.decoding import decode
from stoprule.server.api.load import Load
from stoprule.server.api.methods import METHODS, VISIT_BYTES
from stoprule.server.api.oversize import LARGE_BYTES, check_items, check_size
from stoprule.server.auth.access import EVERYTHING, Grant, Scope, caller
from stoprule.server.auth.tokens import Tokens, bearer
from stoprule.server.metrics.process_series import Metrics
from stoprule.v1.joining_pb2 import JoinCallsRequest
from stoprule.wire.codecs.failure_codec import failure_to_proto
from stoprule.wire.types.failures import PermissionDeniedError, UnauthenticatedError

_SPELLINGS = {code: name.title().replace("_", "") for name, code in code_pb2.Code.items()} | {
    code_pb2.OK: "OK",
    code_pb2.CANCELLED: "Canceled",
}
"""Codes as Go spells them, which is what existing alert rules match."""


class Dispatcher:
    def __init__(
        self, servicers: Mapping[ServiceDescriptor, object], tokens: Tokens | None, metrics: Metrics, load: Load
    ) -> None:
        """Each method is served by its servicer's method of that name, which takes only the request."""
        self._tokens = tokens
        self.endpoints = {
            f"/{service.full_name}/{method.name}": Endpoint(method, getattr(servicer, method.name), metrics, load)
            for service, servicer in servicers.items()
            for method in service.methods
        }

    def identify(self, path: str, headers: Iterable[tuple[str, Any]]) -> Grant:
        """It needs no body, so a stranger's is never read."""
        token = ""
        for name, value in headers:
            if name.lower() == "authorization":
                token = bearer(value)
        try:
            return self._tokens.grant(token) if self._tokens else EVERYTHING
        except UnauthenticatedError:
            if endpoint := self.endpoints.get(path):
                endpoint.count_refusal(code_pb2.UNAUTHENTICATED)
            raise


class Endpoint:
    """One method, ready to be called."""

    def __init__(self, method: MethodDescriptor, serve: Callable[[Any], Any], metrics: Metrics, load: Load) -> None:
        self.streams: bool = method.server_streaming
        labels = ("server_stream" if self.streams else "unary", method.containing_service.full_name, method.name)
        self._method = METHODS[method.name]
        self._request_type = GetMessageClass(method.input_type)
        self._serve = serve
        self._load = load
        self._started = metrics.calls_started.labels(*labels)
        self._seconds = metrics.call_seconds.labels(*labels)
        self._handled = {code: metrics.calls_handled.labels(*labels, name) for code, name in _SPELLINGS.items()}

    async def call(self, grant: Grant, body: bytes, *, json: bool = False) -> Message:
        """The reply of a unary method."""
        reply: Message = await self._guard(self._serve, grant, body, json)
        return reply

    async def stream(self, grant: Grant, body: bytes, send: Callable[[bytes], Awaitable[None]]) -> None:
        """Its replies come encoded, as many callers get the same."""

        async def forward(request: Message) -> None:
            async with aclosing(self._serve(request)) as replies:
                async for reply in replies:
                    await send(reply)

        await self._guard(forward, grant, body, False)

    def allow(self, grant: Grant) -> None:
        """It needs no body either."""
        try:
            grant.require(*self._method.scopes)
        except PermissionDeniedError:
            self.count_refusal(code_pb2.PERMISSION_DENIED)
            raise

    def most_bytes(self, grant: Grant) -> int:
        return min(self._method.most_bytes, VISIT_BYTES) if self._is_visit(grant) else self._method.most_bytes

    def count_refusal(self, code: int) -> None:
        self._started.inc()
        self._handled[code].inc()

    def _is_visit(self, grant: Grant) -> bool:
        return Scope.VISIT in self._method.scopes and not grant.allows(Scope.REPORT)

    async def _guard(self, handle: Callable[[Message], Awaitable[Any]], grant: Grant, body: bytes, json: bool) -> Any:
        self._started.inc()
        started, code, method = time.perf_counter(), int(code_pb2.UNKNOWN), self._method
        admitted = False
        try:
            grant.require(*method.scopes)
            check_size(len(body), self.most_bytes(grant))
            if not self.streams:
                self._load.admit(len(body))
                admitted = True
            if len(body) > LARGE_BYTES and not json:
                await asyncio.to_thread(check_items, self._request_type, body)
            request = decode(self._request_type, body, json=json, strict=method.strict)
            if (name := getattr(request, "name", "")) or not method.nameless:
                grant.require_name(name)
            if grant.prefix and isinstance(request, JoinCallsRequest):
                for group in request.groups:
                    grant.require_name(group.name)
            if visiting := self._is_visit(grant):
                visits.check_by_unit(request)
            caller.set(grant)
            reply = await handle(request)
            if visiting:
                visits.redact(reply)
            code = code_pb2.OK
            return reply
        except StopruleError as error:
            code = failure_to_proto(error).code
            # Its traceback leads to the request, and often back to itself. Only a rare full collection would free that.
            error.__traceback__ = error.__context__ = error.__cause__ = None
            raise
        except asyncio.CancelledError:
            code = code_pb2.CANCELLED
            raise
        finally:
            if admitted:
                self._load.release(len(body))
            self._handled[code].inc()
            self._seconds.observe(time.perf_counter() - started)
