"""What the two transports share: a channel that opens on first use, and the rules on who may use it."""

import os
import threading
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.wrappers_pb2 import Int32Value

from stoprule.client.calls import arguments
from stoprule.client.calls.call import Call
from stoprule.client.transport.clock import Clock
from stoprule.client.transport.retries import Attempts
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.v1.planner_pb2_grpc import PlannerServiceStub
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.wire.transport.channel import HEALTH_CHECK, TOKEN, client_options
from stoprule.wire.transport.tls import Tls
from stoprule.wire.types.failures import UnusableClientError

DEFAULT_ADDRESS = "127.0.0.1:50051"
DEFAULT_TIMEOUT = 30.0


class Connection:
    """It opens late so that a client can be made at import time, before a fork or an event loop."""

    _asyncio_process: ClassVar[int | None] = None
    """The process that started gRPC's asyncio poller, a thread that can outlive its channels but not a fork."""
    background: ClassVar[dict[threading.Thread, int]] = {}
    """The process of each thread that makes calls of its own accord. A fork during a call breaks gRPC in the child."""

    def __init__(self, address: str, timeout: float | timedelta, token: str | None, tls: Tls | None) -> None:
        check_text("address", address, longest=4096)
        self.address, self.clock = address, Clock()
        self.timeout = arguments.seconds(timeout)
        if not self.timeout:
            raise InvalidArgumentError("timeout", "must be more than 0 seconds")
        if token is not None and not (isinstance(token, str) and TOKEN.fullmatch(token)):
            raise InvalidArgumentError("token", "must be 1 to 1,024 ASCII characters, with no space or line break")
        if not isinstance(tls, Tls | None):
            raise InvalidArgumentError("tls", "must be a Tls, such as Tls() or Tls(ca='ca.pem')")
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._pems = tls.read() if tls else None
        self._lock = threading.Lock()
        self._closed = False
        self._process: int | None = None
        self._channel: Any = None
        self._stub: Any = None
        self.senders: set[Any] = set()
        """The assigners and providers that are open. Each must send its queue before the connection closes."""

    def _open_channel(self) -> Any:
        raise NotImplementedError

    def _dial(self, api: Any) -> Any:
        """A channel from `api`, which is grpc or grpc.aio."""
        options = client_options(self.address)
        if self._pems:
            return api.secure_channel(self.address, grpc.ssl_channel_credentials(*self._pems), options)
        return api.insecure_channel(self.address, options)

    def _attempts(self, call: Call[Any], started: float | None = None) -> Attempts:
        return Attempts(
            self.address, min(self.timeout, call.timeout), may_be_blocked=call.may_be_blocked, started=started
        )

    def _method(self, name: str) -> Any:
        if Connection._asyncio_process not in (None, os.getpid()):
            raise UnusableClientError(
                "an AsyncClient was used before the process forked, after which gRPC hangs or crashes in the child; "
                "use only the blocking Client before the fork, or start workers with multiprocessing's 'spawn' method"
            )
        self.check_usable()
        if self._stub is None:
            self._process = os.getpid()  # Set first, so that a child never waits for a lock that its parent held.
            with self._lock:
                self.check_usable()
                if self._stub is None:
                    self._channel = self._open_channel()
                    stubs = ExperimentServiceStub(self._channel), PlannerServiceStub(self._channel)
                    # On the wire, the health service's two messages are these, which spares its package.
                    check = self._channel.unary_unary(HEALTH_CHECK, Empty.SerializeToString, Int32Value.FromString)
                    self._stub = SimpleNamespace(**vars(stubs[0]), **vars(stubs[1]), Check=check)
        return partial(getattr(self._stub, name), metadata=self._metadata)

    def check_usable(self) -> None:
        if self._closed:
            raise UnusableClientError("this client is closed; make a new one") from None
        if self.background and set(self.background.values()) - {os.getpid()}:
            raise UnusableClientError(
                "an assigner was open or a provider in use when the process forked, after which gRPC may crash in the "
                "child; close it before the fork, or make the client and call `local()` only in each worker"
            )
        if self.inherited():
            raise UnusableClientError(
                "this client was used before the process forked, and a gRPC connection cannot cross a fork; "
                "make a new client in each worker, after the fork"
            )

    def inherited(self) -> bool:
        return self._process not in (None, os.getpid())

    def _retire(self) -> Any:
        """Refuse further calls, and give the channel if this process has one to close."""
        self._closed = True
        if self.inherited():
            return None
        with self._lock:
            return self._channel
