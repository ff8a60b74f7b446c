"""Errors to gRPC statuses and back."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.wire.types import failures

DOMAIN = "stoprule"
_MESSAGE_BYTES = 1_000  # A status travels in headers, which clients cap at 8 KiB, and a byte can take six there.

# The reason of an error's ErrorInfo is the name of its code, unless two errors share the code.
_KINDS: dict[str, tuple[type[StopruleError], grpc.StatusCode]] = {
    "INVALID_ARGUMENT": (InvalidArgumentError, grpc.StatusCode.INVALID_ARGUMENT),
    "NOT_FOUND": (failures.NotFoundError, grpc.StatusCode.NOT_FOUND),
    "ALREADY_EXISTS": (failures.AlreadyExistsError, grpc.StatusCode.ALREADY_EXISTS),
    "CONFLICT": (failures.ConflictError, grpc.StatusCode.ALREADY_EXISTS),
    "FAILED_PRECONDITION": (failures.FailedPreconditionError, grpc.StatusCode.FAILED_PRECONDITION),
    "DATA_LOSS": (failures.DataLossError, grpc.StatusCode.DATA_LOSS),
    "UNAUTHENTICATED": (failures.UnauthenticatedError, grpc.StatusCode.UNAUTHENTICATED),
    "PERMISSION_DENIED": (failures.PermissionDeniedError, grpc.StatusCode.PERMISSION_DENIED),
    "RESOURCE_EXHAUSTED": (failures.ResourceExhaustedError, grpc.StatusCode.RESOURCE_EXHAUSTED),
    "UNAVAILABLE": (failures.UnavailableError, grpc.StatusCode.UNAVAILABLE),
    "DEADLINE_EXCEEDED": (failures.DeadlineExceededError, grpc.StatusCode.DEADLINE_EXCEEDED),
    "INTERNAL": (StopruleError, grpc.StatusCode.INTERNAL),
}


def to_status(error: StopruleError) -> grpc.Status:
    reason, code = next((reason, code) for reason, (kind, code) in _KINDS.items() if isinstance(error, kind))
    status = status_pb2.Status(code=code.value[0], message=_shorten(str(error)))
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain=DOMAIN))
    if isinstance(error, InvalidArgumentError):
        violation = {"field": error.field, "description": _shorten(error.problem)}
        status.details.add().Pack(error_details_pb2.BadRequest(field_violations=[violation]))
    return rpc_status.to_status(status)


def from_rpc_error(error: Any) -> StopruleError:
    """The typed error for a failed call, sync or asyncio. Failures of the transport carry only a code."""
    info, bad_request = error_details_pb2.ErrorInfo(reason=error.code().name), error_details_pb2.BadRequest()
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                _ = detail.Unpack(info) or detail.Unpack(bad_request)
    if bad_request.field_violations:
        violation = bad_request.field_violations[0]
        return InvalidArgumentError(violation.field, violation.description)
    kind, _ = _KINDS.get(info.reason) or _KINDS.get(error.code().name) or _KINDS["INTERNAL"]
    if kind is InvalidArgumentError:
        return InvalidArgumentError("request", error.details())
    return kind(f"{error.code().name}: {error.details()}" if kind is StopruleError else error.details())


def _shorten(text: str) -> str:
    return text.encode()[:_MESSAGE_BYTES].decode(errors="ignore")
