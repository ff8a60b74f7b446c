"""What the machine needs from storage."""

from enum import IntEnum
from typing import NamedTuple


class PullState(IntEnum):
    PENDING = 0
    REPORTED = 1
    EXPIRED = 2
    RELEASED = 3


class PullRow(NamedTuple):
    id: int
    number: int
    """Its place in the order of issue, from 1."""
    epoch: int
    arm: int
    issued: int
    state: int
    reward: float | None
    """While it is pending: its events so far, combined. If it has expired or been released: a late reward."""
    shown: int
    """Under local assignment: when its unit was served, by the caller's clock. Otherwise, or if not told, 0."""
