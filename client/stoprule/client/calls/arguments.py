"""Callers' values as plain Python ones. What protobuf would refuse with a TypeError is refused here, by field."""

import reprlib
from array import array
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np

from stoprule.policies.core.errors import LARGEST, InvalidArgumentError, check_number, check_text
from stoprule.policies.core.names import check_not_placeholder, has_placeholder, is_placeholder
from stoprule.policies.design.design import MAX_NAME
from stoprule.policies.design.segments import segment_value

LONGEST_SECONDS = 1e9
"""About 30 years. gRPC's clock overflows on much more, and the call then times out at once."""

_ID, _NUMBER = "q", "d"
_MEANINGS = {_ID: "a pull's id, which is a 64-bit integer", _NUMBER: "a number"}


def sequence(field: str, values: Any) -> list[Any]:
    """The items of a list, array or other iterable whose order means something."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(items, str | bytes | set | frozenset | Mapping) or not isinstance(items, Iterable):
        raise InvalidArgumentError(field, f"must be a list or an array, not {reprlib.repr(values)}")
    return list(items)


def arm_names(arms: Any) -> tuple[str, ...]:
    """A mapping gives its keys. A set is sorted, so that every process that creates the experiment agrees."""
    if isinstance(arms, Mapping):
        return tuple(arms)
    return tuple(sorted(arms, key=str) if isinstance(arms, set | frozenset) else sequence("arms", arms))


def pull_id(value: object) -> int:
    return int(_scalar("pull_id", _ID, value))


def pull_ids(values: object) -> list[int]:
    return _column("pull_ids", _ID, values)


def number(field: str, value: object) -> float:
    """A finite float, from any kind of number or a bool."""
    result: float = _scalar(field, _NUMBER, value)
    check_number(field, result)
    return result


def switch(field: str, value: object) -> bool:
    if value not in (True, False):
        raise InvalidArgumentError(field, f"must be True or False, not {value!r}")
    return bool(value)


def metric(name: str | None) -> str | None:
    if name is not None:
        check_text("metric", name, longest=MAX_NAME)
    return name


def rewards(values: object, field: str = "rewards") -> list[float]:
    """NaN passes: the server gives it the fate "invalid", and takes the rest."""
    return _column(field, _NUMBER, values)


def metrics(columns: object) -> dict[str, list[float]]:
    if not isinstance(columns, Mapping):
        raise InvalidArgumentError("metrics", "must map each metric's name to its values")
    for name in columns:
        check_text("metrics", name, longest=MAX_NAME)
    return {name: rewards(values, f"metrics[{name!r}]") for name, values in columns.items()}


def covariate(value: object) -> float | None:
    return None if value is None else number("covariate", value)


def covariates(values: object, count: int) -> list[float | None]:
    """One for each of `count` items, where None is an item that has none."""
    items = sequence("covariates", values)
    if len(items) != count:
        raise InvalidArgumentError("covariates", f"holds {len(items):,} items for {count:,} pulls")
    known = _column("covariates", _NUMBER, [0 if item is None else item for item in items])
    for place in (~(np.abs(known) <= LARGEST)).nonzero()[0]:
        problem = f"must be a finite number of size at most {LARGEST:g}, or None if there is none, not {known[place]}"
        raise InvalidArgumentError(f"covariates[{place}]", problem)
    return [None if item is None else value for item, value in zip(items, known, strict=True)]


def segments(values: object) -> dict[str, str]:
    if not isinstance(values, Mapping):
        raise InvalidArgumentError("segments", f"must map attributes to values, not {reprlib.repr(values)}")
    for name in values:
        check_text("segments", name, longest=MAX_NAME)
    return {name: segment_value(value) for name, value in values.items()}


def segment_columns(columns: object, count: int) -> dict[str, list[str]]:
    """Each has a value for each of `count` items."""
    if not isinstance(columns, Mapping):
        raise InvalidArgumentError("segments", f"must map attributes to columns, not {reprlib.repr(columns)}")
    texts = {}
    for name, column in columns.items():
        check_text("segments", name, longest=MAX_NAME)
        if len(items := sequence(f"segments[{name!r}]", column)) != count:
            raise InvalidArgumentError(f"segments[{name!r}]", f"holds {len(items):,} items for {count:,} pulls")
        are_plain = set(map(type, items)) == {str} and all(segment_value(item) == item for item in set(items))
        texts[name] = items if are_plain else list(map(segment_value, items))
    return texts


def weights(values: object) -> dict[str, float]:
    if not isinstance(values, Mapping) or not values:
        raise InvalidArgumentError("weights", "must map each arm's name to its weight")
    return numbers("weights", values)


def numbers(field: str, values: object) -> dict[str, float]:
    if not isinstance(values, Mapping):
        raise InvalidArgumentError(field, f"must map names to numbers, not {reprlib.repr(values)}")
    for name in values:
        check_text(field, name, longest=MAX_NAME)
    return {name: number(field, value) for name, value in values.items()}


def unit(value: object, field: str = "unit") -> str:
    if type(value) is str and 0 < len(value) <= MAX_NAME and value.isprintable() and not is_placeholder(value):
        return value  # The usual id needs none of the checks that explain a refusal.
    check_not_placeholder(field, text := any_id(value, field))
    return text


def any_id(value: object, field: str = "unit") -> str:
    """A whole number or a UUID stands for its text, so 7 and "7" are one unit."""
    text = str(value) if not isinstance(value, (str, bool)) and isinstance(value, Integral | UUID) else value
    check_text(field, text, longest=MAX_NAME)
    return str(text)


def units(values: object) -> list[str]:
    items = sequence("units", values)
    if (kinds := set(map(type, items))) <= {str, int, UUID}:  # The usual ids are checked all at once, and far faster.
        texts = items if kinds == {str} else list(map(str, items))
        are_texts = all(texts) and max(map(len, texts), default=0) <= MAX_NAME and "".join(texts).isprintable()
        if are_texts and not has_placeholder(texts):
            return texts
    return [unit(item, f"units[{place}]") for place, item in enumerate(items)]


def overrides(values: object) -> dict[str, str]:
    if not isinstance(values, Mapping):
        raise InvalidArgumentError("overrides", f"must map units to arms' names, not {reprlib.repr(values)}")
    for arm in values.values():
        check_text("overrides", arm, longest=MAX_NAME)
    return {any_id(key, "overrides"): arm for key, arm in values.items()}


def moment(field: str, value: object) -> datetime:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise InvalidArgumentError(field, f"must be a datetime with a time zone, not {reprlib.repr(value)}")
    try:
        value.astimezone(UTC)
    except OverflowError:
        raise InvalidArgumentError(field, f"must be within the years 1 to 9999 in UTC, not {value}") from None
    return value


def seconds(timeout: float | timedelta) -> float:
    result = timeout.total_seconds() if isinstance(timeout, timedelta) else _scalar("timeout", _NUMBER, timeout)
    if not result >= 0:
        raise InvalidArgumentError("timeout", f"must be 0 seconds or more, not {timeout!r}")
    return min(result, LONGEST_SECONDS)


def _scalar(field: str, code: str, value: Any) -> Any:
    try:
        return array(code, (value,))[0]  # Unlike float() and int(), it neither parses text nor rounds.
    except (TypeError, ValueError, OverflowError):
        raise InvalidArgumentError(field, f"must be {_MEANINGS[code]}, not {reprlib.repr(value)}") from None


def _column(field: str, code: str, values: object) -> list[Any]:
    items = sequence(field, values)
    try:
        return array(code, items).tolist()
    except (TypeError, ValueError, OverflowError):
        return [_scalar(f"{field}[{place}]", code, item) for place, item in enumerate(items)]
