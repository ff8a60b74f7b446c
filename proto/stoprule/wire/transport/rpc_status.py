"""Errors to gRPC statuses and back."""

from typing import Any

import grpc
from google.rpc import status_pb2
from grpc_status import rpc_status

from stoprule.policies.core.errors import StopruleError
from stoprule.wire.codecs.failure_codec import failure_from_proto, failure_to_proto


def to_status(error: StopruleError) -> grpc.Status:
    return rpc_status.to_status(failure_to_proto(error))


def from_rpc_error(error: Any) -> StopruleError:
    """The typed error for a failed call, sync or asyncio."""
    status = status_pb2.Status(code=error.code().value[0], message=error.details())
    status.details.extend(status_pb2.Status.FromString(details_of(error) or b"").details)
    return failure_from_proto(status)


def details_of(error: Any) -> bytes | None:
    """The server gives each of its failures details. Those of gRPC itself and of proxies have none."""
    return next((value for key, value in error.trailing_metadata() or () if key == "grpc-status-details-bin"), None)
