"""Hands calls in Connect's unary protocol to the dispatcher."""

import asyncio
import base64
from typing import Any

import msgspec
from aiohttp import web
from google.protobuf import descriptor_pool, json_format
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from google.rpc import code_pb2, status_pb2

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.api.decoding import decode
from stoprule.server.api.dispatcher import Dispatcher, Endpoint
from stoprule.server.api.methods import METHODS
from stoprule.server.auth.access import Grant
from stoprule.server.http.bodies import LARGE_BYTES, Bodies
from stoprule.server.http.gate import JSON, Gate, UnservedError
from stoprule.wire.types.failures import DeadlineExceededError

PREFIX = "/stoprule.v1."
BINARY = "application/proto"


def connect_routes(gate: Gate, dispatcher: Dispatcher, bodies: Bodies) -> list[web.RouteDef]:
    async def serve(request: web.Request) -> web.Response:
        grant = gate.identify(request, request.path)
        if not (endpoint := dispatcher.endpoints.get(request.path)):
            raise UnservedError(404, f"there is no method {request.path!a:.100}")
        if endpoint.streams:
            raise UnservedError(501, "a stream needs gRPC; over HTTP, poll GetExperiment")
        if request.headers.get("Connect-Protocol-Version", "1") != "1":
            raise InvalidArgumentError("Connect-Protocol-Version", "must be 1, or left out")
        endpoint.allow(grant)
        try:
            async with asyncio.timeout(_seconds_allowed(request)):
                reply = await _call(request, endpoint, grant, bodies)
        except TimeoutError:
            raise DeadlineExceededError("the call took longer than its Connect-Timeout-Ms") from None
        if request.content_type == BINARY:
            return web.Response(body=reply.SerializeToString(), content_type=BINARY)
        body = await asyncio.to_thread(_to_json, reply) if reply.ByteSize() > LARGE_BYTES else _to_json(reply)
        return web.Response(body=body, content_type=JSON)

    return [gate.route(PREFIX + "{method:.*}", serve, _explain)]


async def _call(request: web.Request, endpoint: Endpoint, grant: Grant, bodies: Bodies) -> Message:
    json = request.content_type == JSON
    async with bodies.reading(request, endpoint.most_bytes(grant), JSON, BINARY) as body:
        if json and len(body) > LARGE_BYTES:
            method = descriptor_pool.Default().FindMethodByName(request.path[1:].replace("/", "."))
            body, json = await asyncio.to_thread(_to_binary, method, body), False
    return await endpoint.call(grant, body, json=json)


def _to_binary(method: MethodDescriptor, body: bytes) -> bytes:
    kind = GetMessageClass(method.input_type)
    return decode(kind, body, json=True, strict=METHODS[method.name].strict).SerializeToString()


def _to_json(reply: Message) -> bytes:
    return msgspec.json.encode(json_format.MessageToDict(reply))


def _seconds_allowed(request: web.Request) -> float | None:
    if (milliseconds := request.headers.get("Connect-Timeout-Ms")) is None:
        return None
    if not (milliseconds.isascii() and milliseconds.isdecimal() and len(milliseconds) <= 10):
        raise InvalidArgumentError("Connect-Timeout-Ms", "must be a whole number of at most 10 digits")
    return int(milliseconds) / 1_000


def _explain(_: web.Request, status: status_pb2.Status) -> dict[str, Any]:
    """Each detail is there in binary, for Connect's clients, and under "debug" for those that have only JSON."""
    details = []
    for detail in status.details:
        readable = json_format.MessageToDict(detail)
        del readable["@type"]
        value = base64.b64encode(detail.value).decode().rstrip("=")
        details.append({"type": detail.TypeName(), "value": value, "debug": readable})
    return {"code": code_pb2.Code.Name(status.code).lower(), "message": status.message, "details": details}
