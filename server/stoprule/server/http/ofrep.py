"""OpenFeature's remote evaluation protocol. A flag is an experiment, and the targeting key is the unit."""

import hashlib
from typing import Any

import msgspec
from aiohttp import web
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2

from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.design.segments import segment_value
from stoprule.server.api.dispatcher import Dispatcher
from stoprule.server.auth.access import Grant, Scope
from stoprule.server.http.bodies import Bodies
from stoprule.server.http.gate import JSON, Gate, json_reply
from stoprule.server.machine.inputs import check_unit
from stoprule.v1.experiment_pb2 import STATE_FINISHED
from stoprule.v1.pulls_pb2 import WAIT_REASON_OVERRIDDEN, NextRequest, NextResponse
from stoprule.v1.service_pb2 import ListExperimentsRequest
from stoprule.wire.types.failures import NotFoundError
from stoprule.wire.types.settings import check_name

PREFIX = "/ofrep/v1/evaluate/flags"
_SERVICE = "/stoprule.v1.ExperimentService/"
_CODES_BY_FIELD = {"request": "PARSE_ERROR", "targetingKey": "TARGETING_KEY_MISSING", "context": "INVALID_CONTEXT"}


class _Evaluation(msgspec.Struct):
    context: dict[str, Any] | None = None


def ofrep_routes(gate: Gate, dispatcher: Dispatcher, bodies: Bodies) -> list[web.RouteDef]:
    async def identify(request: web.Request) -> tuple[Grant, dict[str, Any]]:
        """What the caller may do, and the context that it sent."""
        grant, endpoint = gate.identify(request, _SERVICE + "Next"), dispatcher.endpoints[_SERVICE + "Next"]
        endpoint.allow(grant)
        async with bodies.reading(request, endpoint.most_bytes(grant), JSON) as body:
            try:
                return grant, msgspec.json.decode(body or b"{}", type=_Evaluation).context or {}
            except (msgspec.DecodeError, UnicodeError) as error:
                raise InvalidArgumentError("request", str(error)) from None

    async def call(grant: Grant, method: str, request: Message) -> Any:
        return await dispatcher.endpoints[_SERVICE + method].call(grant, request.SerializeToString())

    async def single(request: web.Request) -> web.Response:
        """It needs no request id, as a unit has one pull however often it asks."""
        grant, context = await identify(request)
        name = request.match_info["key"]
        pull = await call(grant, "Next", _next_request(name, context))
        return json_reply(_flag(name, pull.arm, _reason(pull)))

    async def bulk(request: web.Request) -> web.Response:
        """Only the experiments that serve their answer to everyone.

        A provider asks for all flags before it needs any. To enrol the unit then would count users who never saw
        their arm, in every experiment at once.
        """
        grant, _ = await identify(request)
        if not grant.allows(Scope.READ):  # A refusal would stop the provider from starting.
            return _tagged(request, {"flags": []})
        flags, asked = [], ListExperimentsRequest(state=STATE_FINISHED)
        while True:
            page = await call(grant, "ListExperiments", asked)
            for experiment in page.experiments:
                if not experiment.measuring and (arm := experiment.rollout.arm or experiment.result.arm):
                    flags.append(_flag(experiment.name, arm, "STATIC"))
            if not page.next_page_token:
                return _tagged(request, {"flags": flags})
            asked.page_token = page.next_page_token

    # Providers do not escape a key, so one with a slash spans several segments.
    return [gate.route(PREFIX, bulk, _explain), gate.route(PREFIX + "/{key:.*}", single, _explain)]


def _next_request(name: str, context: dict[str, Any]) -> NextRequest:
    try:
        check_name(name)
    except InvalidArgumentError as error:
        raise NotFoundError(str(error)) from None
    if (unit := context.get("targetingKey")) in (None, ""):
        raise InvalidArgumentError("targetingKey", "must name the unit")
    try:
        check_unit("targetingKey", unit)
        if (covariate := context.get("covariate")) is not None:
            check_number("covariate", covariate)
    except InvalidArgumentError as error:
        raise InvalidArgumentError("context", str(error)) from None
    known = ((key, segment_value(value)) for key, value in context.items() if segment_value(key))
    segments = {key: text for key, text in known if text}
    return NextRequest(name=name, unit=unit, covariate=covariate, segments=segments, ignore_undeclared=True)


def _reason(pull: NextResponse) -> str:
    """It is never DISABLED, on which Go's provider serves the caller's default in place of the value."""
    if pull.wait.reason == WAIT_REASON_OVERRIDDEN:
        return "TARGETING_MATCH"
    return "SPLIT" if pull.HasField("assigned") else "STATIC"


def _flag(name: str, arm: str, reason: str) -> dict[str, Any]:
    return {"key": name, "value": arm, "variant": arm, "reason": reason}


def _tagged(request: web.Request, body: dict[str, Any]) -> web.Response:
    tag = f'"{hashlib.sha256(msgspec.json.encode(body)).hexdigest()[:32]}"'
    reply = web.Response(status=304) if request.headers.get("If-None-Match") == tag else json_reply(body)
    reply.headers["ETag"] = tag
    return reply


def _explain(request: web.Request, status: status_pb2.Status) -> dict[str, Any]:
    code = "FLAG_NOT_FOUND" if status.code == code_pb2.NOT_FOUND else "GENERAL"
    if status.code == code_pb2.INVALID_ARGUMENT:
        code = _CODES_BY_FIELD.get(status.message.partition(":")[0], code)
    return {**request.match_info, "errorCode": code, "errorDetails": status.message}
