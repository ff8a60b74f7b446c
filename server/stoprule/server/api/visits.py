"""What the scope `visit` may ask for and learn. Anyone who loads the page has its token."""

from typing import Any

from stoprule.v1.joining_pb2 import JoinCallsRequest, JoinCallsResponse
from stoprule.v1.pulls_pb2 import NextBatchResponse, NextResponse
from stoprule.v1.result_pb2 import Result
from stoprule.wire.types.failures import PermissionDeniedError


def check_by_unit(request: Any) -> None:
    """Pull ids can be guessed, so a visitor could report for other users by them."""
    if isinstance(request, JoinCallsRequest) and request.groups:
        for group in request.groups:
            check_by_unit(group)
    elif not (getattr(request, "unit", "") or getattr(request, "units", ())):
        raise PermissionDeniedError("a token with the scope visit must name a unit; this needs the scope report")


def redact(reply: object) -> None:
    """A visitor learns what to serve and whether the experiment has ended, but no count, claim or other user's pull."""
    if isinstance(reply, JoinCallsResponse):
        for group in reply.replies:
            group.ClearField("standing_result")
            for other in group.others:
                redact(other.next if other.HasField("next") else None)
    if not isinstance(reply, NextResponse | NextBatchResponse):
        return
    reply.ClearField("standing_result")
    if reply.HasField("result"):
        arm = reply.result.arm if reply.result.HasField("arm") else None
        reply.result.CopyFrom(Result(outcome=reply.result.outcome, arm=arm))
    if reply.HasField("wait"):
        reply.wait.message = "No pull can be issued now."
        reply.wait.ClearField("blocking_pull_id")
