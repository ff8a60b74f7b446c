"""The root of every stoprule error, and the error for bad input."""

import math
from numbers import Integral, Real

LARGEST = 1e100
"""The largest magnitude of any reward or setting. Squares and their sums stay finite below it."""


class StopruleError(Exception):
    """Every failure that stoprule reports."""


class InvalidArgumentError(StopruleError, ValueError):
    """Bad input. Nothing was changed."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


def check_number(field: str, value: object, *, at_least: float = -math.inf) -> None:
    """Refuse anything but a finite number."""
    if type(value) is float and abs(value) <= LARGEST and value >= at_least:  # Abstract classes are slow to test.
        return
    if not isinstance(value, Real) or not abs(int(value) if isinstance(value, Integral) else float(value)) <= LARGEST:
        raise InvalidArgumentError(field, f"must be a finite number of size at most {LARGEST:g}, not {value!r}")
    if value < at_least:
        raise InvalidArgumentError(field, f"must be at least {at_least:g}, not {value!r}")


def check_integer(field: str, value: object, *, at_least: int, at_most: int = 2**63 - 1) -> None:
    """Refuse anything but a whole number in the range."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not at_least <= int(value) <= at_most:
        raise InvalidArgumentError(field, f"must be a whole number from {at_least:,} to {at_most:,}, not {value!r}")


def check_text(field: str, value: object, *, longest: int, empty: bool = False) -> None:
    """Refuse anything but text that can be sent and stored."""
    if not isinstance(value, str):
        raise InvalidArgumentError(field, f"must be text, not {value!r}")
    if not value and not empty:
        raise InvalidArgumentError(field, "must not be empty")
    if len(value) > longest:
        raise InvalidArgumentError(field, f"has {len(value):,} characters, and the limit is {longest:,}")
    if not value.isprintable() and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
        raise InvalidArgumentError(field, f"must not hold a NUL or a lone surrogate: {value!r}")
