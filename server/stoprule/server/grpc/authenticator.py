"""Finding out who a gRPC caller is. It comes before the request is read, so a stranger's is never decoded."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc_health.v1 import health

from stoprule.server.auth.access import caller
from stoprule.server.auth.tokens import Tokens, bearer
from stoprule.server.grpc.handlers import spelling
from stoprule.server.metrics.process_series import Metrics
from stoprule.wire.transport.rpc_status import to_status
from stoprule.wire.types.failures import UnauthenticatedError


class Authenticator(grpc.aio.ServerInterceptor):
    def __init__(self, tokens: Tokens, metrics: Metrics) -> None:
        self._tokens = tokens
        self._metrics = metrics

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        handler = await continuation(details)
        service, _, method = details.method.removeprefix("/").partition("/")
        if handler is None or service == health.SERVICE_NAME:
            return handler
        try:
            caller.set(self._tokens.grant(bearer(str(dict(details.invocation_metadata).get("authorization", "")))))
        except UnauthenticatedError as error:
            labels = ("server_stream" if handler.response_streaming else "unary", service, method)
            self._metrics.calls_started.labels(*labels).inc()
            self._metrics.calls_handled.labels(*labels, spelling(grpc.StatusCode.UNAUTHENTICATED)).inc()
            return _refusing(to_status(error))
        return handler


def _refusing(status: grpc.Status) -> "grpc.RpcMethodHandler[Any, Any]":
    async def refuse(_: object, context: Any) -> None:
        await context.abort_with_status(status)

    return grpc.stream_stream_rpc_method_handler(refuse)
