"""What every call goes through: it is admitted, counted and timed, and its errors become status codes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.server.api.load import Load
from stoprule.server.auth.access import caller
from stoprule.server.metrics.process_series import Metrics
from stoprule.wire.transport.rpc_status import to_status


def add_service(
    server: grpc.aio.Server, service: ServiceDescriptor, servicer: object, metrics: Metrics, load: Load
) -> None:
    """Serve each of the service's methods with the servicer's method of that name, which takes only the request."""
    handlers = {
        method.name: _Call(method, getattr(servicer, method.name), metrics, load).handler for method in service.methods
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])


class _Call:
    def __init__(self, method: MethodDescriptor, serve: Callable[[Any], Any], metrics: Metrics, load: Load) -> None:
        streams = method.server_streaming
        labels = ("server_stream" if streams else "unary", method.containing_service.full_name, method.name)
        self._method = method.name
        self._serve = serve
        self._load = load
        self._started = metrics.calls_started.labels(*labels)
        self._seconds = metrics.call_seconds.labels(*labels)
        self._handled = {code: metrics.calls_handled.labels(*labels, spelling(code)) for code in grpc.StatusCode}
        self._request_type = GetMessageClass(method.input_type)
        # Requests arrive as bytes: if gRPC decoded them, it would log a malformed one as a crash.
        coding = None, GetMessageClass(method.output_type).SerializeToString
        self.handler: grpc.RpcMethodHandler[Any, Any] = (
            grpc.unary_stream_rpc_method_handler(self._stream, *coding)
            if streams
            else grpc.unary_unary_rpc_method_handler(self._unary, *coding)
        )

    async def _unary(self, request: bytes, context: Any) -> Any:
        async def admit(decoded: Message) -> Any:
            self._load.admit(len(request))
            try:
                return await self._serve(decoded)
            finally:
                self._load.release(len(request))

        return await self._guard(admit, request, context)

    async def _stream(self, request: bytes, context: Any) -> None:
        async def forward(decoded: Message) -> None:
            async with aclosing(self._serve(decoded)) as replies:
                async for reply in replies:
                    await context.write(reply)

        await self._guard(forward, request, context)

    def _decode(self, request: bytes) -> Message:
        try:
            return self._request_type.FromString(request)
        except DecodeError as error:
            raise InvalidArgumentError("request", str(error)) from None

    async def _guard(self, handle: Callable[[Message], Awaitable[Any]], request: bytes, context: Any) -> Any:
        self._started.inc()
        started, code = time.perf_counter(), grpc.StatusCode.UNKNOWN
        try:
            decoded = self._decode(request)
            caller.get().check(self._method, getattr(decoded, "name", ""))
            reply = await handle(decoded)
            code = grpc.StatusCode.OK
            return reply
        except StopruleError as error:
            status = to_status(error)
            code = status.code
            await context.abort_with_status(status)
        except asyncio.CancelledError:
            code = grpc.StatusCode.CANCELLED
            raise
        finally:
            self._handled[code].inc()
            self._seconds.observe(time.perf_counter() - started)


def spelling(code: grpc.StatusCode) -> str:
    """A code as Go spells it, which is what existing alert rules match."""
    return {"OK": "OK", "CANCELLED": "Canceled"}.get(code.name) or code.name.title().replace("_", "")
