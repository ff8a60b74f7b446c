"""Sending single calls with generated stubs, alone or in groups, and getting comparable replies."""

from contextlib import asynccontextmanager
from itertools import groupby

import grpc

from stoprule.v1.joining_pb2 import CallGroup, JoinCallsRequest
from stoprule.v1.pulls_pb2 import NextRequest, NextResponse, ReportResponse
from stoprule.v1.service_pb2_grpc import ExperimentServiceStub
from stoprule.wire.codecs.failure_codec import refusal_to_proto
from stoprule.wire.transport.rpc_status import from_rpc_error
from tests.support.embedded import serving

NOW = 1_800_000_000 * 10**9


@asynccontextmanager
async def stubbed(db):
    async with serving(db, lambda: NOW) as server, grpc.aio.insecure_channel(server.address) as channel:
        server.stub = ExperimentServiceStub(channel)
        yield server


async def alone(stub, request):
    """Its reply, or its `Refusal`."""
    try:
        return await (stub.Next if isinstance(request, NextRequest) else stub.Report)(request)
    except grpc.RpcError as failure:
        return refusal_to_proto(from_rpc_error(failure))


def groups_of(requests):
    """Those that follow each other and are alike share a group, which has the first one's request id."""

    def shape(request):
        given = {field.name for field, _ in request.ListFields()} - {"request_id"}
        return type(request), request.name, request.uid, given, sorted(getattr(request, "segments", ()))

    return [group_of(*alike) for _, alike in groupby(requests, shape)]


def group_of(first, *others):
    requests, group = [first, *others], CallGroup(name=first.name, uid=first.uid, request_id=first.request_id)
    group.units.extend(each.unit for each in requests if each.HasField("unit"))
    if isinstance(first, NextRequest):
        group.next_count, group.has_result = len(requests), first.has_result
        group.covariates.extend(each.covariate for each in requests if each.HasField("covariate"))
        for name in first.segments:
            group.segments[name].values.extend(each.segments[name] for each in requests)
    else:
        group.MergeFrom(CallGroup(metric=first.metric or None, rewards=[each.reward for each in requests]))
        group.pull_ids.extend(each.pull_id for each in requests if each.pull_id)
        group.event_time_micros.extend(
            own.event_time.ToMicroseconds() for own in requests if own.HasField("event_time")
        )
    return group


async def together(stub, *groups):
    """What `alone` gives for each call, or None if it was not done."""
    response, replies = await stub.JoinCalls(JoinCallsRequest(groups=groups)), []
    for group, reply in zip(groups, response.replies, strict=True):
        assert not reply.put_off
        own = {place: ReportResponse(fate=fate) for place, fate in enumerate(reply.fates) if fate}
        standing = reply.standing_result if reply.HasField("standing_result") else None
        for place, (pull_id, arm, is_new) in enumerate(zip(reply.pull_ids, reply.arms, reply.is_new, strict=True)):
            if pull_id:
                assigned = {"pull_id": pull_id, "is_new": is_new}
                own[place] = NextResponse(arm=arm, assigned=assigned, standing_result=standing)
        own |= {place: getattr(other, other.WhichOneof("reply")) for other in reply.others for place in other.places}
        replies += map(own.get, range(group.next_count or len(group.rewards)))
    return replies
