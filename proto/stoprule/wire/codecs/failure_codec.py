"""Errors to `google.rpc.Status` messages and back. The message holds the code and the field for any transport."""

from google.rpc import code_pb2, error_details_pb2, status_pb2

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.v1.joining_pb2 import Refusal
from stoprule.wire.types import failures

DOMAIN = "stoprule"
_MESSAGE_BYTES = 1_000  # A status may travel in headers, which clients cap at 8 KiB, and a byte can take six there.

# The reason of an error's ErrorInfo is the name of its code, unless two errors share the code.
_KINDS: dict[str, tuple[type[StopruleError], int]] = {
    "INVALID_ARGUMENT": (InvalidArgumentError, code_pb2.INVALID_ARGUMENT),
    "NOT_FOUND": (failures.NotFoundError, code_pb2.NOT_FOUND),
    "ALREADY_EXISTS": (failures.AlreadyExistsError, code_pb2.ALREADY_EXISTS),
    "CONFLICT": (failures.ConflictError, code_pb2.ALREADY_EXISTS),
    "FAILED_PRECONDITION": (failures.FailedPreconditionError, code_pb2.FAILED_PRECONDITION),
    "DATA_LOSS": (failures.DataLossError, code_pb2.DATA_LOSS),
    "UNAUTHENTICATED": (failures.UnauthenticatedError, code_pb2.UNAUTHENTICATED),
    "PERMISSION_DENIED": (failures.PermissionDeniedError, code_pb2.PERMISSION_DENIED),
    "RESOURCE_EXHAUSTED": (failures.ResourceExhaustedError, code_pb2.RESOURCE_EXHAUSTED),
    "UNAVAILABLE": (failures.UnavailableError, code_pb2.UNAVAILABLE),
    "DEADLINE_EXCEEDED": (failures.DeadlineExceededError, code_pb2.DEADLINE_EXCEEDED),
    "INTERNAL": (StopruleError, code_pb2.INTERNAL),
}


def own_status(reason: str, code: int, message: str) -> status_pb2.Status:
    """By its ErrorInfo, clients tell it from a gateway's failure, which they would retry."""
    status = status_pb2.Status(code=code, message=_shorten(message))
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain=DOMAIN))
    return status


def failure_to_proto(error: StopruleError) -> status_pb2.Status:
    status = own_status(*_reason_and_code(error), str(error))
    if isinstance(error, InvalidArgumentError):
        violation = {"field": _shorten(error.field), "description": _shorten(error.problem)}
        status.details.add().Pack(error_details_pb2.BadRequest(field_violations=[violation]))
    return status


def failure_from_proto(status: status_pb2.Status) -> StopruleError:
    """A failure of the transport has no details, so its code must do."""
    code = code_pb2.Code.Name(status.code)
    info, bad_request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status.details:
        _ = detail.Unpack(info) or detail.Unpack(bad_request)
    if bad_request.field_violations:
        violation = bad_request.field_violations[0]
        return InvalidArgumentError(violation.field, violation.description)
    kind, _ = _KINDS.get(info.reason) or _KINDS.get(code) or _KINDS["INTERNAL"]
    if kind is InvalidArgumentError:
        return InvalidArgumentError("request", status.message)
    return kind(f"{code}: {status.message}" if kind is StopruleError else status.message)


def refusal_to_proto(error: StopruleError) -> Refusal:
    """The error of one among several joined calls."""
    reason, code = _reason_and_code(error)
    refusal = Refusal(code=code_pb2.Code.Name(code), reason=reason, message=_shorten(str(error)))
    if isinstance(error, InvalidArgumentError):
        refusal.field, refusal.problem = _shorten(error.field), _shorten(error.problem)
    return refusal


def refusal_from_proto(refusal: Refusal) -> StopruleError:
    if refusal.field:
        return InvalidArgumentError(refusal.field, refusal.problem)
    return failure_from_proto(own_status(refusal.reason, code_pb2.Code.Value(refusal.code), refusal.message))


def _reason_and_code(error: StopruleError) -> tuple[str, int]:
    return next((reason, code) for reason, (kind, code) in _KINDS.items() if isinstance(error, kind))


def _shorten(text: str) -> str:
    return text.encode()[:_MESSAGE_BYTES].decode(errors="ignore")
