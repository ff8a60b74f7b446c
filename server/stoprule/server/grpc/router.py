"""Hands gRPC calls to the dispatcher."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckRequest

from stoprule.policies.core.errors import StopruleError
from stoprule.server.api.dispatcher import Dispatcher, Endpoint
from stoprule.server.auth.access import Grant
from stoprule.wire.transport.rpc_status import to_status

_HEALTH = f"/{health.SERVICE_NAME}/"
_HEALTH_BYTES = 1_024


class Router(grpc.aio.ServerInterceptor):
    """An interceptor, because that sees the headers before the request is read, and guards reflection too."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._serving = lru_cache(maxsize=1_024)(_serving)

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        if details.method.startswith(_HEALTH):
            handler = await continuation(details)
            return handler and handler._replace(request_deserializer=_health_request)
        try:
            grant = self._dispatcher.identify(details.method, details.invocation_metadata)
            if endpoint := self._dispatcher.endpoints.get(details.method):
                endpoint.allow(grant)
                return self._serving(endpoint, grant)
        except StopruleError as error:
            return _refusing(to_status(error))
        return await continuation(details)


def _health_request(body: bytes) -> HealthCheckRequest:
    """Anyone may send one. If it is large or malformed, it asks for a service that is not there."""
    if len(body) <= _HEALTH_BYTES:
        with suppress(DecodeError):
            return HealthCheckRequest.FromString(body)
    return HealthCheckRequest(service="unknown")


def _serving(endpoint: Endpoint, grant: Grant) -> "grpc.RpcMethodHandler[Any, Any]":
    async def serve(body: bytes, context: Any) -> Any:
        try:
            return await (
                endpoint.stream(grant, body, context.write) if endpoint.streams else endpoint.call(grant, body)
            )
        except StopruleError as error:
            status = to_status(error)
        del body  # gRPC keeps what the abort raises in a cycle, and with it this frame.
        return await context.abort_with_status(status)

    # Requests stay bytes: if gRPC decoded them, it would log a malformed one as a crash.
    handler = grpc.unary_stream_rpc_method_handler if endpoint.streams else grpc.unary_unary_rpc_method_handler
    return handler(serve, None, None if endpoint.streams else _encode)


def _encode(reply: Message) -> bytes:
    return reply.SerializeToString()


def _refusing(status: grpc.Status) -> "grpc.RpcMethodHandler[Any, Any]":
    async def refuse(_: object, context: Any) -> None:
        await context.abort_with_status(status)

    return grpc.stream_stream_rpc_method_handler(refuse)
