"""Values as people write them in flags and files."""

import csv
import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import LONGEST

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_NUMBER = r"\d+(?:\.\d+)?"
_PART = rf"({_NUMBER}) *({'|'.join(_SECONDS)}) *"


def duration(field: str, text: str) -> timedelta:
    """Read 90s, 24h or 1h30m. Only 0 needs no unit."""
    if text != "0" and not re.fullmatch(f"(?:{_PART})+", text):
        raise InvalidArgumentError(field, f"must be a duration such as 90s, 15m, 24h, 7d or 1h30m, not {text!r}")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    if seconds > LONGEST.total_seconds():
        raise InvalidArgumentError(field, f"must be at most 10 years, not {text!r}")
    return timedelta(seconds=seconds)


def timeout(field: str, text: str) -> timedelta:
    """A duration, in which a bare number is seconds as it is for the SDK's time-outs."""
    return duration(field, f"{text}s" if re.fullmatch(_NUMBER, text) else text)


def moment(field: str, text: str) -> datetime:
    problem = f"must be a time with its zone, such as 2030-01-31T09:00Z or 2030-01-31T10:00+01:00, not {text!r}"
    try:
        result = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidArgumentError(field, problem) from None
    if result.tzinfo is None:
        raise InvalidArgumentError(field, problem)
    return result


def names(field: str, text: str) -> list[str]:
    """Read `old,new`. A name with a comma, a line break or an opening quote goes in double quotes."""
    try:
        return [name.strip() for name in next(csv.reader([text], skipinitialspace=True, strict=True))]
    except csv.Error as error:
        raise InvalidArgumentError(field, f"must be names with commas between them: {error}") from None


def pairs(field: str, items: Iterable[str]) -> dict[str, str]:
    """Read a flag that is repeated, each time with KEY=VALUE."""
    result: dict[str, str] = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not equals or key in result:
            raise InvalidArgumentError(field, f"must be KEY=VALUE, once for each key; not {item!r}")
        result[key] = value
    return result


def overrides(field: str, items: Iterable[str]) -> dict[str, str]:
    """Read UNIT=ARM, once for each unit. The last `=` divides them, as an id in base64 may end with some."""
    result: dict[str, str] = {}
    for item in items:
        unit, _, arm = item.rpartition("=")
        if not unit or unit in result:
            raise InvalidArgumentError(field, f"must be UNIT=ARM, once for each unit; not {item!r}")
        result[unit] = arm
    return result


def number(field: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InvalidArgumentError(field, f"{text!r} is not a number") from None
