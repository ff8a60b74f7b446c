"""What the generated stubs need of a gRPC channel, served from this process.

So the SDK above it is the same as with a server: its calls, its errors and its retries.
"""

import queue
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from google.protobuf.wrappers_pb2 import Int32Value

from stoprule.policies.core.errors import StopruleError
from stoprule.policies.planner.planner import forecast
from stoprule.server.api.planner_service import PLANNER
from stoprule.server.in_process import InProcess
from stoprule.wire.codecs.plan_codec import forecast_to_proto, proposal_from_proto
from stoprule.wire.transport.channel import HEALTH_CHECK
from stoprule.wire.transport.rpc_status import to_status
from stoprule.wire.types.failures import DeadlineExceededError

_SERVING = 1
_ON_THE_CALLERS_THREAD: dict[str, Callable[[Any], Any]] = {
    HEALTH_CHECK: lambda _: Int32Value(value=_SERVING),
    # A server limits a plan for the sake of its other callers. Here it has no limit, and Ctrl-C ends it.
    f"/{PLANNER.full_name}/Plan": lambda request: forecast_to_proto(forecast(proposal_from_proto(request))),
}


class Failure(grpc.RpcError):
    """An error, as gRPC would deliver it."""

    def __init__(self, error: StopruleError) -> None:
        self._status = to_status(error)

    def code(self) -> grpc.StatusCode:
        return self._status.code

    def details(self) -> str:
        return self._status.details

    def trailing_metadata(self) -> Any:
        return self._status.trailing_metadata


class Channel:
    def __init__(self, service: InProcess) -> None:
        self._service = service

    def unary_unary(self, path: str, *_: object, **__: object) -> Callable[..., Any]:
        def call(request: Any, timeout: float, metadata: object) -> Any:
            if serve := _ON_THE_CALLERS_THREAD.get(path):
                return serve(request)
            reply = self._service.call(path, request.SerializeToString())
            try:
                return reply.result(timeout)
            except StopruleError as error:
                raise Failure(error) from None
            except TimeoutError:
                raise Failure(DeadlineExceededError("the call took too long")) from None
            finally:
                reply.cancel()

        return call

    def unary_stream(self, path: str, *, response_deserializer: Callable[[bytes], Any], **_: object) -> Any:
        def call(request: Any, timeout: float | None, metadata: object) -> "Stream":
            return Stream(self._service, path, request.SerializeToString(), response_deserializer, timeout)

        return call

    def close(self) -> None:
        self._service.close()


class Stream:
    def __init__(
        self, service: InProcess, path: str, body: bytes, decode: Callable[[bytes], Any], timeout: float | None
    ) -> None:
        self._decode = decode
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._replies = replies = queue.SimpleQueue[bytes | None]()
        self._end = service.stream(path, body, replies.put)
        self._end.add_done_callback(lambda _: replies.put(None))

    def __iter__(self) -> Iterator[Any]:
        try:
            while (reply := self._replies.get(timeout=self._seconds_left())) is not None:
                yield self._decode(reply)
            self._end.result()
        except StopruleError as error:
            raise Failure(error) from None
        except queue.Empty:
            raise Failure(DeadlineExceededError("the stream took too long")) from None

    def cancel(self) -> None:
        self._end.cancel()

    def _seconds_left(self) -> float | None:
        return None if self._deadline is None else max(0, self._deadline - time.monotonic())
