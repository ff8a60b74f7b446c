"""Checks of what callers send, which several calls share."""

from collections.abc import Sequence

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.machine.identity import NEVER
from stoprule.wire.types.replies import MAX_BATCH

DAY = 86_400 * 10**9


def is_a_time(micros: int) -> bool:
    """Whether a caller's time, in microseconds, can be stored. 0 means that none was given."""
    return 0 <= micros < NEVER // 1_000


def is_in_lifetime(micros: int, created: int, now: int) -> bool:
    """Whether an experiment could have served a unit then, even by a poor clock. A time in milliseconds is in 1970."""
    return not micros or created - DAY <= micros * 1_000 <= now + DAY


def is_a_unit(unit: str) -> bool:
    return 0 < len(unit) <= MAX_NAME and "\0" not in unit


def check_columns(name: str, first: Sequence[object], **others: Sequence[object]) -> None:
    """Refuse a batch that is too long, or whose columns differ in length."""
    if len(first) > MAX_BATCH:
        raise InvalidArgumentError(name, f"holds {len(first):,} items, and the limit is {MAX_BATCH:,}")
    for other, column in others.items():
        if len(column) != len(first):
            raise InvalidArgumentError(other, f"holds {len(column):,} items for {len(first):,} {name}")
