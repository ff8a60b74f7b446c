"""A relay on loopback, in front of a real server, that loses replies on demand."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc


def drop(context):
    context.abort(grpc.StatusCode.UNAVAILABLE, "the reply was lost")


def swallow(context):
    """Say nothing until the caller gives up."""
    over = threading.Event()
    if context.add_callback(over.set):
        over.wait()


class Relay(grpc.GenericRpcHandler):
    def __init__(self, upstream):
        self.faults = []
        """Each befalls one reply in turn: before it is passed on, or after if it is part of a stream."""
        self.requests = []
        self._channel = grpc.insecure_channel(upstream)
        self._server = grpc.server(ThreadPoolExecutor(4), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def service(self, details):
        def unary(request, context):
            self.requests.append(request)
            try:
                reply = self._channel.unary_unary(details.method)(request, timeout=60)
            except grpc.RpcError as failure:
                context.set_trailing_metadata(failure.trailing_metadata())
                context.abort(failure.code(), failure.details())
            self._misbehave(context)
            return reply

        def stream(request, context):
            replies = self._channel.unary_stream(details.method)(request)
            context.add_callback(replies.cancel)
            for reply in replies:
                yield reply
                self._misbehave(context)

        if details.method.endswith("/Watch"):
            return grpc.unary_stream_rpc_method_handler(stream)
        return grpc.unary_unary_rpc_method_handler(unary)

    def _misbehave(self, context):
        if self.faults:
            self.faults.pop(0)(context)

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()
        self._channel.close()


class Switch(Relay):
    """While `down`, no call reaches the server. While `deaf`, calls do, and no reply comes back."""

    down = deaf = False

    def service(self, details):
        if self.down:
            return grpc.unary_unary_rpc_method_handler(lambda _, context: drop(context))
        return super().service(details)

    def _misbehave(self, context):
        if self.deaf:
            drop(context)
