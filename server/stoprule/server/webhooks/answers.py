"""What a receiver's answer asks of the sender, as Standard Webhooks reads it."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import NamedTuple, Self

LONGEST_RETRY_AFTER_SECONDS = 86_400
_OVERLOADED = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)


class Answer(NamedTuple):
    problem: str = ""
    """It is empty if the webhook was taken."""
    retry_after: float = 0
    throttles: bool = False
    """Whether the receiver's other deliveries must wait too."""
    is_gone: bool = False

    @classmethod
    def of(cls, status: int, retry_after: str) -> Self:
        if status // 100 == 2:
            return cls()
        seconds = min(max(0, _seconds(retry_after)), LONGEST_RETRY_AFTER_SECONDS)
        return cls(f"HTTP {status}", seconds, status in _OVERLOADED or seconds > 0, status == HTTPStatus.GONE)


DISABLED = Answer("the receiver has answered 410 Gone; restart the server to try it again")


def _seconds(retry_after: str) -> float:
    """The header holds either seconds or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
