"""Errors to gRPC statuses and back."""

from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from stoprule.policies.core.errors import StopruleError
from stoprule.wire.codecs.failure_codec import DOMAIN, failure_from_proto, failure_to_proto


def to_status(error: StopruleError) -> grpc.Status:
    return rpc_status.to_status(failure_to_proto(error))


def from_rpc_error(error: Any) -> StopruleError:
    """The typed error for a failed call, sync or asyncio."""
    status = status_pb2.Status(code=error.code().value[0], message=error.details(), details=_own_details(error))
    return failure_from_proto(status)


def is_from_server(error: Any) -> bool:
    """The server gives each of its failures an ErrorInfo of its domain. gRPC itself and gateways do not."""
    return bool(_own_details(error))


def _own_details(error: Any) -> list[Any]:
    """A failure's details, or none if they are not the server's."""
    encoded = next((value for key, value in error.trailing_metadata() or () if key == "grpc-status-details-bin"), b"")
    info = error_details_pb2.ErrorInfo()
    try:
        details = list(status_pb2.Status.FromString(encoded).details)
        return details if any(detail.Unpack(info) and info.domain == DOMAIN for detail in details) else []
    except DecodeError:
        return []
