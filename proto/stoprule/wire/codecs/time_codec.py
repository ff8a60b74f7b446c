"""Protobuf's times and durations, as Python's."""

from datetime import UTC, datetime, timedelta

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from stoprule.policies.core.errors import InvalidArgumentError


def timestamp_to_proto(moment: datetime) -> Timestamp:
    message = Timestamp()
    message.FromDatetime(moment)
    return message


def timestamp_from_proto(message: Timestamp, field: str) -> datetime:
    try:
        return message.ToDatetime(UTC)
    except (ValueError, OverflowError) as error:
        raise InvalidArgumentError(field, str(error)) from None


def microseconds(moment: datetime) -> int:
    """Since 1970, as batches carry times."""
    return timestamp_to_proto(moment).ToMicroseconds()


def nanoseconds(span: timedelta | None) -> int:
    """0 for none."""
    return span // timedelta(microseconds=1) * 1_000 if span else 0


def duration_to_proto(span: timedelta) -> Duration:
    message = Duration()
    message.FromTimedelta(span)
    return message


def duration_from_proto(message: Duration, field: str) -> timedelta:
    try:
        return message.ToTimedelta()
    except (ValueError, OverflowError) as error:
        raise InvalidArgumentError(field, str(error)) from None
